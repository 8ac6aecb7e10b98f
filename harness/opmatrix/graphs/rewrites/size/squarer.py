"""An elementwise operator on a tensor with one very long axis, on sides of about one length."""

import math

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE

_LONG = 1024


def variants(site: Site) -> Variants:
    result = site.shape(site.output)
    if site.operator not in ELEMENTWISE or not result or max(result) < _LONG:
        return
    if any(site.shape(name) not in (result, ()) for name in site.node.input if name):
        return
    size = math.prod(result)
    channels = _largest_factor(size, round(size ** (1 / 3)))
    height = _largest_factor(size // channels, math.isqrt(size // channels))
    frame = (1, channels, height, size // channels // height)

    def build(g: Patch) -> Value:
        operands = (x and (g.reshaped(x, frame) if x.shape else x) for x in g.operands())
        return g.reshaped(g.call(site.operator, *operands, **site.attributes), result)

    if max(frame) < max(result):
        yield site.replaced(f"the same {site.operator} on {spell(frame)}", build)


def _largest_factor(number: int, most: int) -> int:
    return next(factor for factor in range(most, 0, -1) if number % factor == 0)
