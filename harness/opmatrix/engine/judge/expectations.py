"""What the judge may ask about a model's right outputs. Each answer is a fact about the model and
its inputs, and the same whichever toolchain is being judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opmatrix.graphs.origins import Origins
from opmatrix.records.case import Array, NumberFormat
from opmatrix.records.column import Precision

Outputs = tuple[Array, ...]


@dataclass(frozen=True)
class Criteria:
    precision: Precision
    # The user's own limits by output name, and under "" the one for all others.
    tolerances: Mapping[str, float] = field(default_factory=dict)
    # False where a toolchain returns every output in one type, or a scalar with shape [1].
    keeps_types: bool = True
    keeps_scalars: bool = True


class Expectations(Protocol):
    @property
    def output_names(self) -> Sequence[str]: ...

    @property
    def outputs(self) -> Outputs | None:
        """The case's own, or those of the first reference that runs it. None if none does."""

    @property
    def failure(self) -> str:
        """Why no reference runs the model. Empty if one does."""

    @property
    def has_second_opinion(self) -> bool:
        """Whether `outputs` are onnxruntime's, so that onnx.reference is left to ask."""

    @property
    def second_opinion(self) -> Outputs | None: ...

    @property
    def undecided(self) -> Mapping[str, str]:
        """By output name, why no particular values can be demanded of it."""

    @property
    def origins(self) -> Sequence[Origins]: ...

    @property
    def calibrated_sizes(self) -> Outputs | None:
        """The largest magnitude of each value over the user's calibration. None without one."""

    @property
    def is_users_data(self) -> bool: ...

    def is_residue(self, index: int) -> bool:
        """Whether the case's own output is less than its inputs' last bit, and so out of reach."""

    def rounded_runs(self, number_format: NumberFormat) -> Sequence[Outputs]:
        """The outputs of correct implementations in that format. Empty if it can't be measured."""
