"""What the searches share: trying a model once, and telling whether its fault is the same."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, get_args

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.references import References
from opmatrix.executors.runtime import ReferenceFailure, RuntimeName
from opmatrix.records.case import Array, Case, Cell, Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import HarnessError
from opmatrix.records.result import Result, Status

_SLOW_SECONDS = 1
T = TypeVar("T")
R = TypeVar("R")


class ColumnTrials:
    """Evaluates models made from one case on one column."""

    def __init__(self, evaluator: Evaluator, case: Case, column: Column) -> None:
        self._evaluator, self._case, self._column = evaluator, case, column
        self.count = 0
        self._errors = 0
        self._is_slow = False

    def evaluate(self, sample: Sample, fresh: bool = False) -> Result:
        self.count += 1
        began = time.monotonic()
        result = self._evaluator.evaluate(
            Cell(self._case.with_sample(sample), self._column), fresh=fresh
        )
        self._is_slow = self.count > 1 and time.monotonic() - began > _SLOW_SECONDS
        # One odd model may defeat a driver. A row of them is the machine, and hides every fault.
        self._errors = self._errors + 1 if result.status is Status.HARNESS_ERROR else 0
        if self._errors >= 8:
            raise HarnessError(result.message)
        return result

    @property
    def width(self) -> int:
        """How many models are worth trying at once. A quick try is over before a second worker has
        started, and a guess at the next step wastes tries."""
        return self._evaluator.cores if self._is_slow else 1

    def in_parallel(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if self.width == 1:
            return list(map(work, items))
        return self._evaluator.in_parallel(work, items)

    def reference(
        self, sample: Sample, only: RuntimeName | None = None
    ) -> tuple[Array, ...] | None:
        try:
            return self._evaluator.reference(replace(sample, expected=None), only)
        except ReferenceFailure:
            return None

    def references(self, sample: Sample) -> References:
        return self._evaluator.references(sample)

    def runtime_for(self, sample: Sample) -> RuntimeName | None:
        """The strictest reference that runs it: the other broadcasts what ONNX forbids."""
        runs = (name for name in get_args(RuntimeName) if self.reference(sample, name) is not None)
        return next(runs, None)


def on_worst_input(case: Case, result: Result) -> Case:
    """Of several sets of inputs, a search follows the one that the result speaks of. It follows
    the error there, as one input has no score."""
    sample = case.load()
    if (sets := sample.given_sets) is None:
        return case
    sample = replace(sample, task=None)
    number = sets.names.index(result.worst_input) if result.worst_input in sets.names else 0
    return case.with_sample(sample.judged_on(sets.some([number])))


def digest(sample: Sample) -> bytes:
    hashed = hashlib.sha256(sample.model)
    for value in sample.inputs.values():
        hashed.update(value.tobytes())
    return hashed.digest()


def cpu_operators(result: Result) -> list[str]:
    """The operators that a fallback puts on the CPU."""
    return list(result.cpu_operators) if result.status is Status.FALLBACK else []


def is_wanted(result: Result, keep: str | None) -> bool:
    """Whether this is a fault of the kind that `keep` asks for."""
    if keep is None:
        return result.status.is_fault
    status, _, operator = keep.partition(":")
    return result.status == status and (not operator or operator in cpu_operators(result))


@dataclass(frozen=True)
class FollowedFault:
    """The fault that a search follows."""

    first: Result
    # A fallback's signature loses operators as nodes go, so one operator stands for it...
    operator: str = ""
    # ...at one of these nodes, and not at a conversion that a cut made the compiler add.
    nodes: frozenset[str] = frozenset()
    # Wrong numbers have one signature, which rounding just over the tolerance shares.
    least_error: float = 0

    def shown_by(self, result: Result) -> bool:
        if self.operator:
            in_place = not self.nodes or not self.nodes.isdisjoint(result.cpu_nodes)
            return in_place and self.operator in cpu_operators(result)
        if result.status is not self.first.status or result.signature != self.first.signature:
            return False
        return result.error is None or result.error >= self.least_error

    def at_any_node(self) -> "FollowedFault":
        return replace(self, nodes=frozenset())
