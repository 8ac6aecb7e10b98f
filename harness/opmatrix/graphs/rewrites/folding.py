"""Ways to take the maximum or the sum along one axis with only the plainest layers."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Shape, Value
from opmatrix.graphs.rewrites.reductions import around

Method = Literal["pools", "halves", "a Conv"]

_LONGEST_WINDOW = 7


def frames(shape: Shape, first: int, last: int) -> Iterator[tuple[Shape, int]]:
    """Shapes of rank 4 in which these axes are one, each with that axis."""
    before, size, after = around(shape, first, last)
    found = [(shape, first)] if len(shape) == 4 and first == last and first else []
    if len(shape) == 3 and first == last and first:
        found.append(((shape[0], shape[1], 1, shape[2]), first + (first == 2)))
    if len(shape) == 2 and first == last == 1:
        found.append(((*shape, 1, 1), 1))
    found.append(((1, before, 1, size), 3) if after == 1 else ((1, before, size, after), 2))
    found.append(((before, size, 1, after), 1))
    yield from dict.fromkeys(found)


def methods(operator: str, axis: int) -> list[Method]:
    """For an elementwise operator such as Max or Add, along this axis of a frame."""
    pools: list[Method] = ["pools"] if axis > 1 and operator in ("Max", "Add") else []
    convolution: list[Method] = ["a Conv"] if operator == "Add" else []
    return [*pools, *convolution, "halves"]


def fold(g: Patch, x: Value, axis: int, operator: str, method: Method, factor: float = 1) -> Value:
    """The result keeps the axis. A sum is multiplied by `factor`."""
    if method == "halves":
        return _by_halves(g, x, axis, operator, factor)
    if method == "a Conv":
        return _by_convolution(g, x, axis, factor)
    while (size := x.shape[axis]) > 1:
        sides = range(_LONGEST_WINDOW, 1, -1)
        window = size if size <= _LONGEST_WINDOW else min(sides, key=lambda side: -size % side)
        pads = [0, 0, *_along(axis, -size % window, 0)]
        kernel = _along(axis, window, 1)
        if operator == "Max":
            x = g.MaxPool(x, kernel_shape=kernel, strides=kernel, pads=pads)
        else:
            x = g.AveragePool(g.padded(x, pads), kernel_shape=kernel, strides=kernel)
            factor *= window
    return g.scaled(x, factor)


def _along(axis: int, value: int, otherwise: int) -> list[int]:
    return [value if axis == each else otherwise for each in (2, 3)]


def _by_halves(g: Patch, x: Value, axis: int, operator: str, factor: float) -> Value:
    odd = []
    while (size := x.shape[axis]) > 1:
        # One element may be in both halves of a maximum, but not of a sum.
        half = (size + (operator in ("Max", "Min"))) // 2
        if 2 * half < size:
            odd.append(g.scaled(g.sliced(x, axis, half, half + 1), factor))
        x = g[operator](g.sliced(x, axis, 0, half), g.sliced(x, axis, size - half, size))
        if factor < 1:  # The sum may overflow where the mean doesn't.
            x, factor = g.scaled(x, 0.5), 2 * factor
    return g.folded(operator, [g.scaled(x, factor), *odd])


def _by_convolution(g: Patch, x: Value, axis: int, factor: float) -> Value:
    channels = x.shape[1]
    if axis == 1:
        return g.Conv(x, g.like(x, np.full((1, channels, 1, 1), factor)), kernel_shape=[1, 1])
    kernel = _along(axis, x.shape[axis], 1)
    weights = g.like(x, np.full((channels, 1, *kernel), factor))
    return g.Conv(x, weights, group=channels, kernel_shape=kernel)
