"""A MaxPool with plain pads, without its unused indices, or as the Max of shifted Slices."""

import math

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.windows import window_at

_MOST_TAPS = 32


def variants(site: Site) -> Variants:
    window = window_at(site, "MaxPool")
    if not window or not site.is_only_first_output_read:
        return
    plain = window.attributes | {"pads": window.covering_pads}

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
