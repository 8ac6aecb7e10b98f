"""The result record: one line of `results.jsonl`."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, Literal

import msgspec

from opmatrix.records.case import Provenance
from opmatrix.records.column import Column, Executor, Precision
from opmatrix.records.costs import Costs
from opmatrix.records.drift import Attribution, Digests, Move, Since
from opmatrix.records.outputs import Cause, Difference, OutputCheck
from opmatrix.records.task import TaskScore
from opmatrix.records.terms import Terms

SCHEMA = 1
# In `cpu_nodes`, between an operator of the compiler's own and the user's node that it serves.
ADDED_AT = " added at "
# The signature of every mismatch whose cause is the precision.
PRECISION_LOSS = "mismatch:compare:precision"
WRONG_VALUES = "mismatch:compare:values"
MISSING_OUTPUT = "mismatch:compare:count"
# That of a model which is already quantised, on a toolchain that takes none.
TAKES_NO_QUANTIZED = "unsupported:load:it takes no model that is already quantised"
# That of a model which takes its device down.
DEVICE_DOWN = "crash:run:the device went down"

Stage = Literal["convert", "load", "compile", "run", "compare"]
OpenDimensions = Literal["refused", "cpu"]
Depth = Literal["compiled", "emulated", "executed"]


def operators_at(cpu_nodes: Iterable[str], operators: Mapping[str, str]) -> tuple[str, ...]:
    """Of the model's operators by their nodes' labels, those behind these nodes on the CPU."""
    places = (label.rpartition(ADDED_AT)[2] for label in cpu_nodes)
    return tuple(sorted({operators[label] for label in places if label in operators}))


class Status(StrEnum):
    PASS = "pass"
    FALLBACK = "fallback"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    MISMATCH = "mismatch"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OOM = "oom"
    DISPUTED = "disputed"
    UNAVAILABLE = "unavailable"
    HARNESS_ERROR = "harness-error"

    @property
    def is_verdict(self) -> bool:
        """Whether it says anything about the toolchain."""
        return self not in (Status.UNAVAILABLE, Status.HARNESS_ERROR)

    @property
    def is_fault(self) -> bool:
        return self.is_verdict and self not in (Status.PASS, Status.DISPUTED)


class Change(StrEnum):
    """What a result means against an earlier one, or against a baseline."""

    EXPECTED = "expected"
    REGRESSED = "regressed"
    FIXED = "fixed"
    IMPROVED = "improved"
    CHANGED = "changed"
    FLAKY = "flaky"

    @property
    def is_worse(self) -> bool:
        return self in (Change.REGRESSED, Change.CHANGED)


class Result(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    id: str
    case: str
    toolchain: str
    version: str
    target: str
    precision: Precision
    executor: Executor
    status: Status
    stage: Stage | None = None
    # How far the toolchain got with nothing refused. None if it is simulated or built nothing.
    depth: Depth | None = None
    signal: str | None = None
    signature: str | None = None
    message: str = ""
    cpu_nodes: tuple[str, ...] = ()
    flaky: bool = False
    cached: bool = False
    # The vendor's options that were set.
    options: dict[str, Any] = {}
    # As `--device` names it; and what it said of its board, runtime and driver, or emulator.
    device: str | None = None
    ran_on: dict[str, str] = {}
    seconds: float = 0.0

    family: str = ""
    params: dict[str, Any] = {}
    operators: tuple[str, ...] = ()
    # The model's node count and the bytes of model and inputs: what "smallest case" goes by.
    nodes: int = 0
    size: int = 0
    # Of a model that is one node, that node in its operator's own terms.
    terms: Terms = {}
    compiler_pass: str | None = None
    frames: tuple[str, ...] = ()
    # What runs on the CPU in place of `cpu_nodes`.
    cpu_operators: tuple[str, ...] = ()
    # The model's own operators that are on the CPU, or that put something there.
    operators_on_cpu: tuple[str, ...] = ()
    # For a node of `cpu_nodes`, the toolchain's reason, where it gives one.
    cpu_reasons: dict[str, str] = {}
    # The nodes at which data is only laid out anew on the CPU, which is no fallback.
    cpu_reshapes: tuple[str, ...] = ()
    costs: Costs = Costs()
    # The cycles of the few nodes that take most, the slowest first.
    slowest_nodes: dict[str, int] = {}
    # Of several sets of inputs: how many were judged, how many were wrong, and the name of the
    # worst, which is the one that `outputs` and `error` speak of.
    input_sets: int = 1
    wrong_inputs: int = 0
    worst_input: str | None = None
    outputs: tuple[OutputCheck, ...] = ()
    task: TaskScore | None = None
    # Of a mismatch: what differs in its worst output, and whose doing that is.
    difference: Difference | None = None
    cause: Cause | None = None
    # None in a result that has no verdict, and `calibration` also where none was used.
    inputs: Provenance | None = None
    # "model": it is already quantised, and was built with its own scales.
    calibration: Provenance | Literal["model"] | None = None
    # How many of the user's sets calibrated it; whether the judged ones were held out from those,
    # and else how many of the judged ones are among them.
    calibration_sets: int = 0
    held_out: bool = False
    judged_calibration_sets: int = 0
    # With `--pixels`, whether the build takes them.
    pixels: bool | None = None
    # With `--state`, the sets of inputs were so many steps of one sequence.
    steps: int = 0
    # Of a build for several sizes, the inputs' shapes at each size that was judged.
    sizes: tuple[tuple[tuple[int, ...], ...], ...] = ()
    # The verdict is on a copy with fixed sizes, and this is what becomes of the user's own file.
    open_dimensions: OpenDimensions | None = None
    # The toolchain's extra packages that this model made it need.
    extra: str | None = None
    # It is unavailable because installing or starting its version failed.
    setup_failed: bool = False
    # The error of the worst output, where finite values were compared.
    error: float | None = None
    # No reference vouches for its outputs, so it can't show that a mismatch has gone.
    unchecked: bool = False
    # The driver's and the adapter's own findings, such as a placement by each of two tools.
    details: dict[str, Any] = {}
    log: str = ""
    # The status of each try, where the cell was run again to confirm it.
    tries: tuple[Status, ...] = ()
    # None where there is no baseline or no verdict. `listed` is the baseline's word for the cell,
    # and for an unavailable one that it doesn't list, "pass".
    change: Change | None = None
    listed: str | None = None
    # The nodes on the CPU that were not there before; by operator where no nodes were recorded.
    new_cpu_nodes: tuple[str, ...] = ()
    command: str = ""
    digests: Digests = Digests()
    # A model's file, as seen from the folder that holds the baseline's.
    file: str | None = None
    # Why a model of the user's could not be tried, which makes it `unavailable`.
    absence: Literal["gone", "bad-input"] | None = None
    # Against the baseline: the figures that moved, and what else was different then.
    moves: tuple[Move, ...] = ()
    attribution: Attribution | None = None
    since: Since | None = None

    @property
    def column(self) -> Column:
        column = Column(
            self.toolchain,
            self.version,
            self.target,
            self.precision,
            self.executor,
            device=self.device,
        )
        return column.with_options(self.options) if self.options else column

    @property
    def simulated(self) -> bool:
        return self.executor == "simulated"

    @property
    def is_refused_untried(self) -> bool:
        """Its manifest says that the toolchain takes no such model, so no node is at fault."""
        return self.signature == TAKES_NO_QUANTIZED

    @property
    def is_of_model(self) -> bool:
        """Whether its case is a model's file, which is a family of its own."""
        return self.family == self.case

    def lost_verdict(self, strict: bool = False) -> bool:
        """Whether a model had a verdict when the baseline was made; with `strict`, any cell."""
        had_one = strict and self.listed not in (None, Status.UNAVAILABLE, "flaky")
        is_silent = self.status is Status.UNAVAILABLE and not self.absence
        return is_silent and (had_one or self.change is Change.REGRESSED)

    @property
    def cpu_places(self) -> set[str]:
        """The user's nodes that are on the CPU, or made the compiler add something that is."""
        return {*self.cpu_nodes, *(label.partition(ADDED_AT)[2] for label in self.cpu_nodes)} - {""}

    @property
    def leaves_no_trace(self) -> bool:
        """Wrong numbers and hangs have one signature, whatever their cause."""
        return self.status in (Status.MISMATCH, Status.TIMEOUT, Status.OOM)

    @property
    def group(self) -> str:
        """What reports group faults by."""
        if self.leaves_no_trace:
            return f"{self.signature} in {'+'.join(self.operators)}"
        return self.signature or self.status

    def fails(self, strict: bool = False) -> bool:
        """Whether this is something to act on: a fault that no baseline lists."""
        if self.change is None:
            return self.status.is_fault and not self.flaky
        if self.change in (Change.FIXED, Change.IMPROVED):
            return strict
        return self.change.is_worse
