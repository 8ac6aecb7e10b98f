"""Tries graphs on one column, on all cores, and follows up each fault that is new."""

import statistics
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.evidence import Evidence
from opmatrix.graphs.generator.traits import node_traits
from opmatrix.history.runs import with_short_log
from opmatrix.records.case import Case, Cell, Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import HarnessError, Unavailable
from opmatrix.records.result import Result, Status
from opmatrix.searches.fuzz.known import KnownFaults
from opmatrix.searches.fuzz.memory import ColumnMemory, Fault
from opmatrix.searches.fuzz.supply import GraphToTry, Supply
from opmatrix.searches.fuzz.triage import (
    confirmed,
    confirmed_anonymously,
    fault_key,
    found_name,
    is_hunted,
    is_told_by_signature,
    reduced,
)

_KEPT_HARNESS_ERRORS = 5
# So many graphs in a row with no verdict are the machine's doing, and not the graphs'.
_MOST_WITHOUT_VERDICT = 40
# A fault that didn't repeat is followed up again, on up to this many graphs.
_ATTEMPTS = 3
# A hang would cost the whole time limit with each try, so only the confirming one gets that.
_LEAST_SECONDS, _USUAL_TIMES_TO_WAIT, _TIMED_GRAPHS = 2, 10, 15


@dataclass
class Hunt:
    evaluator: Evaluator
    column: Column
    memory: ColumnMemory
    known: KnownFaults
    supply: Supply
    # These three are called under the lock. The first gets each model that is worth keeping.
    on_model: Callable[[GraphToTry, Result], None]
    on_graph: Callable[[], None]
    is_over: Callable[[], bool]
    shard: int = 1
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _following: set[str] = field(default_factory=set)
    _without_verdict: int = 0
    _has_failed: bool = False
    _seconds: deque[float] = field(default_factory=lambda: deque(maxlen=_TIMED_GRAPHS))
    _short_limit: float | None = None

    def run(self) -> None:
        self.evaluator.in_parallel(lambda _: self._work(), range(self.evaluator.cores))

    def _work(self) -> None:
        try:
            while candidate := self._next():
                cell = self._cell("generated", candidate.sample)
                cell = replace(cell, case=replace(cell.case, time_limit=self._short_limit))
                evidence = self.evaluator.examine(cell)
                is_news = is_hunted(evidence.result) and self._follow_up(
                    cell, evidence.result, candidate.has_piece
                )
                with self._lock:
                    self._learn(candidate, evidence, is_news)
                    self.on_graph()
        except BaseException:
            self._has_failed = True  # The other cores would hunt on until the budget ends.
            raise

    def _next(self) -> GraphToTry | None:
        while not self._has_failed:
            with self._lock:
                if self.is_over():
                    break
                if candidate := self.supply(self.memory):
                    return candidate
        return None

    def _cell(self, name: str, sample: Sample) -> Cell:
        return Cell(Case.of(name, sample).with_sample(sample), self.column)

    def _learn(self, candidate: GraphToTry, evidence: Evidence, is_news: bool) -> None:
        memory, result = self.memory, evidence.result
        memory.statuses[result.status] = memory.statuses.get(result.status, 0) + 1
        self._without_verdict = 0 if result.status.is_verdict else self._without_verdict + 1
        if result.status is Status.HARNESS_ERROR:
            self._keep_harness_error(candidate)
        if self._without_verdict >= _MOST_WITHOUT_VERDICT:
            kind = Unavailable if result.status is Status.UNAVAILABLE else HarnessError
            raise kind(f"{self.column.id}: {result.message}")

        works = result.status in (Status.PASS, Status.FALLBACK)
        if works:
            self._seconds.append(result.seconds)
            memory.usual_seconds = statistics.median(self._seconds)
            limit = max(_USUAL_TIMES_TO_WAIT * memory.usual_seconds, _LEAST_SECONDS)
            self._short_limit = min(limit, self.evaluator.options.timeout)
        memory.note_traits(candidate.traits, was_wasted=not (works or is_news))
        read_rules = getattr(self.evaluator.toolchains[result.toolchain].adapter, "rules", None)
        if read_rules and evidence.observation:
            memory.note_rules(set(read_rules(evidence.observation)))

    def _keep_harness_error(self, model: GraphToTry) -> None:
        errors = self.memory.harness_errors
        if len(errors) < _KEPT_HARNESS_ERRORS:
            name = f"harness_error_{self.column.toolchain}_{self.shard}_{len(errors) + 1}"
            again = self.evaluator.examine(self._cell(name, model.sample)).result
            if again.status is Status.HARNESS_ERROR:
                errors.append(self._keep(model, again))

    def _keep(self, model: GraphToTry, result: Result) -> Result:
        """Returns the result as the hunt's memory holds it."""
        if model.has_piece:
            result = msgspec.structs.replace(result, log="")  # A compiler may quote weights.
        self.on_model(model, result)
        return with_short_log(result)

    def _follow_up(self, cell: Cell, first: Result, has_piece: bool) -> bool:
        """Whether it is a new fault."""
        if first.status is Status.MISMATCH and not is_told_by_signature(first):
            return self._follow_up_mismatch(cell, first, has_piece)
        if first.status is Status.UNSUPPORTED and not self._has_met(first):
            sample, first = reduced(self.evaluator, cell, first)
            cell = Cell(cell.case.with_sample(sample), self.column)
        if is_told_by_signature(first) and self.known.lists(first):
            return self._settle(fault_key(first), Fault("known"))
        if not self._claim(fault_key(first)):
            return False
        sample, small = reduced(self.evaluator, cell, first)
        return self._settle(fault_key(first), *self._standing(sample, small, has_piece))

    def _has_met(self, result: Result) -> bool:
        return fault_key(result) in self.memory.faults or self.known.lists(result)

    def _follow_up_mismatch(self, cell: Cell, first: Result, has_piece: bool) -> bool:
        """Only the reduced model tells which fault it is."""
        traits = node_traits(cell.case.load().proto)
        with self._lock:
            for fault in self.memory.faults.values():
                if fault.trigger and fault.trigger <= traits:
                    fault.graphs += 1
                    return False
        sample, small = reduced(self.evaluator, cell, first)
        if not self._claim(fault_key(small)):
            return False
        fault, model = self._standing(sample, small, has_piece)
        if fault.standing != "unconfirmed":
            fault.trigger = frozenset(node_traits(sample.proto))
        return self._settle(fault_key(small), fault, model)

    def _claim(self, key: str) -> bool:
        """Whether this core is to follow the fault up. If not, the graph is counted."""
        with self._lock:
            fault = self.memory.faults.setdefault(key, Fault("unconfirmed"))
            is_open = fault.standing == "unconfirmed" and fault.graphs < _ATTEMPTS
            if is_open and key not in self._following:
                self._following.add(key)
                return True
            fault.graphs += 1
            return False

    def _standing(
        self, sample: Sample, small: Result, has_piece: bool
    ) -> tuple[Fault, GraphToTry | None]:
        if self.known.lists(small):
            return Fault("known"), None
        case = self._cell(found_name(small, self.shard), sample).case
        if not (again := confirmed(self.evaluator, case, small)):
            return Fault("unconfirmed"), None
        if has_piece and (anonymous := confirmed_anonymously(self.evaluator, case, small)):
            (sample, again), has_piece = anonymous, False
        return Fault("new", result=again), GraphToTry(sample, has_piece=has_piece)

    def _settle(self, key: str, fault: Fault, model: GraphToTry | None = None) -> bool:
        with self._lock:
            self._following.discard(key)
            earlier = self.memory.faults.setdefault(key, fault)
            fault.graphs = earlier.graphs = earlier.graphs + 1
            if earlier.standing == "unconfirmed":
                self.memory.faults[key] = fault
            if not (fault.result and model):
                return False
            fault.result = self._keep(model, fault.result)
            return True
