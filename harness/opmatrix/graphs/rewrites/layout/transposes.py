"""Two Transposes as one or none, also with a node between them that can work on other axes."""

from collections.abc import Callable

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE
from opmatrix.graphs.rewrites.reductions import reduction_at


def variants(site: Site) -> Variants:
    last = _order(site)
    between = site.source(site.input(0)) if last else None
    if not (last and between):
        return
    if first := _order(between):
        order = [first[axis] for axis in last]
        is_idle = order == sorted(order)
        text = "no Transpose, as the two cancel" if is_idle else "one Transpose for the two"
        yield site.replaced(
            text, lambda g: g.transposed(g.tensor(between.input(0)), order), covers=[between]
        )
        return
    earlier = [each for name in between.node.input if (each := site.made_by(name, "Transpose"))]
    first = _order(earlier[0]) if earlier else None
    if not first or len(first) != len(last) or not between.has_one_output:
        return
    if build := _before_transposing(between, first):
        order = [first[axis] for axis in last]
        text = f"the {between.operator} before the first Transpose, and the two as one or none"
        yield site.replaced(
            text, lambda g: g.transposed(build(g), order), covers=[between, *earlier]
        )


def _order(site: Site) -> list[int] | None:
    shape = site.shape(site.input(0)) if site.operator == "Transpose" else None
    return list(site.attributes.get("perm", reversed(range(len(shape))))) if shape else None


def _before_transposing(site: Site, order: list[int]) -> Callable[[Patch], Value] | None:
    """The node on the axes as they were before a Transpose by `order`."""
    back, given = np.argsort(order).tolist(), dict(site.attributes)

    def untransposed(g: Patch, name: str) -> Value | None:
        source, shape = site.made_by(name, "Transpose"), site.shape(name)
        if source and _order(source) == order:
            return g.tensor(source.input(0))
        if not shape:
            return g.tensor(name) if name else None
        shape = (1,) * (len(order) - len(shape)) + shape
        if (known := site.constant(name)) is not None:
            return g.const(known.reshape(shape).transpose(back))
        return g.transposed(g.reshaped(g.tensor(name), shape), back)

    names = list(site.node.input)
    if site.operator.startswith("Reduce") and (found := reduction_at(site)):
        given["axes"], names = [order[axis] for axis in found.axes], names[:1]
    elif site.operator == "Concat" or (site.operator.endswith("Softmax") and site.opset >= 13):
        given["axis"] = order[given.get("axis", -1)]
    elif site.operator not in ELEMENTWISE:
        return None
    return lambda g: g[site.operator](*(untransposed(g, name) for name in names), **given)
