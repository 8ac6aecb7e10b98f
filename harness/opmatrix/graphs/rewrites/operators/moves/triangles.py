"""Trilu as a mask, and CumSum as a MatMul with a triangle of ones."""

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import around

_LONGEST_SUM = 1024


def variants(site: Site) -> Variants:
    shape = site.shape(site.input(0)) if site.operator in ("Trilu", "CumSum") else None
    if not shape:
        return
    given = site.attributes
    if site.operator == "Trilu" and (offset := site.setting("k", 0)) is not None:
        mask = (np.triu if given.get("upper", 1) else np.tril)(
            np.ones(shape[-2:], bool), np.ravel(offset)[0]
        )
        mask = mask.reshape((1,) * (len(shape) - 2) + mask.shape)
        if site.is_float:
            text = "a product with a mask"
            yield site.replaced(text, lambda g: g.scaled(g.operand(0), mask), needs_finite=True)
        yield site.replaced("a Where", lambda g: g.Where(g.const(mask), g.operand(0), 0))
    if site.operator == "CumSum" and (axis := site.setting("axis")) is not None:
        axis = int(np.ravel(axis)[0]) % len(shape)

        def build(g: Patch) -> Value:
            x = g.reshaped(g.operand(0), (1, *around(shape, axis, axis)))
            ones = np.tril(np.ones((shape[axis],) * 2), -given.get("exclusive", 0))
            return g.reshaped(
                g.MatMul(g.like(x, ones.T if given.get("reverse") else ones), x), shape
            )

        if shape[axis] <= _LONGEST_SUM:
            yield site.replaced("a MatMul with a triangle of ones", build, needs_finite=True)
