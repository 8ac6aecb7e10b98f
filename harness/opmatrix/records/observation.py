"""What an executor saw, and what a toolchain's adapter makes of it."""

from typing import Any, Literal

import msgspec

from opmatrix.records.case import Array
from opmatrix.records.result import Depth, Stage

Ending = Literal[
    "finished", "raised", "refused", "exited", "signal", "timeout", "oom", "device-down"
]


class Limits(msgspec.Struct, frozen=True):
    """The seconds and the bytes that one cell may take."""

    timeout: float
    memory: int

    @property
    def patience(self) -> float:
        """How long a cell may take by the clock on a machine too busy to run it."""
        return 20 * self.timeout + 30


class TensorSpec(msgspec.Struct, frozen=True):
    """An output as a compiler declares it. None, or a size of -1, is left open."""

    shape: tuple[int, ...] | None
    dtype: str | None


class Observation(msgspec.Struct, frozen=True, kw_only=True):
    """One try of one cell, as facts with no verdict."""

    # raised: the vendor's code raised. refused: the driver saw it fail, as by a return value.
    # exited: it ended the process itself.
    ending: Ending
    stage: Stage | None = None
    # The exception's class, and its text or the driver's words.
    exception: str = ""
    message: str = ""
    # The function that raised it, which tells one bare KeyError from another.
    raised_in: str = ""
    signal: str | None = None
    frames: tuple[str, ...] = ()
    # Standard output and error, interleaved. The middle of a very long log is dropped.
    log: str = ""
    # What the driver passed to `job.note`.
    notes: dict[str, Any] = {}
    depth: Depth | None = None
    # In the model's order. None stands for an output that the toolchain left out.
    outputs: tuple[Array | None, ...] | None = None
    declared: tuple[TensorSpec, ...] | None = None
    # The manifest's extra that the environment had, because the driver asked for it.
    extra: str | None = None
    artifact_bytes: int | None = None
    # What the device said of itself, and the median time of one run there.
    ran_on: dict[str, str] = {}
    milliseconds: float | None = None


class CpuNode(msgspec.Struct, frozen=True):
    """A node of the user's that left the accelerator, and the operator that runs in its place."""

    node: str
    operator: str
    # The compiler added this operator at the node, which may itself be on the accelerator.
    added: bool = False
    reason: str = ""


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """What `adapter.read` found in an observation."""

    # The cause of a refusal in one line, also of one that was only logged. Empty for none.
    refusal: str = ""
    # Whether the refusal says that an operator, attribute, type or size isn't supported.
    unsupported: bool = False
    # Of a process that a signal ended: its failed assertion or unhandled exception, in one line.
    # With `unsupported`, the abort is how this toolchain refuses, and no crash.
    abort_cause: str = ""
    # Where the refusal was made, if that is not the last stage that the driver entered.
    stage: Stage | None = None
    cpu_nodes: tuple[CpuNode, ...] = ()
    compiler_pass: str | None = None
    # Kept in the result as it is; must be JSON.
    details: dict[str, Any] = {}
    # Of `cycles`, `memory_bytes` and `milliseconds`, those that the compiler estimates.
    estimates: dict[str, float] = {}
    # The compiler's estimate by the user's node.
    node_cycles: dict[str, int] = {}
    # The user's nodes at which data is only laid out anew on the CPU, which is no fallback.
    cpu_reshapes: tuple[str, ...] = ()
