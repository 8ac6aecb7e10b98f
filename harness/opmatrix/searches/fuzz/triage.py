"""Reduces a generated graph that fails, and makes sure that the toolchain is to blame."""

import hashlib
import time
from contextlib import suppress
from functools import partial

import numpy as np

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.judge.limits import PLAIN_LIMIT
from opmatrix.executors.runtime import ReferenceFailure
from opmatrix.graphs.generator.soundness import WITHIN_FP16, is_sound
from opmatrix.records.case import Array, Case, Cell, Sample
from opmatrix.records.errors import NeedsUsersModel
from opmatrix.records.result import MISSING_OUTPUT, Result, Status
from opmatrix.searches.reduce.anonymize import anonymous_forms
from opmatrix.searches.reduce.search import follow
from opmatrix.searches.reduce.shrinker import OutOfTime, Shrinker
from opmatrix.searches.shared.trials import ColumnTrials, FollowedFault

_TIME_LIMITS_FOR_A_REDUCTION = 3
_CONFIRMING_TRIES = 2
_OPERATORS_IN_A_NAME = 4
# The share of an output's largest value by which two references may differ and still agree.
_AGREEMENT = PLAIN_LIMIT["fp32"]


class AnyRefusal(FollowedFault):
    """One message may name several operators, and each of them is a refusal of its own."""

    def shown_by(self, result: Result) -> bool:
        return result.status is Status.UNSUPPORTED


class WrongOrDisputed(FollowedFault):
    """A node that the second reference can't run may hide that it agrees with the toolchain."""

    def shown_by(self, result: Result) -> bool:
        return result.status is Status.DISPUTED or super().shown_by(result)


def is_hunted(result: Result) -> bool:
    """A fallback is not: most small graphs have one, and the model still works."""
    breaks = result.status.is_fault and result.status is not Status.FALLBACK
    return breaks and result.cause != "precision"


def is_told_by_signature(result: Result) -> bool:
    """A missing output is lost by the graph's form, whatever operator would have made it."""
    return not result.leaves_no_trace or result.signature == MISSING_OUTPUT


def fault_key(result: Result) -> str:
    """What tells faults apart. That of wrong outputs is true only of a reduced model."""
    if result.status in (Status.TIMEOUT, Status.OOM):
        return ":".join(filter(None, [result.signature, result.compiler_pass]))
    return result.signature if result.signature and is_told_by_signature(result) else result.group


def found_name(result: Result, shard: int) -> str:
    """No two columns or shards share one, so their folders can be joined."""
    tag = hashlib.sha256(f"{result.column.id} {shard} {fault_key(result)}".encode()).hexdigest()
    operators = "_".join(result.operators[:_OPERATORS_IN_A_NAME])
    return f"{result.toolchain}_{result.status}_{operators}_{tag[:8]}".replace("-", "_")


def run_on_onnxruntime(evaluator: Evaluator, sample: Sample) -> tuple[Array, ...] | None:
    try:
        return evaluator.reference(sample, "onnxruntime")
    except ReferenceFailure:
        return None


def _is_sound(evaluator: Evaluator, sample: Sample) -> bool:
    return is_sound(sample, partial(run_on_onnxruntime, evaluator), WITHIN_FP16)


def reduced(evaluator: Evaluator, cell: Cell, first: Result) -> tuple[Sample, Result]:
    """With as few nodes as show the fault. Sizes stay, as they are small and take many tries."""
    trials, start = ColumnTrials(evaluator, cell.case, cell.column), cell.case.load()
    deadline = time.monotonic() + _TIME_LIMITS_FOR_A_REDUCTION * evaluator.options.timeout
    shrinker = Shrinker(trials, start, _followed(first), deadline, lambda _: None)
    with suppress(OutOfTime):
        shrinker.shrink_nodes(partial(_is_sound, evaluator))
    return shrinker.best, shrinker.result_of_best or first


def _followed(first: Result) -> FollowedFault:
    fault = follow(first, None)
    if first.status is Status.MISMATCH:
        return WrongOrDisputed(first, least_error=fault.least_error)
    return AnyRefusal(first) if first.status is Status.UNSUPPORTED else fault


def confirmed(evaluator: Evaluator, case: Case, seen: Result) -> Result | None:
    """The same fault in a new worker."""
    if not is_hunted(seen):
        return None
    if seen.status is Status.MISMATCH and _references_differ(evaluator, case.load()):
        return None
    for _ in range(1 if seen.status is Status.TIMEOUT else _CONFIRMING_TRIES):
        again = evaluator.evaluate(Cell(case, seen.column), fresh=True)
        if fault_key(again) == fault_key(seen) and is_hunted(again):
            return again
    return None


def confirmed_anonymously(
    evaluator: Evaluator, case: Case, seen: Result
) -> tuple[Sample, Result] | None:
    """The same fault with made-up weights and inputs, for a piece of the user's model."""
    with suppress(NeedsUsersModel):
        for form in filter(partial(_is_sound, evaluator), anonymous_forms(case.load())):
            if again := confirmed(evaluator, case.with_sample(form), seen):
                return form, again
    return None


def _references_differ(evaluator: Evaluator, sample: Sample) -> bool:
    """Then the standard leaves the answer open, or the first of them is wrong."""
    references = evaluator.references(sample)
    first, second = references.outputs, references.second_opinion
    return bool(first and second) and not all(map(_agree, first or (), second or ()))


def _agree(first: Array, second: Array) -> bool:
    first, second = first.astype(np.float64), second.astype(np.float64)
    allowed = _AGREEMENT * np.abs(first).max(initial=0)
    return first.shape == second.shape and bool((np.abs(first - second) <= allowed).all())
