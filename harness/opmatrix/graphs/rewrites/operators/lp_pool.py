"""An LpPool as a power, an AveragePool and a root."""

import math
from collections.abc import Iterator

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch
from opmatrix.graphs.rewrites.windows import window_at


def variants(site: Site) -> Iterator[Variant]:
    shape, window = site.shape(site.input(0)), window_at(site, "LpPool")
    if not (shape and (window or site.operator == "GlobalLpPool")):
        return
    power = site.attributes.get("p", 2)

    def build(g: Patch) -> Value:
        x = g.operand(0) if power % 2 == 0 else g.Abs(g.operand(0))
        x = g.folded("Mul", [x] * power)
        if window:
            weights = g.like(x, np.ones((shape[1], 1, *window.kernel)))
            pads = {"pads": [max(pad, 0) for pad in window.used_pads]}
            x = g.Conv(x, weights, group=shape[1], **window.attributes | pads)
        else:
            x = g.scaled(g.GlobalAveragePool(x), math.prod(shape[2:]))
        return x if power == 1 else g.Sqrt(x) if power == 2 else g.Pow(x, g.like(x, 1 / power))

    yield site.replaced("products, a sum over each window, and a root", build)
