"""What `fix` says: each change and the evidence for it, or else what was tried."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from opmatrix.graphs.rewrites.contract import spell
from opmatrix.history.diff import CostMove
from opmatrix.records.result import Result, Status
from opmatrix.records.words import emulation_words, first_few, node_words, status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.costs import cost_words, move_words
from opmatrix.reports.limits import title
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.repairs import Attempt, ModelChange, Repair, Revision

_MOST_SHOWN = 20
_MOST_ALIKE = 4
_NOTABLE_GROWTH = 0.02


def repair_lines(repair: Repair, written: Sequence[Path], columns: int) -> list[str]:
    """`columns` is how many were asked for."""
    results = repair.original.results
    lines = [
        f"{title(each.column)}: {_outcome(each).removeprefix('simulated: ')}" for each in results
    ]
    if columns > len(results) and results[0].status.is_fault:
        this, it = ("this is", "it") if len(results) == 1 else ("these are", "them")
        lines.append(
            f"Of {columns} columns {this} the newest with such a fault, and changes are tried on "
            f"{it} alone. Name others with -t NAME@VERSION, --target and --precision."
        )
    lines.append("")
    if repair.interrupted or repair.is_out_of_time:
        cause = "Interrupted" if repair.interrupted else "The budget is spent"
        lines.append(f"{cause}: this is the best so far.")
    lines += _fixed(repair, repair.fixed, written) if repair.fixed else _not_fixed(repair)
    if repair.split_may_help:
        lines.append("--split may help: it lets the host run the model's first or last nodes.")
    return list(map(one_line, lines))


def _fixed(repair: Repair, fixed: Revision, written: Sequence[Path]) -> Iterator[str]:
    yield "Changed:"
    yield from _some(list(_changes(fixed)))
    yield ""
    if repair.input_sets:
        yield (
            f"The reference gives the same outputs on {repair.input_sets} sets of inputs "
            f"(largest relative difference {repair.error:.1g})."
        )
    for position, (before, after) in enumerate(
        zip(repair.original.results, fixed.results, strict=True)
    ):
        where = f" on {title(after.column)}" * (len(fixed.results) > 1)
        part = ", the part for the chip" * bool(fixed.division)
        outcome = status_words(after) if after.status is Status.FALLBACK else _outcome(after)
        yield f"Now{where}{part}: {outcome}."
        yield from _before_and_after(before, after)
        if after.status.is_fault:
            yield "Still on the CPU:" if works(after) else "The model STILL FAILS. What remains:"
            yield from _places(fixed, position)
    yield from dict.fromkeys(filter(None, map(_worth_of, fixed.results)))
    for name, shape in repair.pinned.items():
        yield f"The dynamic input {name} is now fixed at {spell(shape)}."
    model, inputs, *others = written
    yield f"Wrote {model}, and its inputs to {inputs}."
    if others:
        yield f"It needs what is beside it: {', '.join(map(str, others))}."


def _changes(fixed: Revision) -> Iterator[str]:
    """The same change to many nodes takes one line."""
    alike: dict[ModelChange, list[ModelChange]] = {}
    for change in fixed.changes:
        alike.setdefault(replace(change, node=change.node and ""), []).append(change)
    for same in alike.values():
        if len(same) <= _MOST_ALIKE:
            yield from (f"  {_change(change)}" for change in same)
        else:
            yield f"  {_change(same[0], f' and {len(same) - 1} more like it')}"
    if division := fixed.division:
        for end, labels in (("head", division.head_labels), ("tail", division.tail_labels)):
            if labels:
                yield f"  a {end} on the host: {first_few(labels, _MOST_ALIKE)}"
        yield f"  The host has {division.work_share:.1%} of the multiplications."


def _before_and_after(before: Result, after: Result) -> Iterator[str]:
    for word, result in (("before", before), ("after ", after)):
        placement = [f"{len(result.cpu_nodes)} on the CPU"] * bool(
            before.cpu_nodes + after.cpu_nodes
        )
        facts = ", ".join(filter(None, [*placement, cost_words(result.costs)]))
        if facts and works(result):
            yield f"  {word}  {facts}"
    worse = [
        move_words(CostMove(before, after, cost, new / old - 1, is_past_limit=False))
        for cost, new in after.costs.known.items()
        if cost in after.costs.estimated and (old := before.costs.known.get(cost))
        if works(before) and new > old * (1 + _NOTABLE_GROWTH)
    ]
    if worse:
        yield f"Warning: it got worse in {' and '.join(worse)}."
    if worse and len(after.cpu_nodes) < len(before.cpu_nodes):
        yield "An estimate may leave out the CPU's work, so only a board can tell which is faster."


def _worth_of(result: Result) -> str:
    if result.simulated:
        return "That comes from a list of known limits. No real toolchain has seen this model."
    if result.depth == "compiled":
        return "The toolchain built the model and did not run it, so its numbers are unchecked."
    if result.depth == "emulated":
        return f"Its numbers come from {emulation_words(result)}, not from a chip."
    return ""


def _not_fixed(repair: Repair) -> Iterator[str]:
    original = repair.original
    for position, result in enumerate(original.results):
        if original.culprits[position]:
            yield f"At fault{f' on {title(result.column)}' * (len(original.results) > 1)}:"
            yield from _places(original, position)
    if repair.attempts:
        yield "Tried:"
        yield from _some(
            list(dict.fromkeys(f"  {_tried(a)}: {_attempt(a)}" for a in repair.attempts))
        )
    yield f"Nothing was written: {_reason(repair)}."


def _reason(repair: Repair) -> str:
    tried = "no rewrite made the model do better" if repair.attempts else "no rewrite applies"
    is_cut_short = repair.interrupted or repair.is_out_of_time
    return repair.obstacle or ("nothing had helped yet" if is_cut_short else tried)


def _places(version: Revision, position: int) -> list[str]:
    lines = []
    for culprit in version.culprits[position]:
        nodes = " + ".join(map(node_words, culprit.labels, culprit.operators))
        words = status_words(culprit.result)
        if culprit.result.status is Status.FALLBACK:
            words = "the compiler adds a node here, " * culprit.is_only_served + "on the CPU"
        lines.append(f"  {nodes}: {words}")
    return _some(lines) or [f"  {_outcome(version.results[position])}"]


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


def _change(change: ModelChange, others: str = "") -> str:
    if change.node is None or change.operator is None:
        return f"the whole model → {change.rewrite}"
    condition = f" (the graph guarantees that {change.condition})" * bool(change.condition)
    return f"{node_words(change.node, change.operator)}{others} → {change.rewrite}{condition}"


def as_json(repair: Repair, written: Sequence[Path]) -> dict[str, Any]:
    """The keys beside `results`."""
    last = repair.fixed or repair.original
    return {
        "output": str(written[0]) if written else None,
        "files": list(map(str, written)),
        "changes": [asdict(change) for change in last.changes if repair.fixed],
        "tried": [
            asdict(a.change) | {"part": a.part, "outcome": _attempt(a)} for a in repair.attempts
        ],
        "remaining": [
            {"nodes": culprit.labels, "signature": culprit.result.signature}
            for culprits in last.culprits
            for culprit in culprits
        ],
        "head_nodes": last.division.head_labels if last.division else (),
        "tail_nodes": last.division.tail_labels if last.division else (),
        "split_may_help": repair.split_may_help,
        "finished": not (repair.interrupted or repair.is_out_of_time),
        "fixed_shapes": repair.pinned,
        "reason": None if repair.fixed else _reason(repair),
        "input_sets": repair.input_sets,
        "difference": repair.error if repair.fixed else None,
    }
