"""A reduction of a rarer kind, by a sum or a maximum."""

import math
from collections.abc import Callable
from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import reduction_at
from opmatrix.graphs.rewrites.unit_range import BY_THE_LARGEST, within_one

# Each is given the patch, the input, and a way to reduce the same axes by another kind.
_Formula = Callable[[Patch, Value, Callable[[str, Value], Value]], Value]

_FORMULAS: dict[str, tuple[str, _Formula]] = {
    "Min": (
        "a ReduceMax between two negations",
        lambda g, x, by: g.Mul(by("Max", g.Mul(x, -1)), -1),
    ),
    "L1": ("Abs and ReduceSum", lambda g, x, by: by("Sum", g.Abs(x))),
    "L2": ("Mul, ReduceSum and Sqrt", lambda g, x, by: g.Sqrt(by("Sum", g.Mul(x, x)))),
    "SumSquare": ("Mul and ReduceSum", lambda g, x, by: by("Sum", g.Mul(x, x))),
    "LogSum": ("ReduceSum and Log", lambda g, x, by: g.Log(by("Sum", x))),
}


def variants(site: Site) -> Variants:
    found = reduction_at(site)
    if not (found and site.is_float):
        return

    def log_sum_exp(g: Patch) -> Value:
        largest = g.ReduceMax(g.operand(0), axes=found.axes)
        total = found.by(g, "Sum", g.Exp(g.Sub(g.operand(0), largest)))
        return g.Add(g.Log(total), g.reshaped(largest, found.result))

    def of_any_size(g: Patch) -> Value:
        x, largest = within_one(g, g.operand(0), found.axes)
        length = g.scaled(g.Sqrt(found.by(g, "Mean", g.Mul(x, x))), math.sqrt(found.count))
        length = g.Mul(length, g.reshaped(largest, found.result))
        return length if found.kind == "L2" else g.Mul(length, length)

    def log_of_mean(g: Patch) -> Value:
        return g.Add(g.Log(found.by(g, "Mean", g.operand(0))), math.log(found.count))

    if found.kind in _FORMULAS:
        text, formula = _FORMULAS[found.kind]
        yield site.replaced(text, lambda g: formula(g, g.operand(0), partial(found.by, g)))
    if found.kind in ("L2", "SumSquare"):
        yield site.replaced(f"Mul, ReduceMean and Sqrt, {BY_THE_LARGEST}", of_any_size)
    elif found.kind == "LogSum":
        yield site.replaced("ReduceMean, Log and Add", log_of_mean)
    elif found.kind == "LogSumExp":
        yield site.replaced("ReduceMax, Exp, ReduceSum and Log", log_sum_exp, needs_finite=True)
    elif found.kind == "Sum":
        text = "a ReduceMean and a product"
        yield site.replaced(
            text, lambda g: g.scaled(found.by(g, "Mean", g.operand(0)), found.count)
        )
