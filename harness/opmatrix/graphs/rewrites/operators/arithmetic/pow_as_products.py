"""A power with a plain exponent, as products and a root."""

from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.ranges import range_of

_LARGEST_EXPONENT = 8


def variants(site: Site) -> Variants:
    if site.operator != "Pow" or not site.is_float:
        return
    base, exponent = site.input(0), site.uniform(site.input(1))
    keeps_shape = site.shape(site.input(1)) == () or site.shape(base) == site.shape(site.output)

    def by_products(power: float, g: Patch) -> Value:
        # Inverted first, since the product may overflow where its inverse is a number.
        x, whole = g.Reciprocal(g.operand(0)) if power < 0 else g.operand(0), int(abs(power))
        factors, root = [x] * whole, g.Sqrt(x)
        return g.folded("Mul", factors if whole == abs(power) else [*factors, root])

    if exponent and keeps_shape and abs(exponent) <= _LARGEST_EXPONENT and exponent * 2 % 1 == 0:
        text = "products" if exponent % 1 == 0 else "products and a Sqrt"
        text += ", inverted" if exponent < 0 else ""
        yield site.replaced(text, partial(by_products, exponent))
    if site.dtype(base) != site.dtype(site.input(1)):
        yield site.replaced(
            "the same Pow with an exponent of the base's type",
            lambda g: g.Pow(g.operand(0), g.cast(g.operand(1), site.dtype(base))),
        )
    if range_of(site.view, base)[0] > 0:
        yield site.replaced(
            "Exp of the exponent times the Log of the base",
            lambda g: g.Exp(g.Mul(g.Log(g.operand(0)), g.cast(g.operand(1), site.dtype(base)))),
            condition="its base is above 0",
        )
