"""A power of a positive constant as Exp of Mul."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch


def variants(site: Site) -> Iterator[Variant]:
    base = site.constant(site.input(0)) if site.operator == "Pow" else None
    if base is None or base.dtype.kind != "f" or not np.all(np.isfinite(base) & (base > 0)):
        return

    def build(g: Patch) -> Any:
        exponent = g.cast(g.operand(1), base.dtype)
        return g.Exp(g.Mul(exponent, g.const(np.log(base.astype(np.float64)), base.dtype)))

    yield site.replaced("Exp of the exponent times the logarithm of the base", build)
