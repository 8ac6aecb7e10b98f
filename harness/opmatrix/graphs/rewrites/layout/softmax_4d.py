"""A Softmax of another rank, or along another axis, at rank 4."""

import math
from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.folding import frames
from opmatrix.graphs.rewrites.reductions import softmax_axes


def variants(site: Site) -> Variants:
    axes = softmax_axes(site) if site.operator in ("Softmax", "LogSoftmax") else None
    shape = site.shape(site.input(0))
    if not (axes and shape):
        return

    def build(frame: Shape, axis: int, g: Patch) -> Value:
        return g.reshaped(g[site.operator](g.reshaped(g.operand(0), frame), axis=axis), shape)

    for frame, axis in frames(shape, axes[0], axes[-1]):
        # Before opset 13 it would span the later axes too.
        if frame != shape and (site.opset >= 13 or math.prod(frame[axis + 1 :]) == 1):
            yield site.replaced(
                f"the same on axis {axis} of {spell(frame)}", partial(build, frame, axis)
            )
