"""Finds what the baseline expects of each cell of a run."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from opmatrix.engine.evidence import without_verdict
from opmatrix.history.baseline_file import Entry
from opmatrix.history.baselines import listed_elsewhere, listed_faults
from opmatrix.plugin.request import Request
from opmatrix.records.case import Cell, slug
from opmatrix.records.errors import Unavailable
from opmatrix.records.result import Result
from opmatrix.records.words import first_few

_NO_LONGER_REAL = "it ran for real when the baseline was made, and can only be simulated here"


@dataclass
class BaselineExpectations:
    # By column id, its baseline. A column with none is absent.
    listed: dict[str, dict[str, Entry]] = field(default_factory=dict)
    # By cell id, the result of each model that has lost its real toolchain.
    lost: dict[str, Result] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def expectations(
    folder: Path, cells: list[Cell], files: dict[str, str], request: Request
) -> BaselineExpectations:
    """`files` has the file of each case that is a model."""
    if request.no_baseline:
        return BaselineExpectations()
    expected = _of_columns(folder, cells)
    any_options = not request.options.vendor_options
    elsewhere = cache(lambda column: listed_elsewhere(folder, column, any_options))
    unwatched: dict[str, None] = {}
    for cell in (cell for cell in cells if cell.case.name in files):
        case, column, file = slug(cell.case.name), cell.column, files[cell.case.name]
        entry = expected.listed.get(column.id, {}).get(case)
        if column.simulated and request.options.executor != "simulated":
            unseen = Cell(cell.case, column.at_version(column.version))
            real = elsewhere(unseen.column).get(file)
            if real and real.version is None:
                expected.lost[cell.id] = without_verdict(unseen, Unavailable(_NO_LONGER_REAL))
                entry = real
        if entry is None or entry.file not in (None, file):
            entry = elsewhere(column).get(file, entry)
        if entry:
            expected.listed.setdefault(column.id, {})[case] = entry
        if not (entry and entry.file) and not cell.case.refusal and folder.is_dir():
            unwatched[cell.case.name] = None
    if unwatched:
        expected.notices.append(
            f"No gate watches {first_few(list(unwatched), 3)} in some cells, until `opmatrix "
            "baseline update` records their score, error and costs."
        )
    if request.options.baseline and not folder.is_dir():
        expected.notices.append(f"There is no baseline in {folder} yet, so every fault is new.")
    return expected


def _of_columns(folder: Path, cells: list[Cell]) -> BaselineExpectations:
    expected = BaselineExpectations()
    for column in dict.fromkeys(cell.column for cell in cells):
        if found := listed_faults(folder, column):
            whose, expected.listed[column.id] = found
            if whose != column.version:
                notice = f"{column.id} has no baseline, so it is compared with {whose}."
                expected.notices.append(notice)
    return expected
