"""The only way to a toolchain: `evaluate` gives a cell's result, and `examine` all that was seen.

A lane is one core's warm worker. A trial is one try of one cell, and the bench is what all trials
share.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeVar

import msgspec

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from opmatrix.engine import cache
from opmatrix.engine.columns import for_case, place, resolve_columns
from opmatrix.engine.digests import Digester
from opmatrix.engine.evidence import Evidence, without_verdict
from opmatrix.executors.capacity import worker_count
from opmatrix.executors.choice import local_python
from opmatrix.executors.runtime import RuntimeName
from opmatrix.records.case import Array, Case, Cell, Sample
from opmatrix.records.column import Column, Precision
from opmatrix.records.errors import BadInput, HarnessError, OptionsRefused, Unavailable
from opmatrix.records.result import DEVICE_DOWN, Result

if TYPE_CHECKING:
    from opmatrix.engine.lane import Lane
    from opmatrix.engine.references import References
    from opmatrix.engine.trial import Bench

_CONFIRMING_TRIES = 2
T = TypeVar("T")
R = TypeVar("R")


class Evaluator:
    """Whatever goes wrong is a result, except the user's own mistake, which is `BadInput`."""

    def __init__(self, options: Options, progress: Callable[[str], None] = lambda _: None) -> None:
        self.options = options
        self.toolchains = find_toolchains(options)
        self.progress = progress
        self._keys = cache.Keys(self.toolchains, options, self._load)
        self._digester = Digester(self.toolchains, self._load)
        self._loaded: tuple[Case, Sample] | None = None
        self._taken_options: set[tuple[str, str]] = set()
        self._lanes: list[Lane] = []
        self._idle: list[Lane] = []
        self._lock = threading.RLock()
        self._is_cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_bench" in vars(self):
            self._bench.runtime.close()
        for lane in self._lanes:
            lane.close()

    def columns(self, case: Case | None = None) -> list[Column]:
        """Those that were asked for; with a case, with the options of its MODEL.toml too."""
        columns = resolve_columns(self.options, self.toolchains)
        own = (for_case(c, self.toolchains[c.toolchain], case) if case else c for c in columns)
        return list(dict.fromkeys(own))

    def column(self, toolchain: str, version: str, target: str, precision: Precision) -> Column:
        return self.placed(Column(toolchain, version, target, precision))

    def placed(self, column: Column) -> Column:
        """With the executor that serves it here."""
        return place(column, self.toolchains[column.toolchain], self.options)

    @cached_property
    def cores(self) -> int:
        return worker_count()

    def in_parallel(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For work that evaluates cells. Ctrl-C or an error ends all of it at once."""
        items = list(items)
        if min(len(items), self.cores) < 2:
            return list(map(work, items))
        with ThreadPoolExecutor(self.cores) as threads:
            try:
                return list(threads.map(work, items))
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self._cancel(threads)
                raise

    def _cancel(self, threads: ThreadPoolExecutor) -> None:
        self._is_cancelled = True
        for lane in self._lanes:
            lane.cancel()
        self._bench.runtime.cancel()
        threads.shutdown()
        self.close()
        self._is_cancelled, self._lanes, self._idle = False, [], []
        del self._bench

    def evaluate(self, cell: Cell, fresh: bool = False) -> Result:
        """`fresh` means no cache, and a new worker."""
        if not fresh and (known := self.recall(cell)):
            return known
        result = self.examine(cell, fresh).result
        if not fresh:
            self._remember(cell, result)
        return result

    def recall(self, cell: Cell) -> Result | None:
        keeps_files = self.options.artifacts or self.options.outputs
        if keeps_files and not (cell.case.is_candidate or cell.column.simulated):
            return None  # Only a new try gives them.
        key = self._keys.of_result(cell)
        if not (known := cache.recall(key) if key else None):
            return None
        known = msgspec.structs.replace(known, **cell.identity, cached=True)
        return self._digester.stamp(cell, known)

    def confirm(
        self, cell: Cell, first: Result, is_past_a_gate: Callable[[Result], bool]
    ) -> Result:
        """Run a surprise again in a new worker, unless the cache shows that this was done. A
        cell is flaky if its status varies, or if only some of its tries are past a gate."""
        if first.tries or cell.column.simulated or first.signature == DEVICE_DOWN:
            return first
        tries, kinds = [first.status], {(first.status.is_fault, is_past_a_gate(first))}
        # Once one try is bad and another is not, more tries can tell nothing new.
        while len(tries) <= _CONFIRMING_TRIES and len(kinds) == 1:
            again = self.evaluate(cell, fresh=True)
            if not again.status.is_verdict:
                return again
            tries.append(again.status)
            kinds.add((again.status.is_fault, is_past_a_gate(again)))
        is_flaky = len(set(tries)) > 1 or len(kinds) > 1
        result = msgspec.structs.replace(first, tries=tuple(tries), flaky=is_flaky)
        self._remember(cell, result)
        return result

    def examine(
        self, cell: Cell, fresh: bool = False, task: Literal["judge", "inspect"] = "judge"
    ) -> Evidence:
        """Really try the cell, and keep all that was seen."""
        try:
            return self._try(cell, fresh, task == "inspect")
        except Exception as error:
            is_others = isinstance(error, OptionsRefused) and self._another_takes_the_options(cell)
            if isinstance(error, BadInput) and not is_others:
                raise
            return Evidence(without_verdict(cell, Unavailable(str(error)) if is_others else error))

    def _try(self, cell: Cell, fresh: bool = False, inspects: bool = False) -> Evidence:
        column = cell.column
        if column.obstacle:
            raise Unavailable(column.obstacle)
        from opmatrix.engine.trial import Trial

        with self._lane_for(column) as lane:
            # Installing and warming a toolchain are no part of a cell's time.
            began = time.monotonic() - lane.pool.seconds_starting
            toolchain, sample = self.toolchains[column.toolchain], self._load(cell.case)
            if fresh:
                lane.close_workers()
            key = None if fresh else self._keys.of_artifact(cell)
            trial = Trial(self._bench, toolchain, cell, sample)
            evidence = trial.predict() if column.simulated else trial.run(lane, key, inspects)
            seconds = round(time.monotonic() - lane.pool.seconds_starting - began, 3)
        result = msgspec.structs.replace(evidence.result, seconds=seconds)
        evidence = replace(evidence, result=self._digester.stamp(cell, result))
        trial.keep_artifact(evidence)
        return evidence

    def _another_takes_the_options(self, cell: Cell) -> bool:
        """Vendors add and drop values of an option from one release or chip to the next."""
        own = cell.column
        if (key := (own.toolchain, own.options_json)) in self._taken_options:
            return True
        for other in reversed(self.columns(cell.case)):
            if (other.toolchain, other.options_json) == key and other != own:
                with suppress(OptionsRefused, Unavailable, HarnessError, OSError):
                    if self._try(Cell(cell.case, other)).result.status.is_verdict:
                        self._taken_options.add(key)
                        return True
        return False

    def references(self, sample: Sample) -> "References":
        return self._bench.references(sample)

    def reference(self, sample: Sample, only: RuntimeName | None = None) -> tuple[Array, ...]:
        """The outputs by the first reference that can run it, or by `only` that one."""
        if only:
            return self._bench.runtime.run(only, sample)
        return self.references(sample).required_outputs()

    def with_state(self, sample: Sample) -> Sample:
        """If its sets of inputs are steps, each has the state that the reference reaches there."""
        if not sample.state:
            return sample
        from opmatrix.engine.forms.steps import with_references_state
        from opmatrix.engine.references import References

        runtime = self._bench.runtime
        return with_references_state(
            sample, lambda step: References(runtime, step).required_outputs()
        )

    def environment(self, column: Column, extra: str | None = None) -> dict[str, str]:
        """Python, the system, and what the driver's `warm_up` returned."""
        with self._lane_for(column) as lane:
            return dict(lane.pool.worker(self.toolchains[column.toolchain], column, extra).facts)

    def interpreter(self, column: Column) -> Path | None:
        if column.executor != "local" or column.obstacle:
            return None
        return local_python(self.toolchains[column.toolchain], column.version, self.progress)

    @cached_property
    def _bench(self) -> "Bench":
        # A run that the cache answers in full needs none of what this imports.
        from opmatrix.engine.trial import Bench

        return Bench(self.options, self.progress)

    @contextmanager
    def _lane_for(self, column: Column) -> Iterator["Lane"]:
        """An idle one, and if possible one that has this version warm."""
        from opmatrix.engine.lane import Lane

        with self._lock:
            if self._is_cancelled:
                raise KeyboardInterrupt
            self._bench  # noqa: B018  Made once, under the lock.
            if not self._idle:
                self._lanes.append(Lane(self.progress))
                self._idle.append(self._lanes[-1])
            lane = max(self._idle, key=lambda each: each.pool.holds(column))
            self._idle.remove(lane)
        try:
            yield lane
        finally:
            self._idle.append(lane)

    def _load(self, case: Case) -> Sample:
        with self._lock:
            if self._loaded is None or self._loaded[0] is not case:
                self._loaded = case, self.with_state(case.load())
            return self._loaded[1]

    def _remember(self, cell: Cell, result: Result) -> None:
        if not (result.status.is_verdict and (key := self._keys.of_result(cell))):
            return
        if result.flaky:
            cache.forget(key)  # No one try speaks for it.
        else:
            cache.remember(key, result)
