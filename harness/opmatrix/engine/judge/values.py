"""Whether the values of one output are right, and if not, whose doing that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opmatrix.engine.judge.parts import Part, find_parts, span_of
from opmatrix.graphs.origins import Origins
from opmatrix.records.case import Array, NumberFormat
from opmatrix.records.column import Precision
from opmatrix.records.magnitudes import FP16_TINY, magnitude
from opmatrix.records.outputs import Cause, OutputCheck, PartCheck

# The largest difference over a part's largest expected magnitude.
PLAIN_LIMIT: dict[Precision, float] = {"fp32": 1e-3, "fp16": 2e-2, "int8": 0.1}
# How many times the measured spread a toolchain may be off, at its worst and on average. In fp32
# the sums inside an operator round more than its inputs and outputs do.
_AT_WORST: dict[Precision, float] = {"fp32": 8, "fp16": 2, "int8": 2.5}
_ON_AVERAGE: dict[Precision, float] = {"fp32": 8, "fp16": 1.25, "int8": 2}
# A part is lost as a whole if its error has this share of its size, or so many values are off.
_LOST_SIZE = 0.3
_LOST_SHARE = 0.25
_FEW_VALUES = 8
# An error under this share of a part's size leaves it clearly intact.
_INTACT_SIZE = _LOST_SIZE / 4
_NOT_FINITE = 1e300

# This output as correct implementations in a format give it.
RoundedRuns = Callable[[NumberFormat], list[Array]]


@dataclass(frozen=True)
class Values:
    """One output: what the toolchain gave, and all that it is held against."""

    name: str
    actual: Array
    expected: Array
    origins: Origins
    rounded_runs: RoundedRuns
    # The largest magnitude of each value over the user's calibration, if there is one.
    calibrated_sizes: Callable[[], Array | None]
    precision: Precision
    tolerance: float | None


class _Allowance(NamedTuple):
    largest: float
    rms: float


def check_values(values: Values) -> tuple[OutputCheck, Array]:
    """The check, and for each value the largest difference that is no fault."""
    with np.errstate(all="ignore"):
        if values.expected.dtype.kind in "biu":
            return _check_exact(values)
        return _check_floats(values)


def _check_exact(values: Values) -> tuple[OutputCheck, Array]:
    expected = values.expected
    wrong = values.actual != expected
    count, limit = int(np.count_nonzero(wrong)), values.tolerance or 0.0
    check = OutputCheck(name=values.name, compared=True, error=0.0, limit=limit)
    if not count:
        return check, np.zeros(expected.shape)
    error = count / expected.size
    moved = [run != expected for run in values.rounded_runs(values.precision)]
    most_wrong = _AT_WORST[values.precision] * max(map(np.count_nonzero, moved), default=0)
    is_lost = error > _LOST_SHARE and count > _FEW_VALUES
    cause: Cause | None = None
    if error > limit and count > most_wrong:
        cause = "toolchain"
    elif error > limit and (is_lost or values.tolerance is not None):
        cause = "precision"
    elif error > limit:
        limit = min(most_wrong / expected.size, 1)
    check = OutputCheck(
        name=values.name,
        compared=True,
        error=_digits(error),
        limit=_digits(limit),
        worst=_place_of_largest(wrong),
        difference="values" if cause else None,
        cause=cause,
        note=f"has {count} of {expected.size} values wrong" if cause else "",
    )
    # Of an output that is right as a whole, the values that do differ are allowed to.
    may_differ = np.any([wrong & (cause is None), *moved], axis=0)
    return check, np.where(may_differ, np.inf, 0)


def _check_floats(values: Values) -> tuple[OutputCheck, Array]:
    working = np.result_type(values.expected, np.float32)
    is_half = values.expected.dtype == np.float16
    actual, expected = (
        each.astype(working, copy=False) for each in (values.actual, values.expected)
    )
    values = replace(values, actual=actual, expected=expected)
    # A half-precision output is no more exact for being computed in fp32.
    plain = max(PLAIN_LIMIT[values.precision], PLAIN_LIMIT["fp16"] * is_half)
    differences = _distance(actual, expected)
    allowed = np.zeros(expected.shape, differences.dtype)
    parts = find_parts(expected, values.origins, values.precision == "fp16")
    checks = []
    for part in parts:
        check, allowed[part.mask] = _check_part(values, part, differences[part.mask], plain)
        checks.append(check)

    if np.isinf(differences).any():
        causes = {check.cause for check in checks if check.error == _NOT_FINITE}
        is_overflow = causes == {"precision"} and not differences[~np.isfinite(expected)].any()
        return OutputCheck(
            name=values.name,
            compared=True,
            worst=_place_of_largest(differences),
            difference="values",
            cause="precision" if is_overflow else "toolchain",
            note="has NaN or infinity in other places than expected",
        ), allowed
    if not checks:
        return OutputCheck(name=values.name, compared=True, error=0.0, limit=plain), allowed
    part, worst = max(zip(parts, checks, strict=True), key=lambda pair: severity(pair[1]))
    return OutputCheck(
        name=values.name,
        compared=True,
        error=worst.error,
        limit=worst.limit,
        worst=_place_of_largest(np.where(part.mask, differences, -1)),
        parts=tuple(checks),
        difference="values" if worst.cause else None,
        cause=worst.cause,
    ), allowed


def _check_part(
    values: Values, part: Part, differences: Array, plain: float
) -> tuple[PartCheck, Array | float]:
    """A part passes within the limit. Past it, the toolchain is at fault unless rounding or an
    overflow explains the error. Then it passes if it is still of use, and is else lost to the
    precision. Also returns how far its values may be off."""
    expected = values.expected[part.mask]
    # Where all that is expected is zero, the difference stands alone.
    scale = float(np.abs(expected).max()) or 1.0
    largest = float(differences.max())
    limit = plain if values.tolerance is None else values.tolerance
    if values.precision == "fp16" and values.tolerance is None:
        limit = max(limit, FP16_TINY / scale)
    if largest > limit * scale:
        scale = max(scale, _calibrated_scale(values, part))

    def checked(limit: float, cause: Cause | None = None, rms_limit: float = 0) -> PartCheck:
        return PartCheck(
            span=None if part.mask.all() else span_of(part.mask),
            scale=_digits(scale),
            error=_digits(largest / scale),
            limit=_digits(limit),
            rms_error=_digits(_rms(differences) / scale) if rms_limit else None,
            rms_limit=_digits(rms_limit) or None,
            cause=cause,
        )

    if largest <= limit * scale:
        return checked(limit), limit * scale
    spreads = _spreads(values, part, values.precision)
    allowance = _allowance(values, differences, spreads)
    if allowance is None:
        each_value = _AT_WORST[values.precision] * np.max(spreads, axis=0, initial=0)
        cause: Cause = "precision" if _overflow_explains(values, part, plain) else "toolchain"
        return checked(limit, cause), np.maximum(limit * scale, each_value)
    if values.tolerance is not None or _is_lost_to_format(
        values, part, differences, spreads, plain
    ):
        return checked(limit, "precision"), allowance.largest
    return checked(allowance.largest / scale, None, allowance.rms / scale), allowance.largest


def _calibrated_scale(values: Values, part: Part) -> float:
    """The scores of a photo with nothing in it are merely near zero: their scale is the one that
    they have when there is something."""
    is_scores = np.broadcast_to(values.origins.saturating, part.mask.shape)[part.mask].all()
    sizes = values.calibrated_sizes() if values.precision == "int8" and is_scores else None
    return magnitude(sizes[part.mask]) if sizes is not None else 0


def _spreads(values: Values, part: Part, number_format: NumberFormat) -> list[Array]:
    """How far each rounded run is off. A value that is no longer finite excuses nothing."""
    expected = values.expected[part.mask]
    distances = (_distance(run[part.mask], expected) for run in values.rounded_runs(number_format))
    return [np.where(np.isfinite(each), each, 0) for each in distances]


def _allowance(values: Values, differences: Array, spreads: list[Array]) -> _Allowance | None:
    """The differences that rounding explains, or None if it doesn't explain these. A near
    tie moves one value far, so the average must be within the spread as well."""
    if not spreads:
        return None
    at_worst, on_average = _AT_WORST[values.precision], _ON_AVERAGE[values.precision]
    # A part that is smaller than one step may come out as zero or as one step.
    half_step = magnitude(values.expected) / 255 if values.precision == "int8" else 0
    largest = at_worst * max(half_step, *(float(each.max()) for each in spreads))
    typical = on_average * max(half_step / 2, *map(_rms, spreads))
    is_explained = differences.max() <= largest and _rms(differences) <= typical
    return _Allowance(largest, typical) if is_explained else None


def _is_lost_to_format(
    values: Values, part: Part, differences: Array, spreads: list[Array], plain: float
) -> bool:
    """Whether the part is of no use any more, and would be in any correct implementation."""
    expected = values.expected[part.mask]
    # Faint scores are held to the size that they have in the calibration.
    expected = expected * max(_calibrated_scale(values, part) / (magnitude(expected) or 1), 1)
    if (
        part.incidental
        or values.precision == "fp32"
        or not _is_ruined(differences, expected, plain)
    ):
        return False
    size = _rms(expected)
    is_few = np.count_nonzero(differences > plain * magnitude(expected)) <= _FEW_VALUES
    if is_few and min(map(_rms, spreads)) < size * _INTACT_SIZE:
        return False  # Some correct implementations keep these: they are near ties.
    # What fp32 loses too is zero by cancellation, and there was nothing to keep.
    return all(_rms(each) < size * _INTACT_SIZE for each in _spreads(values, part, "fp32"))


def _is_ruined(differences: Array, expected: Array, plain: float) -> bool:
    """Whether the error is large for the part as a whole, and not only at a few values."""
    if not (scale := magnitude(expected)):
        return False
    is_small = _rms(differences) <= _LOST_SIZE * _rms(expected)
    return not is_small or bool(np.mean(differences > plain * scale) > _LOST_SHARE)


def _overflow_explains(values: Values, part: Part, plain: float) -> bool:
    """Whether real casts to fp16 destroy the part, or all of it that the toolchain got wrong."""
    casts = values.rounded_runs("overflowing fp16") if values.precision == "fp16" else []
    # A run that ends in NaN explains no output that is finite.
    is_finite = np.isfinite(values.actual[part.mask]).all()
    alike = (run[part.mask] for run in casts if np.isfinite(run[part.mask]).all() == is_finite)
    return any(_cast_explains(values, part, cast, plain) for cast in alike)


def _cast_explains(values: Values, part: Part, cast: Array, plain: float) -> bool:
    expected = values.expected[part.mask]
    threshold = plain * (magnitude(expected) or 1.0)
    without_overflow = next(iter(values.rounded_runs("fp16")), values.expected)[part.mask]
    off = _distance(cast, expected)
    spoilt = (off > threshold) & ((cast != without_overflow) | ~np.isfinite(cast))
    if not spoilt.any():
        return False
    differences = _distance(values.actual[part.mask], expected)
    if _is_ruined(np.where(spoilt, off.clip(max=magnitude(expected)), 0), expected, plain):
        # A toolchain that has most of it right has avoided the overflow.
        return _is_ruined(differences, expected, plain)
    rest = np.where(spoilt, 0, differences)
    return rest.max() <= threshold or bool(_allowance(values, rest, _spreads(values, part, "fp16")))


def severity(check: PartCheck | OutputCheck) -> tuple[bool, bool, float]:
    """A toolchain's fault first, then a loss of precision, then the nearest to its limit."""
    nearness = (check.error or 0) / (check.limit or 1)
    return check.cause == "toolchain", check.cause is not None, nearness


def _distance(actual: Array, expected: Array) -> Array:
    """Zero where both are the same NaN or infinity, and infinite where only one is such."""
    distance = np.asarray(np.abs(actual - expected))
    if np.isfinite(distance).all():
        return distance
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))


def _rms(array: Array) -> float:
    """The root of the mean square."""
    return float(np.sqrt(np.mean(np.square(np.abs(array), dtype=np.float64))))


def _place_of_largest(array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(array), np.shape(array))))


def _digits(number: float) -> float:
    """JSON has no infinity."""
    return float(f"{min(number, _NOT_FINITE):.3g}")
