"""A function of each element, by a formula in plainer operators."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch

# Each takes the patch, the inputs and the attributes.
Formula = Callable[..., Value]


def _gelu(g: Patch, x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        inner = g.Add(x, g.Mul(g.Mul(g.Mul(x, x), x), 0.044715))
        gate = g.Tanh(g.Mul(inner, math.sqrt(2 / math.pi)))
    else:
        gate = g.Erf(g.Div(x, math.sqrt(2)))
    return g.Mul(g.Mul(x, g.Add(gate, 1)), 0.5)


def _leaky(g: Patch, x: Value, slope: Value | None = None, alpha: float = 0.01) -> Value:
    return g.Sub(g.Relu(x), g.Mul(g.Relu(g.Neg(x)), slope or alpha))


def _shrink(g: Patch, x: Value, bias: float = 0, lambd: float = 0.5) -> Value:
    above = g.Where(g.Greater(x, lambd), g.Sub(x, bias), 0)
    return g.Where(g.Less(x, -lambd), g.Add(x, bias), above)


def _hard_sigmoid(g: Patch, x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return g.Clip(g.Add(g.Mul(x, alpha), beta), min=0, max=1)


FORMULAS: list[tuple[str, str, Formula]] = [
    (
        "Celu",
        "an Elu between two products",
        lambda g, x, alpha=1: g.scaled(g.Elu(g.scaled(x, 1 / alpha)), alpha),
    ),
    (
        "Selu",
        "an Elu and a product",
        lambda g, x, alpha=1.67326319, gamma=1.05070102: g.scaled(g.Elu(x, alpha=alpha), gamma),
    ),
    (
        "Elu",
        "Relu and Exp",
        lambda g, x, alpha=1: g.Add(
            g.Relu(x), g.scaled(g.Sub(g.Exp(g.Neg(g.Relu(g.Neg(x)))), 1), alpha)
        ),
    ),
    ("Mish", "Softplus, Tanh and Mul", lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x)))),
    ("Softsign", "Abs, Add and Div", lambda g, x: g.Div(x, g.Add(g.Abs(x), 1))),
    (
        "HardSwish",
        "a product with a HardSigmoid",
        lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    ),
    ("HardSwish", "a product with a Clip", lambda g, x: g.Mul(x, _hard_sigmoid(g, x, 1 / 6))),
    ("HardSigmoid", "Mul, Add and Clip", _hard_sigmoid),
    ("Gelu", "its formula", _gelu),
    (
        "Swish",
        "a product with a Sigmoid",
        lambda g, x, alpha=1: g.Mul(x, g.Sigmoid(g.scaled(x, alpha))),
    ),
    ("LeakyRelu", "two Relus", _leaky),
    ("PRelu", "two Relus", _leaky),
    ("Abs", "two Relus", lambda g, x: g.Add(g.Relu(x), g.Relu(g.Mul(x, -1)))),
    ("Neg", "a product with -1", lambda g, x: g.Mul(x, -1)),
    ("Sub", "Neg and Add", lambda g, a, b: g.Add(a, g.Neg(b))),
    ("Relu", "a Clip", lambda g, x: g.Clip(x, min=0)),
    ("Tanh", "a Sigmoid", lambda g, x: g.Sub(g.Mul(g.Sigmoid(g.Mul(x, 2)), 2), 1)),
    ("Sigmoid", "a Tanh", lambda g, x: g.Add(g.Mul(g.Tanh(g.Mul(x, 0.5)), 0.5), 0.5)),
    ("Cosh", "two Exps", lambda g, x: g.Mul(g.Add(g.Exp(x), g.Exp(g.Neg(x))), 0.5)),
    ("Sinh", "Tanh and Cosh", lambda g, x: g.Mul(g.Tanh(x), g.Cosh(x))),
    ("Tan", "Sin over Cos", lambda g, x: g.Div(g.Sin(x), g.Cos(x))),
    ("Ceil", "a Floor between two Negs", lambda g, x: g.Neg(g.Floor(g.Neg(x)))),
    ("Shrink", "comparisons and Where", _shrink),
    (
        "ThresholdedRelu",
        "Greater and Where",
        lambda g, x, alpha=1: g.Where(g.Greater(x, alpha), x, 0),
    ),
    ("Sum", "Adds", lambda g, *terms: g.folded("Add", terms)),
    (
        "Mean",
        "Adds and a product",
        lambda g, *terms: g.scaled(g.folded("Add", terms), 1 / len(terms)),
    ),
]


def variants(site: Site) -> Iterator[Variant]:
    def build(formula: Formula, g: Patch) -> Value:
        return formula(g, *g.operands(), **site.attributes)

    for operator, text, formula in FORMULAS:
        if operator == site.operator and site.is_float:
            yield site.replaced(text, partial(build, formula))
