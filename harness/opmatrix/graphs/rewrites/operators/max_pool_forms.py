"""A MaxPool with plain pads, without its unused indices, or as the Max of shifted Slices."""

import math
from collections.abc import Iterator

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch
from opmatrix.graphs.rewrites.windows import window_at

_MOST_TAPS = 32


def variants(site: Site) -> Iterator[Variant]:
    window = window_at(site, "MaxPool")
    read = {*site.view.wiring.consumers, *site.view.outputs}
    if not window or not read.isdisjoint(site.node.output[1:]):
        return
    plain = window.attributes | {"pads": [max(pad, 0) for pad in window.used_pads]}

    def by_slices(g: Patch) -> Value:
        x = g.operand(0)
        if any(plain["pads"]):
            begins, ends = plain["pads"][: window.rank], plain["pads"][window.rank :]
            lowest = {"constant_value" if g.opset >= 11 else "value": float(np.finfo(x.dtype).min)}
            x = g.Pad(x, pads=[0, 0, *begins, 0, 0, *ends], **lowest)
        return g.folded("Max", list(window.taps(g, x)))

    if site.attributes.keys() & {"ceil_mode", "auto_pad"} or not site.has_one_output:
        yield site.replaced("a MaxPool with plain pads", lambda g: g.MaxPool(g.operand(0), **plain))
    if math.prod(window.kernel) <= _MOST_TAPS and site.is_float:
        yield site.replaced("the Max of shifted Slices", by_slices)
