"""Decides what a run tries, and what it is held against. Only the controller does it."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import msgspec

from opmatrix.catalog.cases.finding import NODE_SUITE
from opmatrix.catalog.home import is_installed_copy
from opmatrix.catalog.toolchains.finding import Toolchain, digest, find_toolchains
from opmatrix.engine.columns import unused_notice
from opmatrix.engine.evidence import without_verdict
from opmatrix.executors.choice import prepare
from opmatrix.executors.installs.environments import Progress
from opmatrix.history.baseline_file import Entry
from opmatrix.history.nights import read_history
from opmatrix.plugin.cells import Formed, form_cells
from opmatrix.plugin.expectations import expectations
from opmatrix.plugin.request import Request
from opmatrix.records.case import Case, Cell
from opmatrix.records.errors import BadInput, Unavailable
from opmatrix.records.result import Result, Status
from opmatrix.records.run import FamilyInfo, RunInfo, start_time
from opmatrix.records.words import first_few


@dataclass(frozen=True)
class Plan:
    request: Request
    toolchains: dict[str, Toolchain]
    cells: list[Cell]
    # By cell id, the results of the models that can't be tried.
    settled: dict[str, Result]
    # By column id, its baseline. A column with none is absent.
    listed: dict[str, dict[str, Entry]]
    info: RunInfo

    @property
    def tried_cells(self) -> list[Cell]:
        return [c for c in self.cells if c.id not in self.settled] if self.settled else self.cells


def make_plan(request: Request, may_be_empty: bool = False) -> Plan:
    toolchains = find_toolchains(request.options)
    formed = form_cells(request, toolchains)
    if not (whole := formed.cells) and not may_be_empty:
        raise BadInput(
            "every chosen case is past the opset that its toolchain declares"
            if formed.past_opset
            else f"-k {request.keyword!r} matches no cell; `opmatrix cases` lists the cases"
        )
    if request.history:
        read_history(request.history, may_be_new=True)  # A bad one is refused before the work.
    index, count = request.shard
    cells = whole[len(whole) * (index - 1) // count : len(whole) * index // count]
    cases = dict.fromkeys(cell.case for cell in cells)

    notices, failures = _load_files(cases, request)
    settled = {c.id: _settle(c, failures[c.case], formed) for c in cells if c.case in failures}
    unused = unused_notice((cell.column for cell in whole), toolchains, request.options)
    notices += [unused] if unused and not request.keyword else []
    suite = NODE_SUITE if any(NODE_SUITE in cell.case.suites for cell in whole[:1]) else None
    folder = request.baseline_folder(suite)
    expected = expectations(folder, cells, formed.selection.files, request)
    notices += expected.notices
    if missing := formed.missing_elsewhere:
        notices.append(
            f"The baseline lists {first_few(missing, 3)}, which is not there. That fails only a "
            "run of its folder."
        )

    versions = dict.fromkeys(f"{c.column.toolchain}@{c.column.version}" for c in cells)
    info = RunInfo(
        opmatrix=version("opmatrix"),
        started=start_time(),
        commit=_commit_of(request.cases_folder),
        selection=formed.selection,
        plan=digest(*(cell.id for cell in whole))[:16],
        shards=(index,),
        shard_count=count,
        planned=len(cells),
        strict=request.strict,
        baseline=str(folder),
        past_opset=dict(formed.past_opset),
        families={c.family: FamilyInfo(c.about, c.report) for c in cases if c.about or c.report},
        notices=tuple(notices),
        required=tuple(name for name in versions if name in formed.named),
    )
    return Plan(request, toolchains, cells, expected.lost | settled, expected.listed, info)


def _commit_of(folder: Path) -> str | None:
    """An installed opmatrix may lie in the user's repository, which doesn't hold its cases."""
    with suppress(OSError, subprocess.CalledProcessError):
        if not is_installed_copy(folder):
            command = ["git", "rev-parse", "--verify", "HEAD"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            return done.stdout.strip()
    return None


def _load_files(cases: Iterable[Case], request: Request) -> tuple[list[str], dict[Case, Exception]]:
    """The notices of a user's files, and what keeps each bad one from loading."""
    flags, is_whole = request.options.model, request.shard[1] == 1
    files = [case for case in cases if case.is_model_file or case.refusal]
    if flags.needs_a_file and not files and is_whole:
        raise BadInput("--shape, --inputs and the flags for data go with models' files; name one")
    notices, failures, unused = [], {}, {*flags.shapes, *flags.tolerances} - {""}
    for case in files:
        try:
            sample = case.load()
        except Exception as error:  # Whatever it is, it stops no other model.
            failures[case] = error
            continue
        notices += [f"{case.path}: {notice}" for notice in sample.notices]
        unused -= {*sample.inputs, *sample.tolerances}
    if unused and files and is_whole and not failures:
        raise BadInput(f"--shape or --tolerance names {min(unused)!r}, which no model has")
    return notices, failures


def _settle(cell: Cell, error: Exception, formed: Formed) -> Result:
    if file := formed.gone.get(cell.case.name):
        message = f"{file} is gone; if that is meant, `opmatrix baseline update` accepts it"
        return Result(**cell.identity, status=Status.UNAVAILABLE, message=message, absence="gone")
    return without_verdict(cell, error)


def with_environments(plan: Plan, progress: Progress) -> Plan:
    """Install what the cells need. A failure makes that version's cells unavailable, and leaves
    the run with no verdict."""
    failures: dict[tuple[str, str], str] = {}
    columns = {cell.column: cell.column for cell in plan.tried_cells}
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
        cells=[Cell(cell.case, columns.get(cell.column, cell.column)) for cell in plan.cells],
        info=msgspec.structs.replace(plan.info, required=required),
    )
