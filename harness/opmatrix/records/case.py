"""What is tried (a case), where (a column), and the two together (a cell)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]
else:
    Array = Any

Executor = Literal["local", "docker", "simulated"]
Precision = Literal["fp32", "fp16", "int8"]
# As the judge models them. "fp16" never overflows, since an infinity would excuse anything.
NumberFormat = Precision | Literal["overflowing fp16"]
# Whether data is the user's or the case's own, or was made up by opmatrix.
Provenance = Literal["given", "generated"]


def slug(name: str) -> str:
    """`name` in the characters that `pytest -k`, a shell and a file name all take as they are."""
    return re.sub(r"[^\w.+-]|^-", "_", name)


@dataclass(frozen=True)
class Sample:
    """A serialized ONNX model with fixed shapes, and its inputs in the graph's order."""

    model: bytes
    inputs: Mapping[str, Array]
    # Given outputs take the place of the references.
    expected: tuple[Array, ...] | None = None
    # External data too large to hold in `model`, by the location that the model names.
    weights: Mapping[str, Path] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    # What the strict checker has against it. It is then tried only if a reference runs it.
    doubt: str = ""
    # Its open dimensions were given sizes, which it may not take.
    resized: bool = False
    inputs_from: Provenance = "generated"


@dataclass(frozen=True, eq=False)
class Case:
    """A named way to make a sample. Listing cases is cheap: only `load` builds a model."""

    name: str
    load: Callable[[], Sample]
    family: str
    params: Mapping[str, Any] = field(default_factory=dict)
    # Past a version's declared opset a case forms no cell. None, as for a file, is always tried.
    opset: int | None = None
    suites: frozenset[str] = frozenset()
    # "toolchain@version/target" of a public report that a default run repeats.
    seen_on: frozenset[str] = frozenset()
    about: str = ""
    report: str = ""
    # The user's file that holds it; None for a built-in case.
    path: Path | None = None

    @classmethod
    def of(cls, name: str, sample: Sample, path: Path | None = None) -> "Case":
        return cls(name, lambda: sample, family=name, path=path)


class Column(msgspec.Struct, frozen=True):
    """One toolchain version for one target and precision, and how it runs here."""

    toolchain: str
    version: str
    target: str
    precision: Precision
    executor: Executor = "local"
    # Why it can't run, with the remedy. Its cells are then `unavailable`.
    obstacle: str = ""

    @property
    def id(self) -> str:
        return f"{self.toolchain}-{self.version}-{self.target}-{self.precision}"

    @property
    def simulated(self) -> bool:
        return self.executor == "simulated"


@dataclass(frozen=True)
class Cell:
    case: Case
    column: Column

    @property
    def id(self) -> str:
        return f"{slug(self.case.name)}-{self.column.id}"
