"""The figures that people quote for an output. They inform, and decide nothing."""

import math

import numpy as np

from opmatrix.records.case import Array

# Past this the error is only fp32's own, and JSON has no infinity for none at all.
_BEST_SNR_DB = 150.0


def quoted_figures(actual: Array, expected: Array, is_users_data: bool) -> dict[str, float]:
    """Those of `cosine`, `snr_db` and `top1` that mean something for this output."""
    if expected.dtype.kind != "f" or not (
        np.isfinite(actual).all() and np.isfinite(expected).all()
    ):
        return {}
    got, wanted = (array.astype(np.float64).ravel() for array in (actual, expected))
    signal, noise = float(wanted @ wanted), float(np.square(got - wanted).sum())
    if not 0 < signal < math.inf or noise == math.inf:
        return {}
    length = math.sqrt(float(got @ got)) * math.sqrt(signal)
    figures = {
        "cosine": round(float(got @ wanted) / length, 6) if length else 0.0,
        "snr_db": round(min(10 * math.log10(signal / noise), _BEST_SNR_DB), 1)
        if noise
        else _BEST_SNR_DB,
    }
    if is_users_data and (axis := _class_axis(expected)) is not None:
        figures["top1"] = round(float(np.mean(actual.argmax(axis) == expected.argmax(axis))), 4)
    return figures


def _class_axis(scores: Array) -> int | None:
    """Of probabilities that add up to one. Any other row may as well be a box or an embedding."""
    for axis in (scores.ndim - 1, 1)[: max(scores.ndim - 1, scores.ndim == 1)]:
        is_share = scores.min() >= 0 and np.allclose(scores.sum(axis, np.float64), 1, atol=0.01)
        if scores.shape[axis] > 1 and is_share:
            return axis
    return None
