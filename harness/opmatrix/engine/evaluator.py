"""`evaluate`: the only way to a toolchain."""

import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import msgspec

from opmatrix.catalog.options import Options
from opmatrix.catalog.toolchains import digest, find_toolchains
from opmatrix.engine import cache
from opmatrix.engine.columns import place, resolve_columns
from opmatrix.executors.choice import local_python
from opmatrix.executors.runtime import ReferenceFailure, RuntimeName
from opmatrix.records.case import Array, Case, Cell, Column, Precision, Sample
from opmatrix.records.errors import BadInput, HarnessError, Unavailable
from opmatrix.records.observation import Observation
from opmatrix.records.result import Result, Status

if TYPE_CHECKING:
    from opmatrix.engine.references import References
    from opmatrix.engine.trial import Bench

_CONFIRMING_TRIES = 2


@dataclass(frozen=True)
class Evidence:
    result: Result
    observation: Observation | None = None
    # By an output's position, the largest difference of each value that is no fault.
    allowed: Mapping[int, Array] = field(default_factory=dict)


def result_for(cell: Cell, **fields: Any) -> Result:
    case, column = cell.case, cell.column
    identity = {
        "id": cell.id,
        "case": case.name,
        "family": case.family,
        "params": msgspec.json.decode(msgspec.json.encode(dict(case.params))),
        "toolchain": column.toolchain,
        "version": column.version,
        "target": column.target,
        "precision": column.precision,
        "executor": column.executor,
    }
    return Result(**(fields | identity))


class Evaluator:
    """Whatever goes wrong is a result, except the user's own mistake, which is `BadInput`."""

    def __init__(self, options: Options, progress: Callable[[str], None] = lambda _: None) -> None:
        self.options = options
        self.toolchains = find_toolchains(options)
        self._progress = progress
        self._column_digests: dict[Column, str | None] = {}
        self._sample_digests: WeakKeyDictionary[Case, str] = WeakKeyDictionary()
        self._loaded: tuple[Case, Sample] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_bench" in vars(self):
            self._bench.close()

    def columns(self) -> list[Column]:
        return resolve_columns(self.options, self.toolchains)

    def column(self, toolchain: str, version: str, target: str, precision: Precision) -> Column:
        column = Column(toolchain, version, target, precision)
        return place(column, self.toolchains[toolchain], self.options)

    def evaluate(self, cell: Cell, fresh: bool = False) -> Result:
        """`fresh` means no cache, and a new worker."""
        if not fresh and (known := self.recall(cell)):
            return known
        result = self.examine(cell, fresh).result
        if not fresh:
            self._remember(cell, result)
        return result

    def recall(self, cell: Cell) -> Result | None:
        key = self._key(cell)
        known = cache.recall(key) if key else None
        return known and result_for(cell, **msgspec.structs.asdict(known) | {"cached": True})

    def confirm(self, cell: Cell, first: Result) -> Result:
        """Run a surprise again in a new worker, unless the cache shows that this was done. A
        cell whose status varies is flaky."""
        if first.tries or cell.column.simulated:
            return first
        tries = [first.status]
        while len(tries) <= _CONFIRMING_TRIES and len({each.is_fault for each in tries}) == 1:
            again = self.evaluate(cell, fresh=True)
            if not again.status.is_verdict:
                return again
            tries.append(again.status)
        result = msgspec.structs.replace(first, tries=tuple(tries), flaky=len(set(tries)) > 1)
        self._remember(cell, result)
        return result

    def examine(self, cell: Cell, fresh: bool = False) -> Evidence:
        """Really try the cell, and keep all that was seen."""
        column = cell.column
        try:
            if column.obstacle:
                raise Unavailable(column.obstacle)
            starting, started = self._bench.pool.seconds_starting, time.perf_counter()
            sample = self._load(cell.case)
            if fresh:
                self._bench.pool.close()
            trial = self._bench.trial(sample, self.toolchains[column.toolchain], column)
        except BadInput:
            raise
        except Unavailable as error:
            return Evidence(result_for(cell, status=Status.UNAVAILABLE, message=str(error)))
        except Exception as error:
            known = isinstance(error, HarnessError | OSError)
            raised = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(raised.filename).name}:{raised.lineno}"
            message = str(error) if known else f"{type(error).__name__}: {error} ({place})"
            log = error.log if isinstance(error, HarnessError) else traceback.format_exc()
            fields = {"message": message[:1000], "log": log[-8000:]}
            return Evidence(result_for(cell, status=Status.HARNESS_ERROR, **fields))
        # Installing and warming a toolchain are no part of a cell's time.
        starting = self._bench.pool.seconds_starting - starting
        seconds = round(time.perf_counter() - started - starting, 3)
        fields = vars(trial.verdict) | trial.facts
        del fields["allowed"]
        result = result_for(cell, seconds=seconds, **fields)
        return Evidence(result, trial.observation, trial.verdict.allowed)

    def references(self, sample: Sample) -> "References":
        return self._bench.references(sample)

    def reference(self, sample: Sample, only: RuntimeName | None = None) -> tuple[Array, ...]:
        """The outputs by the first reference that can run it, or by `only` that one."""
        if only:
            return self._bench.runtime.run(only, sample)
        references = self.references(sample)
        if references.outputs is None:
            raise ReferenceFailure(references.failure)
        return references.outputs

    def environment(self, column: Column, extra: str | None = None) -> dict[str, str]:
        """Python, the system, and what the driver's `warm_up` returned."""
        return dict(self._bench.pool.worker(self.toolchains[column.toolchain], column, extra).facts)

    def interpreter(self, column: Column) -> Path | None:
        if column.executor != "local" or column.obstacle:
            return None
        return local_python(self.toolchains[column.toolchain], column.version, self._progress)

    @cached_property
    def _bench(self) -> "Bench":
        # A run that the cache answers in full needs none of what this imports.
        from opmatrix.engine.trial import Bench

        return Bench(self.options, self._progress)

    def _load(self, case: Case) -> Sample:
        if self._loaded is None or self._loaded[0] is not case:
            self._loaded = case, case.load()
        return self._loaded[1]

    def _key(self, cell: Cell) -> str | None:
        case, column = cell.case, cell.column
        if self.options.no_cache or column.obstacle:
            return None
        try:
            if column not in self._column_digests:
                toolchain = self.toolchains[column.toolchain]
                self._column_digests[column] = cache.column_digest(toolchain, column, self.options)
            if (where := self._column_digests[column]) is None:
                return None
            if case not in self._sample_digests:
                self._sample_digests[case] = cache.sample_digest(self._load(case))
        except (Unavailable, HarnessError, OSError):
            return None  # Trying the cell meets the same trouble, and reports it.
        return digest(where, self._sample_digests[case])

    def _remember(self, cell: Cell, result: Result) -> None:
        if not (result.status.is_verdict and (key := self._key(cell))):
            return
        if result.flaky:
            cache.forget(key)  # No one try speaks for it.
        else:
            cache.remember(key, result)
