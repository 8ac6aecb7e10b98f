"""A Softmax of two values, as a Sigmoid of their two differences."""

import math

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import around, softmax_axes

_DIFFERENCES = np.array([[1.0, -1.0], [-1.0, 1.0]])


def variants(site: Site) -> Variants:
    axes = softmax_axes(site) if site.operator == "Softmax" else None
    shape = site.shape(site.input(0))
    if not (axes and shape) or math.prod(shape[axis] for axis in axes) != 2:
        return
    axis = next(axis for axis in axes if shape[axis] == 2)

    def by_product(g: Patch) -> Value:
        return g.Sigmoid(g.MatMul(g.operand(0), g.like(g.operand(0), _DIFFERENCES)))

    def by_convolution(g: Patch) -> Value:
        before, _, after = around(shape, axis, axis)
        x = g.reshaped(
            g.operand(0), shape if (len(shape), axis) == (4, 1) else (before, 2, 1, after)
        )
        differences = g.Conv(x, g.like(x, _DIFFERENCES[..., None, None]), kernel_shape=[1, 1])
        return g.reshaped(g.Sigmoid(differences), shape)

    def by_slices(g: Patch) -> Value:
        first, second = (g.sliced(g.operand(0), axis, start, start + 1) for start in (0, 1))
        return g.Sigmoid(g.joined([g.Sub(first, second), g.Sub(second, first)], axis))

    if axis == len(shape) - 1:
        yield site.replaced("a MatMul and a Sigmoid", by_product, needs_finite=True)
    yield site.replaced("a Conv and a Sigmoid", by_convolution, needs_finite=True)
    yield site.replaced("a Sigmoid of two differences", by_slices)
