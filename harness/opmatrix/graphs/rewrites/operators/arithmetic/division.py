"""A Div or a Reciprocal as a product, with a power of the divisor or of what is under its root."""

from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants


def variants(site: Site) -> Variants:
    if site.operator not in ("Div", "Reciprocal") or not site.is_float:
        return
    divisor = site.node.input[-1]
    is_inverse = site.operator == "Reciprocal" or (
        site.uniform(site.input(0)) == 1 and site.shape(divisor) == site.shape(site.output)
    )

    def times(g: Patch, inverse: Value) -> Value:
        return inverse if is_inverse else g.Mul(inverse, g.operand(0))

    def by_power(name: str, exponent: float, g: Patch) -> Value:
        return times(g, g.Pow(g.tensor(name), g.like(g.tensor(name), exponent)))

    def by_full_numerator(g: Patch) -> Value:
        x = g.tensor(divisor)
        return times(g, g.Div(g.Clip(x, min=1, max=1), x))

    if (known := site.constant(divisor)) is not None:
        # The inverse must be a number in fp16 too.
        if np.all((np.abs(known) > 1e-4) & (np.abs(known) < 1e4)):
            yield site.replaced(
                "a product with the inverse", lambda g: times(g, g.const(np.asarray(1 / known)))
            )
        return
    if root := site.made_by(divisor, "Sqrt"):
        yield site.replaced("a Pow of -0.5", partial(by_power, root.input(0), -0.5), covers=[root])
    yield site.replaced("a Pow of -1", partial(by_power, divisor, -1))
    if is_inverse or site.constant(site.input(0)) is not None:
        yield site.replaced("a Div of ones that a Clip computes", by_full_numerator)
