"""The smallest model that still shows a fault."""

import math
import time
from dataclasses import dataclass

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.forms.form import form_for
from opmatrix.engine.judge.limits import PLAIN_LIMIT
from opmatrix.executors.installs.environments import Progress
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.reading.nodes import all_nodes
from opmatrix.records.case import Case, Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput, HarnessError, NeedsUsersModel, NoEvidence, Unavailable
from opmatrix.records.result import Result, Status
from opmatrix.searches.reduce.anonymize import anonymous_forms
from opmatrix.searches.reduce.shrinker import OutOfTime, Shrinker
from opmatrix.searches.shared.locate import locate
from opmatrix.searches.shared.trials import (
    ColumnTrials,
    FollowedFault,
    cpu_operators,
    is_wanted,
    on_worst_input,
)

_FAULTS = tuple(status.value for status in Status if status.is_fault)
# Wrong numbers stay this many times over the tolerance, if they were: rounding can't explain that.
_CLEARLY_WRONG = 3


@dataclass(frozen=True)
class Reduction:
    sample: Sample
    # Of `sample`, from a new worker and not from the cache.
    result: Result
    evaluations: int
    # False if it stopped early, or had to go back to a larger model to repeat the fault.
    finished: bool
    interrupted: bool = False


def reduce(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    *,
    keep: str | None = None,
    budget: float | None = None,
    anonymize: bool = False,
    progress: Progress = lambda text: None,
) -> Reduction:
    """`keep` is a status, or `fallback:OPERATOR`; by default, the fault that the model shows.

    After `budget` seconds, or on Ctrl-C, the best model so far is checked and returned.
    Raises NoEvidence, or Unavailable or HarnessError if the model itself gets no verdict.
    """
    check_keep(keep)
    deadline = time.monotonic() + (math.inf if budget is None else budget)
    trials = ColumnTrials(evaluator, case, column)
    start = case.load()
    result = trials.evaluate(start)
    if not result.status.is_verdict:
        raise (Unavailable if result.status is Status.UNAVAILABLE else HarnessError)(result.message)
    if not result.status.is_fault:
        raise NoEvidence(f"{case.name} doesn't fail on {column.id}: it is {result.status}")
    if result.is_refused_untried:
        raise NoEvidence(f"no node is at fault: {result.message}")
    if form_for(evaluator.toolchains[column.toolchain], column, start).tflite:
        raise NoEvidence("this toolchain gets your .tflite file itself, which opmatrix can't edit")
    case = on_worst_input(case, result)
    start = case.load()
    if not is_wanted(result, keep):
        start, result = _uncover(evaluator, trials, case, result, keep, progress)

    if result.cause == "precision":
        start, result = _behind_loss(evaluator, trials, case.with_sample(start), result, progress)
    fault = follow(result, keep)
    shrinker = Shrinker(trials, start, fault, deadline, progress)
    finished = interrupted = False
    try:
        shrinker.shrink()
        finished = True
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interrupted = True

    progress("checking the result in a new worker")
    steps = list(shrinker.steps)[::-1]
    # A fault that hangs on memory layout or on time may not repeat at its very edge.
    earlier = [steps[back] for back in (0, 1, 3, 7, 15) if back < len(steps)]
    if earlier[-1] is not start:
        earlier.append(start)
    for sample in earlier:
        if fault.shown_by(result := trials.evaluate(sample, fresh=True)):
            break
        finished = False
    else:
        raise NoEvidence(
            f"the fault doesn't repeat: in a new worker, the result is {result.status}"
        )
    if anonymize:
        sample, result = _anonymize(trials, sample, fault.at_any_node())
    return Reduction(sample, result, trials.count, finished, interrupted)


def check_keep(keep: str | None) -> None:
    if keep is not None and keep not in _FAULTS and not keep.startswith(f"{Status.FALLBACK}:"):
        raise BadInput(f"--keep takes {', '.join(_FAULTS)} or fallback:OPERATOR, not {keep!r}")


def count_nodes(sample: Sample) -> int:
    return sum(1 for _ in all_nodes(sample.proto.graph))


def _uncover(
    evaluator: Evaluator,
    trials: ColumnTrials,
    case: Case,
    result: Result,
    keep: str | None,
    progress: Progress,
) -> tuple[Sample, Result]:
    """A part of the model with the wanted fault, which a worse one hides in the whole."""
    cutter = Cutter(case.load(), trials.reference)
    places = [each.nodes for each in locate(evaluator, case, result.column, result, progress)]
    on_cpu = result.cpu_places
    places += [(i,) for i, label in enumerate(cutter.labels) if label in on_cpu]
    for nodes in places:
        if kept := cutter.feedable(nodes):
            part = cutter.cut(kept)
            if is_wanted(found := trials.evaluate(part), keep):
                return part, found
    raise NoEvidence(f"no {keep} was found in {case.name}; its fault is {result.signature}")


def _behind_loss(
    evaluator: Evaluator, trials: ColumnTrials, case: Case, result: Result, progress: Progress
) -> tuple[Sample, Result]:
    """A loss of precision would reduce to a model that is sure to go wrong, and no fault of a
    vendor's. It may hide one, though."""
    culprits = locate(evaluator, case, result.column, result, progress)
    for hidden in (each for each in culprits if not each.loss):
        return Cutter(case.load(), trials.reference).cut(hidden.nodes), hidden.result
    place = f" at {culprits[0].labels[0]}" if culprits else ""
    how = "pass the range of" if culprits and culprits[0].overflows else "are lost in"
    raise NoEvidence(
        f"the model's own values {how} {result.precision}{place}, which is no fault of the "
        "toolchain's; `opmatrix check` says more"
    )


def follow(result: Result, keep: str | None) -> FollowedFault:
    if operators := cpu_operators(result):
        operator = (keep or "").partition(":")[2] or operators[0]
        return FollowedFault(result, operator, frozenset(result.cpu_nodes))
    if result.status is Status.MISMATCH and result.error is not None:
        clearly = _CLEARLY_WRONG * PLAIN_LIMIT[result.precision]
        return FollowedFault(result, least_error=clearly if result.error >= clearly else 0)
    return FollowedFault(result)


def _anonymize(trials: ColumnTrials, sample: Sample, fault: FollowedFault) -> tuple[Sample, Result]:
    runtime = trials.runtime_for(sample)
    for form in anonymous_forms(sample):
        valid = not runtime or trials.reference(form, runtime) is not None
        if valid and fault.shown_by(result := trials.evaluate(form, fresh=True)):
            return form, result
    raise NeedsUsersModel(
        "the fault goes away with other names and values, so the model can't be anonymized"
    )
