"""A whole hunt: each column's share of the budget, then what was found on every version."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec

from opmatrix.catalog.settings.flags import ModelSettings
from opmatrix.catalog.settings.model_settings import file_case
from opmatrix.catalog.settings.project import option_flags, repeat_flags
from opmatrix.catalog.toolchains.finding import digest, version_order
from opmatrix.engine.columns import is_installed
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.choice import prepare
from opmatrix.executors.installs.environments import Progress
from opmatrix.executors.runtime import ReferenceFailure
from opmatrix.graphs.generator.drawing import Generator
from opmatrix.graphs.generator.pieces import PieceSource
from opmatrix.history.runs import Journal, files_of_run, run_folder, with_short_log, write_run
from opmatrix.records.case import Case, Cell
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput, Unavailable
from opmatrix.records.result import Result
from opmatrix.records.run import Run, RunInfo, start_time
from opmatrix.searches.fuzz.folder import (
    is_private,
    model_path,
    read_memory,
    write_memory,
    write_model,
)
from opmatrix.searches.fuzz.hunt import Hunt
from opmatrix.searches.fuzz.known import KnownFaults
from opmatrix.searches.fuzz.memory import ColumnMemory
from opmatrix.searches.fuzz.supply import GraphToTry, generated
from opmatrix.searches.fuzz.triage import run_on_onnxruntime

# A generated graph is so small that one which takes longer hangs.
SECONDS_FOR_A_GRAPH = 15.0
_SECONDS_BETWEEN_SAVES = 5


@dataclass(frozen=True)
class HuntOutcome:
    run: Run
    seed: int
    columns: dict[Column, ColumnMemory]
    interrupted: bool

    @property
    def finds(self) -> list[Result]:
        return [result for memory in self.columns.values() for result in memory.finds]


def hunted_columns(evaluator: Evaluator) -> list[Column]:
    """For each chip, precision and device, the newest version that really runs."""
    columns = evaluator.columns()
    real = [column for column in columns if not (column.simulated or column.obstacle)]
    named = {name.partition("@")[0] for name in evaluator.options.toolchains}
    for column in columns[::-1]:
        is_needed = column.toolchain in named or not real
        if is_needed and all(each.toolchain != column.toolchain for each in real):
            why = column.obstacle or "it is only simulated here, and a simulation has no new fault"
            raise Unavailable(f"{column.id}: {why}")
    oldest_first = sorted(real, key=lambda each: (each.toolchain, version_order(each.version)))
    return list({(c.toolchain, c.target, c.precision, c.device): c for c in oldest_first}.values())


@dataclass
class Campaign:
    """The caller holds the folder."""

    evaluator: Evaluator
    folder: Path
    models: Sequence[Case]
    budget: float
    # None for the one that the folder's hunt had.
    seed: int | None
    shard: tuple[int, int]
    baselines: Sequence[Path]
    progress: Progress
    # It also gets the seconds that are left.
    on_graph: Callable[[Column, ColumnMemory, float], None]

    def __post_init__(self) -> None:
        self._memory = read_memory(self.folder)
        self._memory.seed = self._memory.seed if self.seed is None else self.seed
        self._hunted = {
            column: self._memory.columns.setdefault(column.id, ColumnMemory())
            for column in hunted_columns(self.evaluator)
        }
        self._results: dict[str, Result] = {}
        self._info = RunInfo(
            opmatrix=version("opmatrix"),
            started=start_time(),
            plan=digest("fuzz", *(column.id for column in self._hunted))[:16],
            shards=self.shard[:1],
            shard_count=self.shard[1],
        )
        self._saved = time.monotonic()

    def run(self) -> HuntOutcome:
        sources = list(self._piece_sources())
        folder = run_folder(self.folder, self.evaluator.options.force)
        folder.check(*files_of_run(folder.folder))
        write_memory(self.folder, self._memory)
        self._journal = Journal(folder, self._info)
        for result in self._kept_results():
            self._record(result)
        interrupted = False
        try:
            for column in self._hunted:
                self._hunt(column, sources)
            self._try_every_version()
        except KeyboardInterrupt:
            interrupted = True
        finally:
            write_memory(self.folder, self._memory)
        results = tuple(self._results.values())
        info = msgspec.structs.replace(self._info, planned=len(results), finished=not interrupted)
        write_run(run := Run(info, results), self.folder)
        return HuntOutcome(run, self._memory.seed, self._hunted, interrupted)

    def _piece_sources(self) -> Iterator[PieceSource]:
        for case in self.models:
            sample = case.load()
            try:
                self.evaluator.reference(sample, "onnxruntime")
            except ReferenceFailure as failure:
                problem = f"onnxruntime can't run it, so its pieces have no values ({failure})"
                raise BadInput(f"{case.path or case.name}: {problem}") from None
            source = PieceSource(sample, partial(run_on_onnxruntime, self.evaluator))
            if source.is_empty:
                raise BadInput(f"{case.path or case.name} has no standard operator to vary")
            yield source

    def _kept_results(self) -> list[Result]:
        """Those of earlier calls too, but for the ones whose models the user has deleted."""
        memories = self._memory.columns.values()
        results = [each for kept in memories for each in (*kept.finds, *kept.harness_errors)]
        return [each for each in results if model_path(self.folder, each).is_file()]

    def _hunt(self, column: Column, sources: Sequence[PieceSource]) -> None:
        evaluator, memory = self.evaluator, self._hunted[column]
        toolchain = evaluator.toolchains[column.toolchain]
        prepare(toolchain, column.version, column.executor, self.progress)
        generator = Generator(toolchain.versions[column.version].opset, sources)
        stream = "{} {}/{}".format(self._memory.seed, *self.shard)
        began, earlier = time.monotonic(), memory.seconds
        deadline = began + self.budget / len(self._hunted)

        def on_graph() -> None:
            now = time.monotonic()
            memory.seconds = earlier + now - began
            self.on_graph(column, memory, max(deadline - now, 0))
            if now - self._saved > _SECONDS_BETWEEN_SAVES:
                write_memory(self.folder, self._memory)
                self._saved = now

        Hunt(
            evaluator,
            column,
            memory,
            KnownFaults(self.baselines, column),
            generated(generator, partial(run_on_onnxruntime, evaluator), stream),
            self._keep_model,
            on_graph,
            lambda: time.monotonic() >= deadline,
            self.shard[0],
        ).run()

    def _keep_model(self, graph: GraphToTry, result: Result) -> None:
        write_model(self.folder, graph, result, self.evaluator.options.force)
        write_memory(self.folder, self._memory)
        self._record(result)

    def _try_every_version(self) -> None:
        """Those that were named, and any other that is installed."""
        evaluator, named = self.evaluator, set(self.evaluator.columns())
        found = [each for each in self._kept_results() if each.status.is_verdict]
        for hunted in self._hunted:
            toolchain = evaluator.toolchains[hunted.toolchain]
            paths = [model_path(self.folder, r) for r in found if r.column.id == hunted.id]
            cases = [file_case(path, ModelSettings()) for path in paths]
            for name in toolchain.versions:
                if name == hunted.version or not toolchain.has_target(name, hunted.target):
                    continue
                column = evaluator.placed(hunted.at_version(name))
                is_here = column in named or is_installed(toolchain, name, evaluator.options)
                if cases and is_here and not (column.simulated or column.obstacle):
                    self.progress(f"Trying what was found on {column.id}")
                    cells = [Cell(case, column) for case in cases]
                    results = evaluator.in_parallel(evaluator.evaluate, cells)
                    for path, result in zip(paths, results, strict=True):
                        self._record(result, path)

    def _record(self, result: Result, path: Path | None = None) -> None:
        options = self.evaluator.options
        words = ["opmatrix", "run", str(path or model_path(self.folder, result))]
        words += ["-k", result.id, *option_flags(result.column, options), *repeat_flags(options)]
        result = msgspec.structs.replace(result, command=shlex.join([*words, "--no-cache"]))
        if is_private(self.folder, result):
            result = msgspec.structs.replace(result, log="")
        self._journal.add(result)
        self._results[result.id] = with_short_log(result)
