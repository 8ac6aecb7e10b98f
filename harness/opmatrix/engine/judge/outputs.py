"""Holds a toolchain's outputs against the expected ones, each on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from opmatrix.engine.judge.expectations import Criteria, Expectations, Outputs
from opmatrix.engine.judge.figures import quoted_figures
from opmatrix.engine.judge.measures import Values
from opmatrix.engine.judge.values import check_values, severity
from opmatrix.records.case import Array
from opmatrix.records.magnitudes import FP16_TINY
from opmatrix.records.observation import TensorSpec
from opmatrix.records.outputs import Difference, OutputCheck

# None stands for an output that the toolchain left out.
Given = Sequence[Array | TensorSpec | None]


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputCheck, ...]
    # By an output's position, the largest difference of each value that is no fault.
    allowed: Mapping[int, Array]

    @property
    def worst(self) -> OutputCheck | None:
        """The output that decides a mismatch. None if all are right."""
        wrong = [check for check in self.outputs if check.difference]
        # A missing output is the least news: it must not hide wrong values in another.
        return max(
            wrong,
            key=lambda c: (severity(c)[0], c.difference != "count", c.error is None, severity(c)),
            default=None,
        )

    @property
    def error(self) -> float | None:
        errors = [check.error for check in self.outputs if check.error is not None]
        return self.worst.error if self.worst else max(errors, default=None)


def compare(
    given: Given, expectations: Expectations, criteria: Criteria, second: Outputs | None = None
) -> Comparison:
    """With `second`, against those outputs in place of the expected ones, by the plain limits."""
    names, expected = expectations.output_names, second or expectations.outputs or ()
    if len(given) != len(expected):
        note = f"is one of {len(expected)} outputs, and it has {len(given)} with no names"
        return Comparison(tuple(_wrong(name, "count", note) for name in names), {})
    checks, allowed = [], {}
    for index, (name, actual, wanted) in enumerate(zip(names, given, expected, strict=True)):
        if wrong := _check_form(name, actual, wanted, criteria):
            checks.append(wrong)
        elif not isinstance(actual, np.ndarray):
            checks.append(OutputCheck(name=name, note="it was not run"))
        elif reason := expectations.undecided.get(name) or _out_of_reach(actual, wanted, criteria):
            checks.append(OutputCheck(name=name, note=reason))
        else:
            actual = actual.reshape(wanted.shape)
            values = Values(index, actual, wanted, expectations, criteria, not second)
            check, allowed[index] = check_values(values)
            if check.cause and expectations.is_residue(index):
                check = OutputCheck(name=name, note="rounding alone decides its values")
            is_quoted = expectations.is_users_data or criteria.precision == "int8"
            figures = (
                quoted_figures(actual, wanted, expectations.is_users_data) if is_quoted else {}
            )
            checks.append(msgspec.structs.replace(check, **figures))
    return Comparison(tuple(checks), allowed)


def _wrong(name: str, difference: Difference, note: str) -> OutputCheck:
    return OutputCheck(name=name, difference=difference, cause="toolchain", note=note)


def _check_form(
    name: str, actual: Array | TensorSpec | None, wanted: Array, criteria: Criteria
) -> OutputCheck | None:
    if actual is None:
        return _wrong(name, "count", "is missing: the toolchain left it out")
    spec = actual if isinstance(actual, TensorSpec) else TensorSpec(actual.shape, actual.dtype.name)
    shape = wanted.shape if spec.shape is None else spec.shape
    if not criteria.keeps_scalars and (shape, wanted.shape) == ((1,), ()):
        shape = ()
    sizes = zip(shape, wanted.shape, strict=False)
    if len(shape) != wanted.ndim or any(size not in (-1, other) for size, other in sizes):
        return _wrong(name, "shape", f"has shape {list(shape)}, expected {list(wanted.shape)}")
    if criteria.keeps_types and spec.dtype not in (None, wanted.dtype.name):
        return _wrong(name, "type", f"has type {spec.dtype}, expected {wanted.dtype.name}")
    return None


def has_no_number(output: Array) -> bool:
    return output.size > 0 and not np.isfinite(output).any()


def _out_of_reach(actual: Array, expected: Array, criteria: Criteria) -> str:
    if expected.dtype.kind != "f":
        return ""
    if has_no_number(expected) and np.array_equal(actual.ravel(), expected.ravel(), equal_nan=True):
        return "it is NaN or infinite everywhere, in the reference too"
    if criteria.precision == "fp32":
        return ""
    if criteria.precision == "int8":
        return "" if np.isfinite(expected).all() else "int8 has no NaN or infinity"
    is_tiny = expected.any() and all(
        (np.abs(each) < FP16_TINY).all() for each in (actual, expected)
    )
    return "its values are below the range of fp16" if is_tiny else ""
