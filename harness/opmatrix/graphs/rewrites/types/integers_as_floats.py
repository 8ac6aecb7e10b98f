"""Integer arithmetic in floats or in int32, where the graph guarantees that every value fits."""

from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.ranges import is_within, range_of
from opmatrix.graphs.rewrites.reductions import MOVING, RESHAPING

# The largest integer up to which a type holds all of them. A chip may compute floats in fp16.
_EXACT = {"float32": 2048, "int32": 2**31 - 1}
_OPERATORS = frozenset({"Add", "Sub", "Mul", "Max", "Min", "Abs", "Neg", "Relu", "Sign", "Clip"})
_OPERATORS |= {"Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Where", "Concat"}
_OPERATORS |= {"ReduceMax", "ReduceMin", "MaxPool"}
_BYTES = ("int8", "uint8")


def variants(site: Site) -> Variants:
    if site.operator not in _OPERATORS | MOVING - RESHAPING or not site.has_one_output:
        return
    is_first_only = site.operator in MOVING or site.operator.startswith("Reduce")
    names = site.node.input[:1] if is_first_only else site.node.input
    data = [name for name in names if site.dtype(name).kind in "iu"]
    if not data:
        return
    wanted = site.dtype(site.output)

    def build(dtype: str, g: Patch) -> Value:
        operands = g.operands()
        for position, name in enumerate(site.node.input):
            if name in data and not (is_first_only and position):
                operands[position] = g.tensor_as(name, dtype)
        return g.cast(g[site.operator](*operands, **site.attributes), wanted)

    is_arithmetic = site.operator in ("Add", "Sub", "Mul", "Abs", "Neg")
    for dtype, bound in _EXACT.items():
        if dtype == site.dtype(data[0]) or not all(is_within(site, name, bound) for name in data):
            continue
        # A narrow result wraps around, which a Cast from int32 does too, and one from floats not.
        wraps = is_arithmetic and _may_wrap(site)
        if is_within(site, site.output, bound) and not (
            wraps and (dtype == "float32" or wanted.name not in _BYTES)
        ):
            condition = f"its values are within ±{bound:,}"
            yield site.replaced(
                f"the same in {dtype}, between Casts", partial(build, dtype), condition=condition
            )


def _may_wrap(site: Site) -> bool:
    limits = np.iinfo(site.dtype(site.output))
    low, high = range_of(site.view, site.output)
    return (low, high) == (limits.min, limits.max)
