"""A folder of baselines: one file for each version, target and precision."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast, get_args

import msgspec

from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.toolchains.finding import nearest_earlier
from opmatrix.history.baseline_file import FLAKY, BaselineFile, Entry, read_baseline
from opmatrix.records.case import slug
from opmatrix.records.column import SIMULATED_SUFFIX, Column, Precision
from opmatrix.records.errors import BadInput
from opmatrix.records.outputs import Cause
from opmatrix.records.result import PRECISION_LOSS, Change, Result, Status
from opmatrix.records.standing import Standing, change_between, newly_on_cpu
from opmatrix.writing.destination import updating

_INHERITED = "# not run on this version; from "


@dataclass(frozen=True)
class KnownFault:
    column: Column
    case: str
    status: Status
    signature: str


def _path(folder: Path, column: Column) -> Path:
    names = (column.toolchain, column.version, column.target)
    if any(slug(name) != name or not name.strip(".") for name in names):
        raise BadInput(f"{column.id} can't name a baseline's file")
    return folder / column.baseline_path


def listed_faults(folder: Path, column: Column) -> tuple[str, dict[str, Entry]] | None:
    """The line of each listed case, and whose list it is: the column's own version, or the
    nearest earlier one. None where there is neither."""
    own = _path(folder, column)
    versions = [path.parent.name for path in own.parents[1].glob(f"*/{own.name}")]
    version = nearest_earlier(column.version, versions)
    if version is None:
        return None
    return version, read_baseline(own.parents[1] / version / own.name).entries


def with_change(result: Result, listed: Mapping[str, Entry] | None) -> Result:
    """The result, and what it means against its column's baseline."""
    if listed is None or result.status is Status.HARNESS_ERROR:
        return result
    entry = listed.get(slug(result.case))
    if result.status is Status.UNAVAILABLE:
        return msgspec.structs.replace(result, listed=entry.status if entry else Status.PASS.value)
    word = entry.status if entry else None
    if word == Status.UNAVAILABLE:
        entry = None
    # A cell that only varies between faults, none of them the listed one, is surely worse off.
    always_new = bool(result.tries) and all(each.is_fault and each != word for each in result.tries)
    new_nodes: tuple[str, ...] = ()
    if word == FLAKY or _leaves_open(result, word):
        change = Change.EXPECTED
    elif result.flaky and not always_new:
        change = Change.FLAKY
    else:
        old, new = _standings(result, entry)
        change, new_nodes = change_between(old, new), newly_on_cpu(old, new)
        if result.flaky and change is Change.IMPROVED:
            change = Change.CHANGED  # Its other tries had other faults.
    return msgspec.structs.replace(result, change=change, listed=word, new_cpu_nodes=new_nodes)


def _standings(result: Result, entry: Entry | None) -> tuple[Standing, Standing]:
    """The listed one and the result's."""
    new = Standing.of(result)
    if entry is None:
        return Standing(Status.PASS, cpu_nodes=()), new
    cause: Cause | None = "precision" if entry.signature == PRECISION_LOSS else None
    old = Standing(Status(entry.status), cause, entry.cpu_nodes)
    # Format 1 has only a signature, which names the operators unless it was cut short.
    operators = entry.signature.removeprefix("fallback:compile:")
    if entry.cpu_nodes is None and operators != entry.signature and "~" not in operators:
        old = replace(old, cpu_nodes=tuple(operators.split("+")))
        return old, replace(new, cpu_nodes=result.cpu_operators)
    return old, new


def _leaves_open(result: Result, word: str | None) -> bool:
    return word == Status.MISMATCH and result.unchecked and not result.status.is_fault


def update(folder: Path, results: Sequence[Result]) -> dict[Path, Counter[str]]:
    """Record these results, and leave every other line alone. Returns each file's changes."""
    files: dict[Path, tuple[BaselineFile, Counter[str]]] = {}
    paths: dict[Column, Path] = {}
    ran = {result.column for result in results if result.status.is_verdict}
    for result in results:
        if result.status is Status.HARNESS_ERROR or result.column not in ran:
            continue
        if (column := result.column) not in paths:
            path = paths[column] = _path(folder, column)
            if path not in files:
                files[path] = _open(folder, column), Counter()
        baseline, counts = files[paths[column]]
        counts.update(_record(baseline, result))
    changed = {path: each for path, (each, counts) in files.items() if counts or not path.exists()}
    if changed:
        with updating(folder) as batch:
            for path, baseline in changed.items():
                name = path.relative_to(folder).as_posix()
                batch.path(name).write_bytes(baseline.text().encode())
    return {path: counts for path, (_, counts) in files.items()}


def _open(folder: Path, column: Column) -> BaselineFile:
    """A new file starts as the list that the column was held to, which it would otherwise hide."""
    if (path := _path(folder, column)).exists():
        return read_baseline(path)
    whose, listed = listed_faults(folder, column) or ("", {})
    return BaselineFile(
        {
            case: Entry(e.status, cpu_nodes=e.cpu_nodes, comment=_INHERITED + whose)
            for case, e in listed.items()
        }
    )


def _record(baseline: BaselineFile, result: Result) -> list[str]:
    case = slug(result.case)
    known = baseline.entries.get(case)
    if known and (_leaves_open(result, known.status) or not result.status.is_verdict):
        return []
    if known and known.comment.startswith(_INHERITED):
        baseline.drop(case)
        return _record(baseline, result) or ["removed"]
    if known and known.status == FLAKY:
        return []  # One steady night doesn't make it steady: only a person takes that line out.
    if result.status.is_verdict and not (result.flaky or result.status.is_fault):
        if known:
            baseline.drop(case)
        return ["removed"] if known else []
    status = FLAKY if result.flaky else result.status.value
    was_placed = status in (Status.FALLBACK, Status.MISMATCH)
    nodes = tuple(sorted(result.cpu_nodes)) if was_placed else None
    baseline.put(case, Entry(status, result.signature or "", nodes))
    return ["added"] if not known else ["changed"] if known != baseline.entries[case] else []


def known_faults(folder: Path | None = None) -> Iterator[KnownFault]:
    for path in sorted((folder or builtin_folder("cases") / "baseline").glob("*/*/*.txt")):
        name, _, device = path.stem.removesuffix(SIMULATED_SUFFIX).partition(".on_")
        target, _, precision = name.rpartition("-")
        if precision not in get_args(Precision):
            continue
        column = Column(
            path.parts[-3],
            path.parts[-2],
            target,
            cast(Precision, precision),
            "simulated" if path.stem.endswith(SIMULATED_SUFFIX) else "local",
            device=device or None,
        )
        for case, entry in read_baseline(path).entries.items():
            if entry.status not in (FLAKY, Status.UNAVAILABLE):
                yield KnownFault(column, case, Status(entry.status), entry.signature)
