"""What `fix` says about a loss of precision: what it tried, what it kept, and how near it came."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from opmatrix.records.column import toml_value
from opmatrix.records.words import emulation_words, status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.costs import cost_words
from opmatrix.reports.task_scores import score_words
from opmatrix.searches.fix.builds import Build, BuildPlan, Score
from opmatrix.searches.fix.precision import Tuning

_NAMED_NODES = 6


def tuning_lines(tuning: Tuning, written: Sequence[Path]) -> list[str]:
    return list(map(one_line, _lines(tuning, written)))


def _lines(tuning: Tuning, written: Sequence[Path]) -> Iterator[str]:
    original, best = tuning.original, tuning.best
    yield f"{original.result.column.title()}: {status_words(original.result)}."
    if tuning.tried:
        yield ""
        yield f"Tried, on {_inputs(len(tuning.choosing))}:"
    for build in tuning.tried:
        outcome = _score_words(build.score(tuning.choosing)) or _failure(build)
        yield f"  {'; '.join(_changes(build.plan, is_brief=True))}: {outcome}"
    yield ""
    if tuning.interrupted:
        yield "Interrupted: this is the best so far."
    elif tuning.is_out_of_time:
        yield "The budget is spent: this is the best so far."
    if best is None or tuning.confirmed is None:
        reason = "nothing did better" if tuning.tried else "no remedy applies"
        yield f"Nothing was written: {reason}."
    else:
        yield "Changed:"
        yield from (f"  {change}" for change in _changes(best.plan, is_brief=False))
        yield ""
        yield from _before_and_after(tuning, best)
        yield f"Wrote {', '.join(map(str, written))}."
    if tuning.split_may_help:
        yield "--split may help: it lets the host run the model's last nodes."


def _before_and_after(tuning: Tuning, best: Build) -> Iterator[str]:
    assert tuning.confirmed
    is_held_out = set(tuning.reporting).isdisjoint(tuning.choosing)
    which = "that took no part in the choice" if is_held_out else "that also guided the choice"
    yield f"On {_inputs(len(tuning.reporting))} {which}:"
    for word, build in (("before", tuning.original), ("after ", best)):
        yield f"  {word}  {_score_words(build.score(tuning.reporting))}"
        if costs := cost_words(build.result.costs):
            cpu = len(build.result.cpu_nodes)
            yield f"          {costs}" + f", {cpu} on the CPU" * bool(cpu)
    part = "The part for the chip" if best.plan.division else "The model"
    yield f"{part}, built anew: {status_words(tuning.confirmed)}."
    if tuning.confirmed.depth == "emulated":
        yield f"Its numbers come from {emulation_words(tuning.confirmed)}, not from a chip."
    if not tuning.is_reached:
        yield "The limit is NOT REACHED. This is the nearest that any build came."


def _changes(plan: BuildPlan, is_brief: bool) -> Iterator[str]:
    def named(labels: Sequence[str]) -> str:
        count = f"{len(labels)} node{'s' * (len(labels) > 1)}"
        more = f" and {len(labels) - _NAMED_NODES} more" * (len(labels) > _NAMED_NODES)
        return count if is_brief else f"{count} ({', '.join(labels[:_NAMED_NODES])}{more})"

    for key, value in plan.options.items():
        if not (plan.precise_nodes and isinstance(value, list)):
            yield f"{key}={toml_value(value)}"
    for label in plan.unjoined:
        yield f"{label} undone, so that each of its inputs has its own scale"
    if division := plan.division:
        share = f", with {division.work_share:.1%} of the multiplications" * (not is_brief)
        yield f"a tail of {named(division.tail_labels)} on the host{share}"
    if plan.precise_nodes:
        yield f"{named(plan.precise_nodes)} in higher precision"


def _score_words(score: Score | None) -> str:
    if score is None:
        return ""
    wrong = f"wrong on {score.wrong} of {score.inputs}" if score.inputs > 1 else "wrong"
    verdict = wrong if score.wrong else "right"
    if score.task:
        kept = f"{score_words(score.task)}, {'kept' if score.task.is_kept else 'lost'}"
        verdict = f"{kept}, {wrong}" if score.wrong else kept
    return f"{verdict}, error {score.error:.2g}, noise {score.noise:.2g}"


def _failure(build: Build) -> str:
    return ": ".join(filter(None, [status_words(build.result), build.result.message[:200]]))


def _inputs(count: int) -> str:
    return f"{count} input{'s' * (count > 1)}"


def tuning_json(tuning: Tuning, written: Sequence[Path]) -> dict[str, Any]:
    """The keys beside `results`."""

    def told(build: Build, numbers: Sequence[int]) -> dict[str, Any]:
        score, plan = build.score(numbers), build.plan
        return {
            "options": plan.options,
            "unjoined": plan.unjoined,
            "host_nodes": plan.division.tail_labels if plan.division else (),
            "precise_nodes": plan.precise_nodes,
            "status": build.result.status,
            "costs": build.result.costs,
            **(asdict(score) if score else {}),
        }

    best = tuning.best
    changes = _changes(best.plan, is_brief=False) if best else ()
    return {
        "output": str(written[0]) if written else None,
        "files": list(map(str, written)),
        "changes": [{"node": None, "operator": None, "rewrite": change} for change in changes],
        "tried": [told(build, tuning.choosing) for build in tuning.tried],
        "before": told(tuning.original, tuning.reporting),
        "after": best and told(best, tuning.reporting),
        "held_out": set(tuning.reporting).isdisjoint(tuning.choosing),
        "reached": tuning.is_reached,
        "reason": None if best else "nothing did better",
    }
