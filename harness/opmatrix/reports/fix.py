"""What `fix` says: each change and the evidence for it, or else what was tried."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from opmatrix.graphs.rewrites.contract import spell
from opmatrix.records.result import Result, Status
from opmatrix.records.words import node_words, status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.limits import title
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.search import Attempt, ModelChange, Repair, Revision

_MOST_SHOWN = 20


def repair_lines(repair: Repair, path: Path, columns: int) -> list[str]:
    """`path` is where the fixed model went, if there is one; `columns` is how many were tried."""
    before = repair.original.result
    lines = [f"{title(before.column)}: {_outcome(before).removeprefix('simulated: ')}"]
    if columns > 1 and before.status.is_fault:
        lines.append(
            f"Of {columns} columns this is the newest with such a fault, and changes are tried on "
            "it alone. Choose another with -t, --target and --precision."
        )
    lines.append("")
    lines += _fixed(repair, repair.fixed, path) if repair.fixed else _not_fixed(repair)
    return list(map(one_line, lines))


def _fixed(repair: Repair, fixed: Revision, path: Path) -> Iterator[str]:
    after = fixed.result
    yield "Changed:"
    yield from (f"  {_change(change)}" for change in fixed.changes)
    yield ""
    yield (
        f"The reference gives the same outputs on {repair.input_sets} sets of inputs "
        f"(largest relative difference {repair.error:.1g})."
    )
    yield f"Now: {status_words(after) if after.status is Status.FALLBACK else _outcome(after)}."
    if after.simulated:
        yield "That comes from a list of known limits. No real toolchain has seen this model."
    elif after.depth == "compiled":
        yield "The toolchain built the model and did not run it, so its numbers are unchecked."
    elif after.depth == "emulated":
        yield "Its numbers come from the vendor's host simulator, not from a chip."
    if after.status.is_fault:
        yield "Still on the CPU:" if works(after) else "The model STILL FAILS. What remains:"
        yield from _places(fixed)
    for name, shape in repair.pinned.items():
        yield f"The dynamic input {name} is now fixed at {spell(shape)}."
    yield f"Wrote {path}, and its inputs to {path.with_suffix('.npz')}."


def _not_fixed(repair: Repair) -> Iterator[str]:
    if repair.original.culprits:
        yield "At fault:"
        yield from _places(repair.original)
    if repair.attempts:
        yield "Tried:"
        yield from _some([f"  {_tried(a)}: {_attempt(a)}" for a in repair.attempts])
    yield f"Nothing was written: {_reason(repair)}."


def _reason(repair: Repair) -> str:
    tried = "no rewrite made the model do better" if repair.attempts else "no rewrite applies"
    return repair.obstacle or tried


def _places(version: Revision) -> list[str]:
    lines = []
    for culprit in version.culprits:
        nodes = " + ".join(map(node_words, culprit.labels, culprit.operators))
        words = status_words(culprit.result)
        if culprit.result.status is Status.FALLBACK:
            words = "the compiler adds a node here, " * culprit.is_only_served + "on the CPU"
        lines.append(f"  {nodes}: {words}")
    return _some(lines) or [f"  {_outcome(version.result)}"]


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_SHOWN
    return lines[:_MOST_SHOWN] + [f"  and {more} more, which --json lists"] * (more > 0)


def _outcome(result: Result) -> str:
    # A simulation's message says that it is one, and what it could not check.
    if result.simulated and result.status is Status.PASS:
        return result.message
    message = result.message.removeprefix("simulated: ")
    return f"{status_words(result)}: {message}" if message else status_words(result)


def _tried(attempt: Attempt) -> str:
    if attempt.change.node is None and attempt.part:
        return f"{' + '.join(attempt.part)} → {attempt.change.rewrite}"
    return _change(attempt.change)


def _attempt(attempt: Attempt) -> str:
    outcome = attempt.outcome
    if isinstance(outcome, str):
        return outcome
    return status_words(outcome) if outcome.status.is_verdict else _outcome(outcome)


def _change(change: ModelChange) -> str:
    if change.node is None or change.operator is None:
        return f"the whole model → {change.rewrite}"
    return f"{node_words(change.node, change.operator)} → {change.rewrite}"


def as_json(repair: Repair, path: Path) -> dict[str, Any]:
    """The keys beside `results`."""
    last = repair.fixed or repair.original
    return {
        "output": str(path) if repair.fixed else None,
        "changes": [asdict(change) for change in last.changes],
        "tried": [
            asdict(a.change) | {"part": a.part, "outcome": _attempt(a)} for a in repair.attempts
        ],
        "remaining": [
            {"nodes": culprit.labels, "signature": culprit.result.signature}
            for culprit in last.culprits
        ],
        "fixed_shapes": repair.pinned,
        "reason": None if repair.fixed else _reason(repair),
        "input_sets": repair.input_sets,
        "difference": repair.error if repair.fixed else None,
    }
