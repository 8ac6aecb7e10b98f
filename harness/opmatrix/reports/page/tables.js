// Tables with a column for each version: families, and operators.

// A smaller value is more likely an axis or a count than a size.
const SMALLEST_SIZE = 16;

function matrixView(some) {
  const rows = [...groupBy(some, (cell) => cell.case.family)].map(([family, held]) => ({
    name: family,
    held,
    filters: { family },
    view: held.some((cell) => cell.case.params.size) ? "parameters" : "cells",
    about: familyInfo(family).about,
  }));
  return section("Families by version", legend(some), versionTable("Family", rows, some));
}

function familyInfo(family) {
  return Object.hasOwn(data.families, family) ? data.families[family] : {};
}

/** A fault in a model of several operators may be any one's, so those are kept apart. */
function supportView(some) {
  const alone = groupBy(
    some.filter((cell) => cell.case.operators.length === 1),
    (cell) => cell.case.operators[0],
  );
  const pairs = some.flatMap((cell) =>
    cell.case.operators.filter((name) => !alone.has(name)).map((name) => [name, cell]));
  const together = [...groupBy(pairs, ([name]) => name)]
    .map(([name, found]) => [name, found.map(([, cell]) => cell)]);
  const table = (groups, filter) => versionTable(
    "Operator",
    groups.map(([name, held]) => ({ name, held, filters: { [filter]: name }, view: "cells" })),
    some,
    filter === "only" ? tileWithSize : tile,
  );
  return [
    legend(some),
    alone.size > 0 && section("Operators on their own",
      note("Counts the cases whose model holds no other operator. The sizes are those that were tried."),
      table([...alone], "only")),
    together.length > 0 && section("Operators tried only among others",
      note("A fault here may be that of another operator in the same model."),
      table(together, "operator")),
  ];
}

/** What the versions of one chip share. */
function band(column) {
  return [column.simulated, column.toolchain, column.target, column.precision, column.tag].join();
}

/** The tile, and under it how large the operator was seen to get. */
function tileWithSize(some, row) {
  const cell = tile(some, row);
  const words = some && sizeWords(some);
  if (words) cell.append(h("small", null, words));
  return cell;
}

/** Only what was tried: the parameter past which a family always fails, or else its largest. */
function sizeWords(some) {
  const found = [...groupBy(some, (cell) => cell.case.family).values()].flatMap((held) => {
    const names = new Set(held.flatMap((cell) => [...cell.case.params.keys()]));
    return [...names].filter((name) => name !== "opset").map((name) => {
      const sizes = (kinds) =>
        held.filter((cell) => kinds.has(cell.kind)).map((cell) => Number(valueAt(cell.case, name)));
      return { name, good: Math.max(...sizes(PASSES)), bad: Math.min(...sizes(FAULTS)) };
    });
  }).filter(({ good }) => good >= SMALLEST_SIZE).sort((a, b) => b.good - a.good);
  const limit = found.find(({ good, bad }) => good < bad && bad < Infinity);
  if (limit) return `${limit.name} up to ${number(limit.good)}, and not ${number(limit.bad)}`;
  return found.length > 0 && `${found[0].name} of ${number(found[0].good)} passes`;
}

function versionTable(corner, rows, some, render = tile) {
  const byColumn = groupBy(some, (cell) => cell.column);
  const shown = columns.filter((column) => byColumn.has(column));
  const bands = groupBy(shown, band);
  const head = h("thead", null,
    h("tr", null,
      h("th", { rowspan: 2, scope: "col" }, corner),
      [...bands.values()].map(({ length, 0: { toolchain, target, precision, tag } }) =>
        h("th.band", { colspan: length, scope: "colgroup" },
          h("span", null, toolchain, h("small", null, `${target}, ${precision}${tag}`))))),
    h("tr", null, shown.map((column) =>
      h("th", { scope: "col" }, column.version, reach(column, byColumn.get(column))))));
  // A toolchain's name sticks beside the rows' names, however wide those are.
  new ResizeObserver(([{ target }]) => head.style.setProperty("--names", `${target.offsetWidth}px`))
    .observe(head.rows[0].cells[0]);
  const body = h("tbody");
  const row = (one) => {
    const { name, held, filters, view, about } = one;
    const here = groupBy(held, (cell) => cell.column);
    return h("tr", null,
      h("th", { scope: "row" }, h("a", { href: href({ view, ...filters }), title: about }, name)),
      shown.map((column) => render(here.get(column), one)));
  };
  rows.sort((a, b) => collator.compare(a.name, b.name));
  const more = paged(body, rows, row, 40, { onSight: true });
  const skipped = shown.filter((column) => column.pastOpset)
    .map((column) => `${number(column.pastOpset)} on ${column.name}`);
  return [
    h("div.scroll", null, h("table.grid.versions", null, head, body), more),
    skipped.length > 0 && note(`Cases not tried, being past the opset: ${skipped.join("; ")}.`),
  ];
}

/** How far a column's results go, said under its name. */
function reach(column, held) {
  const words = distinct(held, evidence).filter(Boolean).map(depthWords).sort().join(" or ");
  return h(column.simulated ? "small.reach.predicted" : "small.reach", null, words);
}
