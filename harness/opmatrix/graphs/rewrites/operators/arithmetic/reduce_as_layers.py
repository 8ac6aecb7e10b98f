"""A reduction as pools, a Conv, a MatMul, or an elementwise operator on ever smaller halves."""

from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.folding import Method, fold, frames, methods
from opmatrix.graphs.rewrites.reductions import reduction_at

_OPERATORS = {"Max": "Max", "Min": "Max", "Sum": "Add", "Mean": "Add", "Prod": "Mul"}
_MOST_VARIANTS = 5


def variants(site: Site) -> Variants:
    found = reduction_at(site)
    if not (found and found.kind in _OPERATORS and site.is_float) or found.count == 1:
        return
    operator, sign = _OPERATORS[found.kind], -1 if found.kind == "Min" else 1
    axes = [axis for axis in found.axes if found.shape[axis] > 1]

    def build(plan: list[tuple[Shape, int, Method]], g: Patch) -> Value:
        x = g.scaled(g.operand(0), sign)
        for frame, axis, method in plan:
            factor = 1 / frame[axis] if found.kind == "Mean" else 1
            x = fold(g, g.reshaped(x, frame), axis, operator, method, factor)
        return g.reshaped(g.scaled(x, sign), found.result)

    def by_product(g: Patch) -> Value:
        x = g.operand(0)
        ones = np.full((found.count, 1), 1 / found.count if found.kind == "Mean" else 1)
        return g.reshaped(g.MatMul(x, g.like(x, ones)), found.result)

    # One axis after another, the last first. Every step takes the same one of its choices.
    choices, shape = [], list(found.shape)
    for reduced in reversed(axes):
        forms = frames(tuple(shape), reduced, reduced)
        choices.append([(f, axis, way) for f, axis in forms for way in methods(operator, axis)])
        shape[reduced] = 1
    for number in range(min(max(map(len, choices)), _MOST_VARIANTS)):
        plan = [each[min(number, len(each) - 1)] for each in choices]
        text = ", then ".join(f"{method} on {spell(frame)}" for frame, _, method in plan)
        yield site.replaced(text, partial(build, plan))
    if operator == "Add" and axes == [len(found.shape) - 1]:
        yield site.replaced("a MatMul", by_product)
