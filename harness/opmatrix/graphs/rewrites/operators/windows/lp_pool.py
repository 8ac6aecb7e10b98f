"""An LpPool as a power, an AveragePool and a root."""

import math

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.unit_range import BY_THE_LARGEST, within_one
from opmatrix.graphs.rewrites.windows import window_at


def variants(site: Site) -> Variants:
    shape, window = site.shape(site.input(0)), window_at(site, "LpPool")
    if not (shape and (window or site.operator == "GlobalLpPool")):
        return
    power = site.attributes.get("p", 2)

    def norms(g: Patch, x: Value) -> Value:
        x = g.folded("Mul", [x if power % 2 == 0 else g.Abs(x)] * power)
        # The root of a mean, since a sum over many places would overflow.
        count = math.prod(window.kernel if window else shape[2:])
        x = window.means(g, x) if window else g.GlobalAveragePool(x)
        x = x if power == 1 else g.Sqrt(x) if power == 2 else g.Pow(x, g.like(x, 1 / power))
        return g.scaled(x, count ** (1 / power))

    def of_any_size(g: Patch) -> Value:
        x, largest = within_one(g, g.operand(0), range(2, len(shape)))
        return g.Mul(norms(g, x), largest)

    text = "products, a mean over each window, and a root"
    yield site.replaced(text, lambda g: norms(g, g.operand(0)))
    if power > 1:
        yield site.replaced(f"{text}, {BY_THE_LARGEST}", of_any_size)
