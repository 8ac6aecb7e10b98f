"""Decides the cells of a run. No model is built here, and only the controller does it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version

import msgspec

from opmatrix.catalog import keywords
from opmatrix.catalog.cases.finding import NODE_SUITE, find_case, find_cases
from opmatrix.catalog.matrix import column_seen_on, named_versions, parse_cell_id
from opmatrix.catalog.settings.flags import ModelSettings
from opmatrix.catalog.settings.model_settings import check_case_options
from opmatrix.catalog.toolchains.finding import Toolchain, digest, find_toolchains, version_order
from opmatrix.engine.columns import column_of_id, for_case, place, resolve_columns, unused_notice
from opmatrix.executors.choice import prepare
from opmatrix.executors.installs.environments import Progress
from opmatrix.history.baseline_file import Entry
from opmatrix.history.baselines import listed_faults
from opmatrix.plugin.request import Request
from opmatrix.records.case import Case, Cell, slug
from opmatrix.records.errors import BadInput, Unavailable
from opmatrix.records.run import FamilyInfo, RunInfo


@dataclass(frozen=True)
class Plan:
    request: Request
    toolchains: dict[str, Toolchain]
    # Ordered by version, so that a worker or a shard meets few of them.
    cells: list[Cell]
    # By column id, its baseline. A column with none is absent.
    listed: dict[str, dict[str, Entry]]
    info: RunInfo


def make_plan(request: Request, may_be_empty: bool = False) -> Plan:
    toolchains = find_toolchains(request.options)
    past_opset: Counter[str] = Counter()
    whole = _one_cell(request, toolchains) or _matrix(request, toolchains, past_opset)
    if not whole and not may_be_empty:
        raise BadInput(
            "every chosen case is past the opset that its toolchain declares"
            if past_opset
            else f"-k {request.keyword!r} matches no cell; `opmatrix cases` lists the cases"
        )
    index, count = request.shard
    cells = whole[len(whole) * (index - 1) // count : len(whole) * index // count]
    cases = dict.fromkeys(cell.case for cell in cells)

    notices = _file_notices(cases, request.options.model, is_whole=count == 1)
    unused = unused_notice((cell.column for cell in whole), toolchains, request.options)
    notices += [unused] if unused and not request.keyword else []
    suite = NODE_SUITE if any(NODE_SUITE in cell.case.suites for cell in whole[:1]) else None
    folder = request.baseline_folder(suite)
    listed = {}
    for column in () if request.no_baseline else dict.fromkeys(cell.column for cell in cells):
        if found := listed_faults(folder, column):
            whose, listed[column.id] = found
            if whose != column.version:
                notices.append(f"{column.id} has no baseline, so it is compared with {whose}.")
    if request.options.baseline and not request.no_baseline and not folder.is_dir():
        notices.append(f"There is no baseline in {folder} yet, so every fault is new.")

    info = RunInfo(
        opmatrix=version("opmatrix"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        plan=digest(*(cell.id for cell in whole))[:16],
        shards=(index,),
        shard_count=count,
        planned=len(cells),
        strict=request.strict,
        baseline=str(folder),
        past_opset=dict(past_opset),
        families={c.family: FamilyInfo(c.about, c.report) for c in cases if c.about or c.report},
        notices=tuple(notices),
        required=named_versions(request.options, toolchains, (cell.column for cell in cells)),
    )
    return Plan(request, toolchains, cells, listed, info)


def _file_notices(cases: Iterable[Case], flags: ModelSettings, is_whole: bool) -> list[str]:
    """Loading a user's files here refuses a bad one before any time is spent."""
    files = [case for case in cases if case.is_model_file]
    if flags.needs_a_file and not files and is_whole:
        raise BadInput("--shape, --inputs and the flags for data go with .onnx files; name one")
    notices, unused = [], {*flags.shapes, *flags.tolerances} - {""}
    for case in files:
        sample = case.load()
        notices += [f"{case.path}: {notice}" for notice in sample.notices]
        unused -= {*sample.inputs, *sample.tolerances}
    if unused and files and is_whole:
        raise BadInput(f"--shape or --tolerance names {min(unused)!r}, which no model has")
    return notices


def _one_cell(request: Request, toolchains: dict[str, Toolchain]) -> list[Cell]:
    """The cell whose whole id `-k` is, in whichever suite."""
    options, parts = request.options, parse_cell_id(request.keyword.strip(), toolchains)
    case = parts and find_case(parts[0], request.paths, options.model)
    if not parts or not case or slug(case.name) != parts[0]:
        return []
    return [Cell(case, column_of_id(case, *parts[1:], toolchains, options))]


def _matrix(
    request: Request, toolchains: dict[str, Toolchain], past_opset: Counter[str]
) -> list[Cell]:
    options, matches = request.options, keywords.matcher(request.keyword)
    columns = resolve_columns(options, toolchains, keywords.words(request.keyword))
    cases = find_cases(request.paths, request.suite, options.model)
    for case in cases:
        check_case_options(case, toolchains)
    held = dict.fromkeys(columns, cases)
    for spot in () if options.toolchains else {spot for case in cases for spot in case.seen_on}:
        column = column_seen_on(spot, toolchains)
        asked = [(options.targets, column.target), (options.precisions, column.precision)]
        if all(not names or {own, "all"} & set(names) for names, own in asked):
            column = place(column, toolchains[column.toolchain], options)
            held.setdefault(column, [case for case in cases if spot in case.seen_on])

    slugs = {case: slug(case.name) for case in cases}
    cells = []
    for column in sorted(held, key=lambda c: (c.toolchain, version_order(c.version), c.id)):
        highest, ending = toolchains[column.toolchain].versions[column.version].opset, column.id
        for case in held[column]:
            own = for_case(column, toolchains[column.toolchain], case)
            if not matches(f"{slugs[case]}-{ending if own is column else own.id}"):
                continue
            if highest and case.opset and case.opset > highest:
                past_opset[ending] += 1
            else:
                cells.append(Cell(case, own))
    return cells


def with_environments(plan: Plan, progress: Progress) -> Plan:
    """Install what the cells need. A failure makes that version's cells unavailable, and leaves
    the run with no verdict."""
    failures: dict[tuple[str, str], str] = {}
    columns = {cell.column: cell.column for cell in plan.cells}
    for column in [each for each in columns if not each.obstacle]:
        key = column.toolchain, column.version
        if key not in failures:
            try:
                toolchain = plan.toolchains[column.toolchain]
                prepare(toolchain, column.version, column.executor, progress)
                failures[key] = ""
            except Unavailable as error:
                progress(str(error))
                failures[key] = str(error)
        columns[column] = msgspec.structs.replace(column, obstacle=failures[key])
    failed = ("@".join(key) for key, failure in failures.items() if failure)
    required = tuple(dict.fromkeys([*plan.info.required, *failed]))
    return replace(
        plan,
        cells=[Cell(cell.case, columns[cell.column]) for cell in plan.cells],
        info=msgspec.structs.replace(plan.info, required=required),
    )
