"""An AveragePool as a Conv or a plain pool, with each window's true count put right after."""

import math
from collections.abc import Iterator

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch
from opmatrix.graphs.rewrites.windows import Window, window_at
from opmatrix.records.case import Array


def variants(site: Site) -> Iterator[Variant]:
    if not (window := window_at(site, "AveragePool")):
        return
    channels, volume = window.source[1], math.prod(window.kernel)
    shares = volume / _counts(window, bool(site.attributes.get("count_include_pad")))

    def by_convolution(g: Patch) -> Value:
        x, pads = g.operand(0), {"pads": [max(pad, 0) for pad in window.used_pads]}
        weights = g.like(x, np.full((channels, 1, *window.kernel), 1 / volume))
        return g.scaled(g.Conv(x, weights, group=channels, **window.attributes | pads), shares)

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
