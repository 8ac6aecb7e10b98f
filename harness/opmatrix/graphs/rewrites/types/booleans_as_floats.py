"""Logic as arithmetic on zeros and ones, and the rarer comparisons by the common ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.ranges import is_within, may_be_infinite

_LOGIC: dict[str, Callable[..., Value]] = {
    "And": lambda g, a, b: g.Mul(a, b),
    "Or": lambda g, a, b: g.Clip(g.Add(a, b), min=0, max=1),
    "Xor": lambda g, a, b: g.Abs(g.Sub(a, b)),
    "Not": lambda g, a: g.Add(g.Mul(a, -1), 1),
}
_SMALL = 1024
_PARTIAL = ["Div", "Reciprocal", "Sqrt", "Pow", "Log", "Exp", "Tan", "Mod", "Softmax", "LogSoftmax"]
_PARTIAL += ["Asin", "Acos", "Acosh", "Atanh", "Sinh", "Cosh"]


def variants(site: Site) -> Variants:
    operator, covers = site.operator, list[Site]()
    if operator in ("GreaterOrEqual", "LessOrEqual"):
        strict = operator.removesuffix("OrEqual")
        yield site.replaced(
            f"{strict}, Equal and Or",
            lambda g: g.Or(g[strict](*g.operands()), g.Equal(*g.operands())),
        )
    if operator not in (*_LOGIC, "Cast", "Where") or site.dtype(site.input(0)).kind != "b":
        return
    wanted = site.dtype(site.output)
    dtype = wanted if wanted.kind == "f" else np.dtype("float32")
    make = _as_numbers(site, site.output if operator in _LOGIC else site.input(0), dtype, covers)

    def chosen(g: Patch) -> Value:
        mask = make(g)
        return g.Add(g.Mul(g.operand(1), mask), g.Mul(g.operand(2), _LOGIC["Not"](g, mask)))

    # A Where often guards a value that is no number, and zero times that is none either.
    is_guard = any(may_be_infinite(site.view, name, _PARTIAL) for name in site.node.input[1:])
    if operator == "Where" and wanted.kind == "f" and not is_guard:
        yield site.replaced("two products with a mask", chosen, covers=covers)
    elif operator != "Where" and covers:
        yield site.replaced(
            "arithmetic on zeros and ones", lambda g: g.cast(make(g), wanted), covers=covers
        )


def _as_numbers(
    site: Site, name: str, dtype: np.dtype[Any], covers: list[Site]
) -> Callable[[Patch], Value]:
    """How to compute a tensor of booleans as zeros and ones. Adds the nodes that this replaces."""
    source = site.source(name) if len(covers) < 8 else None
    if source and source.operator in _LOGIC:
        covers.append(source)
        makers = [_as_numbers(site, each, dtype, covers) for each in source.node.input]
        return lambda g: _LOGIC[source.operator](g, *(make(g) for make in makers))
    if source and source.operator in ("Equal", "Greater", "Less") and _compares_integers(source):
        covers.append(source)
        return partial(_compared, source, dtype)
    return lambda g: g.tensor_as(name, dtype)


def _compares_integers(site: Site) -> bool:
    """If one side is small, rounding the other can't change the answer."""
    is_whole = site.dtype(site.input(0)).kind in "iu"
    return is_whole and any(is_within(site, name, _SMALL) for name in site.node.input)


def _compared(site: Site, dtype: np.dtype[Any], g: Patch) -> Value:
    sides = [g.tensor_as(name, dtype) for name in site.node.input]
    difference = g.Sub(*sides[:: -1 if site.operator == "Less" else 1])
    if site.operator == "Equal":
        return g.Relu(_LOGIC["Not"](g, g.Abs(difference)))
    return g.Clip(difference, min=0, max=1)
