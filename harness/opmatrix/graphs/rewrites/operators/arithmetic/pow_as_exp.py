"""A power of a positive constant as Exp of Mul."""

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants


def variants(site: Site) -> Variants:
    base = site.constant(site.input(0)) if site.operator == "Pow" else None
    if base is None or base.dtype.kind != "f" or not np.all(np.isfinite(base) & (base > 0)):
        return

    def build(g: Patch) -> Value:
        exponent = g.cast(g.operand(1), base.dtype)
        return g.Exp(g.Mul(exponent, g.const(np.log(base.astype(np.float64)), base.dtype)))

    yield site.replaced("Exp of the exponent times the logarithm of the base", build)
