"""A Softmax, LogSoftmax or Hardmax by reductions, or a Softmax by only the plainest layers."""

from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.folding import Method, fold, frames, methods
from opmatrix.graphs.rewrites.operators.arithmetic.exp_as_sigmoids import exp_of_negative
from opmatrix.graphs.rewrites.reductions import around, softmax_axes


def variants(site: Site) -> Variants:
    is_ours = site.operator in ("Softmax", "LogSoftmax", "Hardmax")
    axes, shape = softmax_axes(site) if is_ours else None, site.shape(site.input(0))
    if not (axes and shape):
        return

    def by_reductions(g: Patch) -> Value:
        shifted = g.Sub(g.operand(0), g.ReduceMax(g.operand(0), axes=axes))
        powers = g.Exp(shifted)
        total = g.ReduceSum(powers, axes=axes)
        return g.Div(powers, total) if site.operator == "Softmax" else g.Sub(shifted, g.Log(total))

    def by_index(g: Patch) -> Value:
        x = g.reshaped(g.operand(0), around(shape, axes[0], axes[-1]))
        places = g.const(np.arange(x.shape[1]).reshape(1, -1, 1), "int64")
        return g.reshaped(g.cast(g.Equal(g.ArgMax(x, axis=1), places), x.dtype), shape)

    def by_layers(frame: Shape, axis: int, largest: Method, total: Method, g: Patch) -> Value:
        x = g.reshaped(g.operand(0), frame)
        powers = exp_of_negative(g, g.Sub(x, fold(g, x, axis, "Max", largest)))
        return g.reshaped(g.Div(powers, fold(g, powers, axis, "Add", total)), shape)

    if site.operator == "Hardmax":
        yield site.replaced("ArgMax and Equal", by_index)
        return
    for frame, axis in frames(shape, axes[0], axes[-1]) if site.operator == "Softmax" else ():
        largest = methods("Max", axis)[0]
        for total in methods("Add", axis)[:2]:
            text = (
                f"Sigmoids on {spell(frame)}, with the maximum by {largest} and the sum by {total}"
            )
            yield site.replaced(text, partial(by_layers, frame, axis, largest, total))
    yield site.replaced("ReduceMax, Exp and ReduceSum", by_reductions)
