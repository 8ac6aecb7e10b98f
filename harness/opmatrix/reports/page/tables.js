// Tables with a column for each version: families, and operators.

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
  );
  return [
    legend(some),
    alone.size > 0 && section("Operators on their own",
      note("Counts the cases whose model holds no other operator."),
      table([...alone], "only")),
    together.length > 0 && section("Operators tried only among others",
      note("A fault here may be that of another operator in the same model."),
      table(together, "operator")),
  ];
}

function versionTable(corner, rows, some) {
  const byColumn = groupBy(some, (cell) => cell.column);
  const shown = columns.filter((column) => byColumn.has(column));
  const bands = groupBy(shown, (c) => [c.simulated, c.toolchain, c.target, c.precision, c.tag].join());
  const head = h("thead", null,
    h("tr", null,
      h("th", { rowspan: 2, scope: "col" }, corner),
      [...bands.values()].map((band) =>
        h("th.band", { colspan: band.length, scope: "colgroup" },
          band[0].toolchain,
          h("small", null, `${band[0].target}, ${band[0].precision}${band[0].tag}`)))),
    h("tr", null, shown.map((column) =>
      h("th", { scope: "col" }, column.version, reach(column, byColumn.get(column))))));
  const body = h("tbody");
  const row = ({ name, held, filters, view, about }) => {
    const here = groupBy(held, (cell) => cell.column);
    return h("tr", null,
      h("th", { scope: "row" }, h("a", { href: href({ view, ...filters }), title: about }, name)),
      shown.map((column) => tile(here.get(column), filters)));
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
