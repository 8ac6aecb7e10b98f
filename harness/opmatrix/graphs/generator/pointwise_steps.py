"""Free steps whose result has its operands' shape: activations, arithmetic, logic and casts."""

import numpy as np
from onnx import helper

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import SOME_AXES, Sketch

_ACTIVATIONS = ["Relu", "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish", "Mish"]
_ACTIVATIONS += ["Elu", "Selu", "Celu", "Gelu", "Erf", "Exp", "Sin", "Cos", "Atan", "Identity"]


def activation(s: Sketch) -> Value:
    return s[s.pick(*_ACTIVATIONS)](s.take(any_type=True))


def sloped_activation(s: Sketch) -> Value:
    x, operator = s.take(), s.pick("LeakyRelu", "LeakyRelu", "HardSigmoid", "Elu")
    return s[operator](x, alpha=s.bend(s.pick(0.1, 1 / 6), 0, 1, 2, -0.5))


def sign_change(s: Sketch) -> Value:
    return s[s.pick("Neg", "Abs", "Relu", "Identity")](s.take(any_type=True))


def of_positive(s: Sketch) -> Value:
    return s[s.pick("Log", "Sqrt", "Sqrt", "Reciprocal")](s.take(positive=True))


def rounding(s: Sketch) -> Value:
    return s[s.pick("Floor", "Ceil", "Round", "Sign")](s.take(exact=True, any_type=True))


def clip(s: Sketch) -> Value:
    low, high = s.pick((0, 6), (0, 1), (-1, 1), (0, None), (None, 1), (-0.5, 0.25), (1, 3))
    return s.Clip(s.take(any_type=True), min=low, max=high)


def prelu(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    return s.PRelu(x, s.operand(x, "channel", "batch-channel", "one", "last", "row"))


def dropout(s: Sketch) -> Value:
    return s.Dropout(s.take(), ratio=s.pick(None, 0.5))


def arithmetic(s: Sketch) -> Value:
    x = s.take(any_type=True)
    operands = x, s.other(x)
    return s[s.pick("Add", "Add", "Mul", "Mul", "Sub", "Max", "Min")](
        *operands[:: s.pick(1, 1, -1)]
    )


def division(s: Sketch) -> Value:
    if s.pick(False, False, True):
        x = s.take(positive=True, any_type=True)
        return s.Div(s.other(x), x)
    x = s.take(any_type=True)
    return s.Div(x, s.other(x, positive=True))


def power(s: Sketch) -> Value:
    exponent = s.pick(2, 2, 3, 1, 4, 0.5, -1, -0.5, 1.5, None)
    x = s.take(positive=exponent not in (1, 2, 3, 4))
    return s.Pow(x, s.other(x) if exponent is None else s.number(exponent, x))


def variadic(s: Sketch) -> Value:
    x = s.take(any_type=True)
    others = [s.other(x) for _ in range(s.bend(s.pick(1, 2), 0, 3))]
    return s[s.pick("Sum", "Mean", "Max", "Min")](x, *others)


def comparison(s: Sketch) -> Value:
    x = s.take(exact=True, any_type=True)
    operator = s.pick("Greater", "Less", "Equal", "GreaterOrEqual", "LessOrEqual")
    mask = s[operator](x, s.pick(0, 1) if s.pick(False, True) else s.other(x, exact=True))
    match s.pick("mask", "where", "where", "not", "logic"):
        case "where":
            return s.Where(mask, *(x, s.other(x))[:: s.pick(1, -1)])
        case "not":
            return s.Not(mask)
        case "logic":
            return s[s.pick("And", "Or", "Xor")](mask, s.feed(mask.shape, "bool"))
    return mask


def where(s: Sketch) -> Value:
    x = s.take(any_type=True)
    shape = x.shape[s.pick(*range(len(x.shape) + 1)) :]
    mask = s.stored(s.rng.random(shape) < 0.5, "bool")
    return s.Where(mask, *(x, s.other(x))[:: s.pick(1, -1)])


def cast(s: Sketch) -> Value:
    to = np.dtype(s.pick("float32", "float32", "int32", "int64", "int8", "bool", "float64"))
    x = s.take(any_type=True, exact=to.kind != "f")
    return s.Cast(x, to=helper.np_dtype_to_tensor_dtype(to))


STEPS = (
    *(activation, activation, sloped_activation, sign_change, of_positive, rounding, clip, prelu),
    *(dropout, arithmetic, arithmetic, arithmetic, arithmetic, division, power, variadic),
    *(comparison, where, cast),
)
