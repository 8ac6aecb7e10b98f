"""An AveragePool as a Conv or a plain pool, with each window's true count put right after."""

import math

import numpy as np

from opmatrix.graphs.rewrites.contract import Array, Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.windows import Window, window_at


def variants(site: Site) -> Variants:
    if not (window := window_at(site, "AveragePool")):
        return
    shares = math.prod(window.kernel) / _counts(
        window, bool(site.attributes.get("count_include_pad"))
    )

    def by_convolution(g: Patch) -> Value:
        return g.scaled(window.means(g, g.operand(0)), shares)

    def by_padding(g: Patch) -> Value:
        x = g.padded(g.operand(0), window.used_pads)
        return g.scaled(g.AveragePool(x, **window.attributes | {"pads": None}), shares)

    yield site.replaced("a depthwise Conv", by_convolution)
    if any(window.used_pads):
        yield site.replaced("a Pad, and a pool with no pads", by_padding)


def _counts(window: Window, counts_pads: bool) -> Array:
    """For each output, the number of elements that its mean is over."""
    counts = np.ones((1, 1))
    for axis, size in enumerate(window.source[2:]):
        begin, end = window.pads[axis], window.pads[axis + window.rank]
        starts = np.arange(window.result[2 + axis]) * window.strides[axis] - begin
        places = starts[:, None] + np.arange(window.kernel[axis]) * window.dilations[axis]
        low, high = (-begin, size + end) if counts_pads else (0, size)
        counts = counts[..., None] * ((low <= places) & (places < high)).sum(axis=1)
    return np.maximum(counts, 1)
