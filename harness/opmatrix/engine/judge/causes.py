"""Whose doing an error past its limit is: the number format's, if rounded runs explain it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opmatrix.engine.judge.measures import AT_WORST, ON_AVERAGE, Values, distance, rms, spread
from opmatrix.records.case import Array
from opmatrix.records.magnitudes import magnitude
from opmatrix.records.outputs import Cause, LossEvidence

# A part is ruined if its error has this share of its size, or so many of its values are off.
_RUINED_SIZE = 0.3
_RUINED_SHARE = 0.25


@dataclass(frozen=True)
class Explanation:
    # The error over the most that rounding explains. None if there are no rounded runs.
    excess: float | None
    # What shows that the format is the cause. None if the toolchain is.
    evidence: LossEvidence | None
    # For each value, the largest difference that rounding explains; and the same on average.
    allowed: Array | float
    allowed_rms: float = 0

    @property
    def cause(self) -> Cause:
        return "precision" if self.evidence else "toolchain"


def explain_integers(values: Values, count: int, most_allowed: float) -> Explanation:
    most, moved = 0, []
    for run in values.explaining_runs(values.precision):
        moved.append(run != values.expected)
        most = max(most, int(np.count_nonzero(moved[-1])))
        if count <= AT_WORST[values.precision] * most:
            break
    excess = _ratio(count, AT_WORST[values.precision] * most) if moved else None
    evidence: LossEvidence | None = None
    if excess is not None and excess <= 1:
        evidence = "rounded" if np.count_nonzero(moved[0]) > most_allowed else "plausible"
    return Explanation(excess, evidence, np.where(np.any(moved, axis=0), np.inf, 0))


def explain_floats(
    values: Values, mask: Array, differences: Array, threshold: float, plain: float
) -> Explanation:
    """`threshold` is the difference past which a rounded run has lost the values too."""
    expected = values.expected[mask]
    spreads = (spread(run[mask], expected) for run in values.explaining_runs(values.precision))
    excess, allowed_rms, seen = _excess(values, differences, spreads)
    farthest = AT_WORST[values.precision] * np.max(seen, axis=0, initial=0)
    evidence: LossEvidence | None = None
    if excess is not None and excess <= 1:
        evidence = "rounded" if seen[0].max() > threshold else "plausible"
        if distance(_as_stored(values)[mask], expected).max() > threshold:
            evidence = "stored"
    elif _overflow_explains(values, mask, plain):
        excess, evidence = 1, "overflow"
    return Explanation(excess, evidence, farthest, allowed_rms)


def _excess(
    values: Values, differences: Array, spreads: Iterable[Array]
) -> tuple[float | None, float, list[Array]]:
    """A near tie moves one value far, so the average must be within the spread as well. Also
    returns that average, and the spreads that it took."""
    # A part that is smaller than one step may come out as zero or as one step.
    largest = magnitude(values.expected) / 255 if values.precision == "int8" else 0
    typical, excess, seen = largest / 2, None, []
    at_worst, on_average = AT_WORST[values.precision], ON_AVERAGE[values.precision]
    for each in spreads:
        seen.append(each)
        largest, typical = max(largest, float(each.max())), max(typical, rms(each))
        excess = max(
            _ratio(float(differences.max()), at_worst * largest),
            _ratio(rms(differences), on_average * typical),
        )
        if excess <= 1:
            break
    return excess, on_average * typical, seen


def _ratio(error: float, allowed: float) -> float:
    return error / allowed if allowed else np.inf if error else 0


def _as_stored(values: Values) -> Array:
    """The right output itself in the format, on the finest grid that holds it."""
    expected = values.expected
    if values.precision != "int8":
        return expected.astype(np.float16) if values.precision == "fp16" else expected
    step = (expected.max(initial=0) - expected.min(initial=0)) / 255 or 1
    return np.asarray(np.round(expected / step) * step)


def _overflow_explains(values: Values, mask: Array, plain: float) -> bool:
    """Whether real casts to fp16 destroy the part, or all of it that the toolchain got wrong."""
    runs = values.explaining_runs("overflowing fp16") if values.precision == "fp16" else ()
    casts, is_finite = [run[mask] for run in runs], np.isfinite(values.actual[mask])
    if casts and not is_finite.all():
        # What an infinity turns into differs by chip, but not which values it reaches.
        is_reached = casts[0] != casts[-1]
        if is_reached[~is_finite].all() and _is_rest_rounding(values, mask, is_reached, plain):
            return True
    # A run that ends in NaN explains no output that is finite.
    alike = (cast for cast in casts if np.isfinite(cast).all() == is_finite.all())
    return any(_cast_explains(values, mask, cast, plain) for cast in alike)


def _cast_explains(values: Values, mask: Array, cast: Array, plain: float) -> bool:
    expected = values.expected[mask]
    threshold = plain * (magnitude(expected) or 1.0)
    without_overflow = next(values.explaining_runs("fp16"), values.expected)[mask]
    off = distance(cast, expected)
    spoilt = (off > threshold) & ((cast != without_overflow) | ~np.isfinite(cast))
    if not spoilt.any():
        return False
    differences = distance(values.actual[mask], expected)
    if _is_ruined(np.where(spoilt, off.clip(max=magnitude(expected)), 0), expected, plain):
        # A toolchain that has most of it right has avoided the overflow.
        return _is_ruined(differences, expected, plain)
    return _is_rest_rounding(values, mask, spoilt, plain)


def _is_rest_rounding(values: Values, mask: Array, spoilt: Array, plain: float) -> bool:
    expected = values.expected[mask]
    rest = np.where(spoilt, 0, distance(values.actual[mask], expected))
    if rest.max() <= plain * (magnitude(expected) or 1.0):
        return True
    spreads = (spread(run[mask], expected) for run in values.explaining_runs("fp16"))
    return (_excess(values, rest, spreads)[0] or np.inf) <= 1


def _is_ruined(differences: Array, expected: Array, plain: float) -> bool:
    """Whether the error is large for the part as a whole, and not only at a few values."""
    if not (scale := magnitude(expected)):
        return False
    is_small = rms(differences) <= _RUINED_SIZE * rms(expected)
    return not is_small or bool(np.mean(differences > plain * scale) > _RUINED_SHARE)
