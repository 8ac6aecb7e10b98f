"""Brings values within ±1 before they are raised to a power, which fp16 could not hold."""

from collections.abc import Sequence

from opmatrix.graphs.rewrites.contract import Patch, Value
from opmatrix.records.magnitudes import FP16_TINY

BY_THE_LARGEST = "on values divided by their largest"


def within_one(
    g: Patch, x: Value, axes: Sequence[int], least: float = FP16_TINY
) -> tuple[Value, Value]:
    """The values, and what they were divided by, which keeps these axes and is at least `least`."""
    largest = g.Clip(g.ReduceMax(g.Abs(x), axes=list(axes)), min=max(least, FP16_TINY))
    return g.Div(x, largest), largest
