"""A function of each element, by a formula in plainer operators."""

import math
from collections.abc import Callable
from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

# Each takes the patch, the inputs and the attributes.
Formula = Callable[..., Value]


def _gelu(g: Patch, x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        inner = g.Add(x, g.Mul(g.Mul(g.Mul(x, x), x), 0.044715))
        gate = g.Tanh(g.Mul(inner, math.sqrt(2 / math.pi)))
    else:
        gate = g.Erf(g.Div(x, math.sqrt(2)))
    return g.Mul(x, g.Mul(g.Add(gate, 1), 0.5))


def _below_zero(g: Patch, x: Value) -> Value:
    return g.Neg(g.Relu(g.Neg(x)))


def _celu(g: Patch, x: Value, alpha: float = 1) -> Value:
    if alpha >= 1:
        return g.scaled(g.Elu(g.scaled(x, 1 / alpha)), alpha)
    # Divided by a small alpha, a large value would overflow.
    return g.Add(g.Relu(x), g.scaled(g.Elu(g.scaled(_below_zero(g, x), 1 / alpha)), alpha))


def _elu(g: Patch, x: Value, alpha: float = 1) -> Value:
    return g.Add(g.Relu(x), g.scaled(g.Sub(g.Exp(_below_zero(g, x)), 1), alpha))


def _elu_of_any_size(g: Patch, x: Value, alpha: float = 1) -> Value:
    """Near zero, taking 1 from an Exp leaves no digits."""
    below = _below_zero(g, x)
    curve = g.Mul(g.Tanh(g.Mul(below, 0.5)), g.Add(g.Exp(below), 1))
    return g.Add(g.Relu(x), g.scaled(curve, alpha))


def _tanh_of_any_size(g: Patch, x: Value) -> Value:
    """Near zero, where a Sigmoid leaves no digits, the two Sigmoids cancel and a series counts."""
    near = g.Clip(x, min=-0.125, max=0.125)
    square = g.Mul(near, near)
    series = g.Mul(near, g.Add(g.Mul(square, g.Add(g.Mul(square, 2 / 15), -1 / 3)), 1))
    beyond = g.Sub(g.Sigmoid(g.Mul(x, 2)), g.Sigmoid(g.Mul(near, 2)))
    return g.Add(series, g.Mul(beyond, 2))


def _cosh(g: Patch, x: Value) -> Value:
    """Halved within the Exp, which would else overflow before the result does."""
    return g.Add(*(g.Exp(g.Sub(each, math.log(2))) for each in (x, g.Neg(x))))


def _leaky(g: Patch, x: Value, slope: Value | None = None, alpha: float = 0.01) -> Value:
    return g.Sub(g.Relu(x), g.Mul(g.Relu(g.Neg(x)), slope or alpha))


def _shrink(g: Patch, x: Value, bias: float = 0, lambd: float = 0.5) -> Value:
    above = g.Where(g.Greater(x, lambd), g.Sub(x, bias), 0)
    return g.Where(g.Less(x, -lambd), g.Add(x, bias), above)


def _hard_sigmoid(g: Patch, x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return g.Clip(g.Add(g.Mul(x, alpha), beta), min=0, max=1)


FORMULAS: list[tuple[str, str, Formula]] = [
    ("Celu", "an Elu between two products", _celu),
    (
        "Selu",
        "an Elu and a product",
        lambda g, x, alpha=1.67326319, gamma=1.05070102: g.scaled(g.Elu(x, alpha=alpha), gamma),
    ),
    ("Elu", "Relu and Exp", _elu),
    ("Elu", "Relu, Tanh and Exp", _elu_of_any_size),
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
    ("Tanh", "Sigmoids, and a series near zero", _tanh_of_any_size),
    ("Sigmoid", "a Tanh", lambda g, x: g.Add(g.Mul(g.Tanh(g.Mul(x, 0.5)), 0.5), 0.5)),
    ("Cosh", "two Exps", _cosh),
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
        "products and Adds",
        lambda g, *terms: g.folded("Add", [g.scaled(each, 1 / len(terms)) for each in terms]),
    ),
]


def variants(site: Site) -> Variants:
    def build(formula: Formula, g: Patch) -> Value:
        return formula(g, *g.operands(), **site.attributes)

    for operator, text, formula in FORMULAS:
        if operator == site.operator and site.is_float:
            yield site.replaced(text, partial(build, formula))
