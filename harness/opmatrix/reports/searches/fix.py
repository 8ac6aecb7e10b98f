"""What `fix` says: each change and the evidence for it, or else what was tried."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from opmatrix.graphs.rewrites.contract import spell
from opmatrix.records.drift import Move
from opmatrix.records.result import Result, Status
from opmatrix.records.words import counted, emulation_words, first_few, node_words, status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.costs import cost_words, move_words
from opmatrix.reports.searches.fix_builds import build_lines, builds_json, error_words
from opmatrix.reports.searches.limits import title
from opmatrix.reports.task_scores import score_words
from opmatrix.searches.fix.accuracy.meter import Accuracy, Score
from opmatrix.searches.fix.candidate import Attempt, FixCandidate, ModelChange, Repair
from opmatrix.searches.fix.order import is_lost, works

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
    lines += build_lines(repair)
    lines += _fixed(repair, repair.fixed, written) if repair.fixed else _not_fixed(repair)
    if unjudged := repair.unjudged:
        builds = counted(len(unjudged), "build")
        lines.append(f"{builds} could not be judged: {unjudged[0].message}.")
    if repair.split_may_help:
        lines.append("--split may help: it lets the host run the model's first or last nodes.")
    return list(map(one_line, lines))


def _fixed(repair: Repair, fixed: FixCandidate, written: Sequence[Path]) -> Iterator[str]:
    yield "Changed:"
    yield from _some(list(_changes(fixed)))
    yield ""
    if fixed.is_inexact:
        yield (
            f"The float model's outputs HAVE CHANGED, by up to {repair.error:.2g} of their largest "
            f"value on {repair.input_sets} sets of inputs. That is within int8's limit."
        )
    elif repair.input_sets:
        yield (
            f"The reference gives the same outputs on {repair.input_sets} sets of inputs "
            f"(largest relative difference {repair.error:.1g})."
        )
    for position in range(len(fixed.results)):
        yield from _now(repair.original, fixed, position)
    yield from dict.fromkeys(filter(None, map(_worth_of, fixed.results)))
    for name, shape in repair.pinned.items():
        yield f"The dynamic input {name} is now fixed at {spell(shape)}."
    if written:
        yield f"Wrote {written[0]}, and its inputs to {written[1]}."
    if needed := [each for each in written[2:] if each.suffix not in (".py", ".builds")]:
        yield f"It needs what is beside it: {', '.join(map(str, needed))}."


def _now(original: FixCandidate, fixed: FixCandidate, position: int) -> Iterator[str]:
    before, after = original.results[position], fixed.results[position]
    verdict, heading = fixed.verdicts[position], "Now"
    if len(fixed.results) > 1:
        heading += f" on {title(after.column)}"
    if fixed.division:
        heading += ", the part for the chip"
    outcome = status_words(after) if after.status is Status.FALLBACK else _outcome(after)
    yield f"{heading}: {outcome}."
    if is_lost(after) and works(verdict):
        yield "That part alone is judged by its error, with no task. The whole chain is right."
    yield from _before_and_after(before, after)
    if accuracy := fixed.accuracies.get(position):
        yield from _scores(original.accuracies.get(position), accuracy)
    if is_lost(verdict):
        yield "The limit is NOT REACHED. This is the nearest that any build came."
    elif verdict.status.is_fault:
        yield "Still on the CPU:" if works(verdict) else "The model STILL FAILS. What remains:"
        yield from _places(fixed, position)


def _scores(before: Accuracy | None, after: Accuracy) -> Iterator[str]:
    if not after.reported:
        return
    count, meter = after.reported.inputs, after.meter
    part = "took no part in the choice" if meter.holds_out else "also guided the choice"
    if meter.reports_on_calibration:
        part += f", {'but' if meter.holds_out else 'and'} calibrated the build"
    yield f"On {count} {'input' if count == 1 else 'inputs'} that {part}:"
    if before and before.reported:
        yield f"  before  {_score_words(before.reported)}"
    yield f"  after   {_score_words(after.reported)}"


def _score_words(score: Score) -> str:
    words = []
    if score.task:
        words += [score_words(score.task), "kept" if score.task.is_kept else "lost"]
    if score.wrong:
        words.append(f"wrong on {score.wrong} of {score.inputs}" if score.inputs > 1 else "wrong")
    return f"{', '.join(words) or 'right'}, error {error_words(score)}, noise {score.noise:.2g}"


def _changes(fixed: FixCandidate) -> Iterator[str]:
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
        facts = cost_words(result.costs)
        if before.cpu_nodes or after.cpu_nodes:
            facts = ", ".join(filter(None, [f"{len(result.cpu_nodes)} on the CPU", facts]))
        if facts and (works(result) or is_lost(result)):
            yield f"  {word}  {facts}"
    if before.cpu_nodes and works(before) and "cycles" in after.costs.estimated:
        yield "The cycles leave out the CPU's work, so only a board can tell which is faster."
    is_comparable = works(before) and len(after.cpu_nodes) >= len(before.cpu_nodes)
    worse = [
        move_words(Move(cost, old, new), after.costs.estimated)
        for cost, new in after.costs.known.items()
        if cost in after.costs.estimated and (old := before.costs.known.get(cost))
        if is_comparable and new > old * (1 + _NOTABLE_GROWTH)
    ]
    if worse:
        yield f"Warning: it got worse in {' and '.join(worse)}."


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
        if original.culprits.get(position):
            yield f"At fault on {title(result.column)}:" if original.results[1:] else "At fault:"
            yield from _places(original, position)
    in_tables = [each for each in repair.attempts if each.position in repair.plain]
    if others := [e for e in repair.attempts if not (e in in_tables and _guiding_score(e))]:
        yield from _tried_lines(others)
    yield f"Nothing was written: {reason_words(repair)}."


def reason_words(repair: Repair) -> str:
    tried = "no change made the model do better" if repair.attempts else "no remedy applies"
    if repair.is_out_of_time:
        tried = "the budget ran out before anything had helped; give it more"
    return repair.obstacle or ("nothing had helped yet" if repair.interrupted else tried)


def _places(version: FixCandidate, position: int) -> list[str]:
    lines = []
    for culprit in version.culprits.get(position, ()):
        nodes = " + ".join(map(node_words, culprit.labels, culprit.operators))
        words = status_words(culprit.result)
        if culprit.result.status is Status.FALLBACK:
            words = "on the CPU"
            if culprit.is_only_served:
                words = "the compiler adds a node here, on the CPU"
        lines.append(f"  {nodes}: {words}")
    return _some(lines) or [f"  {_outcome(version.results[position])}"]


def _some(lines: list[str]) -> list[str]:
    if (more := len(lines) - _MOST_SHOWN) > 0:
        return [*lines[:_MOST_SHOWN], f"  and {more} more, which --json lists"]
    return lines


def _outcome(result: Result) -> str:
    # A simulation's message says that it is one, and what it could not check.
    if result.simulated and result.status is Status.PASS:
        return result.message
    message = result.message.removeprefix("simulated: ")
    return f"{status_words(result)}: {message}" if message else status_words(result)


def _tried_lines(attempts: Sequence[Attempt]) -> list[str]:
    lines = []
    for attempt in attempts:
        score = _guiding_score(attempt)
        lines.append(f"  {_tried(attempt)}: {_score_words(score) if score else _attempt(attempt)}")
    return ["Tried:", *_some(list(dict.fromkeys(lines)))]


def _guiding_score(attempt: Attempt) -> Score | None:
    accuracy = attempt.built.accuracies.get(attempt.position) if attempt.built else None
    return accuracy.guiding if accuracy else None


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
    condition = f" (the graph guarantees that {change.condition})" if change.condition else ""
    return f"{node_words(change.node, change.operator)}{others} → {change.rewrite}{condition}"


def as_json(repair: Repair, written: Sequence[Path]) -> dict[str, Any]:
    """The keys beside `results`."""
    last = repair.fixed or repair.original
    # `before` and `after` are of one column: the first that was measured.
    position = min(last.accuracies, default=0)
    accuracy = last.accuracies.get(position)

    def reported(candidate: FixCandidate) -> dict[str, Any]:
        measured = candidate.accuracies.get(position)
        return _build_json(candidate, position, measured.reported if measured else None)

    return {
        "output": str(written[0]) if written else None,
        "files": list(map(str, written)),
        "changes": [asdict(change) for change in last.changes if repair.fixed],
        "tried": [
            asdict(each.change)
            | {"part": each.part, "outcome": _attempt(each)}
            | _build_json(each.built, each.position, _guiding_score(each))
            for each in repair.attempts
        ],
        "before": reported(repair.original),
        "after": reported(repair.fixed) if repair.fixed else None,
        "reached": repair.fixed is not None and works(repair.fixed.result),
        "held_out": accuracy is not None and accuracy.meter.holds_out,
        **builds_json(repair),
        "changes_outputs": bool(repair.fixed and repair.fixed.is_inexact),
        "remaining": [
            {"nodes": culprit.labels, "signature": culprit.result.signature}
            for culprits in last.culprits.values()
            for culprit in culprits
        ],
        "head_nodes": last.division.head_labels if last.division else (),
        "tail_nodes": last.division.tail_labels if last.division else (),
        "split_may_help": repair.split_may_help,
        "finished": not (repair.interrupted or repair.is_out_of_time),
        "fixed_shapes": repair.pinned,
        "reason": None if repair.fixed else reason_words(repair),
        "input_sets": repair.input_sets,
        "difference": repair.error if repair.fixed else None,
    }


def _build_json(built: FixCandidate | None, position: int, score: Score | None) -> dict[str, Any]:
    """Every key is always there. One that was not observed is null."""
    division = built.division if built else None
    result = built.results[position] if built else None
    return {
        "options": built.options.get(result.toolchain, {}) if built and result else {},
        "unjoined": built.unjoined if built else (),
        "host_nodes": (*division.head_labels, *division.tail_labels) if division else (),
        "precise_nodes": built.precise_nodes if built else (),
        "precise_share": built.precise_share if built else None,
        "status": result.status if result else None,
        "costs": result.costs if result else None,
        **{each.name: getattr(score, each.name, None) for each in fields(Score)},
    }
