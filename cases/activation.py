"""Elementwise operators of one tensor."""

import numpy as np

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
IMAGE = (1, 4, 6, 5)

# Where each function is defined, and gentle enough that rounding its input changes little.
DOMAINS = {
    **dict.fromkeys(["Abs", "Neg", "Sin", "Cos", "Atan", "Asinh", "Erf"], (-3.0, 3.0)),
    **dict.fromkeys(["Exp", "Sinh", "Cosh"], (-2.0, 2.0)),
    **dict.fromkeys(["Asin", "Acos", "Atanh", "Tan"], (-0.9, 0.9)),
    **dict.fromkeys(["Log", "Sqrt", "Reciprocal"], (0.5, 4.0)),
    "Acosh": (1.5, 5.0),
}


@family(op=["Sigmoid", "Celu"], suite="smoke")
@family(op=["Relu", "LeakyRelu", "Tanh", "Elu", "Selu", "Softplus", "Softsign", "HardSigmoid"])
@family(op=["Relu", "LeakyRelu", "Sigmoid", "Tanh"], opset=[9, 16])
@family(op=["HardSwish"], opset=[14])
@family(op=["Mish"], opset=[18])
def activation(g: Graph, op: str) -> Value:
    """Each activation at its default attributes, on both sides of its knees."""
    return g[op](g.input(*IMAGE, low=-4, high=4))


@family(op=["LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid"], alpha=[0.1, 2])
@family(op=["LeakyRelu"], alpha=[0, -0.5])
def activation_alpha(g: Graph, op: str, alpha: float) -> Value:
    """A slope that is not the default, which a toolchain may ignore or assume to be under 1."""
    return g[op](g.input(*IMAGE, low=-3, high=2), alpha=alpha)


@family(op=["Sigmoid", "Tanh", "Softplus", "Elu", "Erf", "Mish"], reach=[10, 100], opset=[18])
def activation_saturated(g: Graph, op: str, reach: int) -> Value:
    """Inputs far out on both tails, past a lookup table's end or where a naive exp overflows."""
    signs = g.rng.choice([-1, 1], IMAGE)
    return g[op](g.input(values=signs * g.rng.uniform(reach / 2, reach, IMAGE)))


@family(op=["Relu", "Sigmoid"], shape=[(), (7,), (3, 7), (2, 3, 7), (2, 3, 4, 5), (2, 3, 2, 4, 5)])
@family(op=["Relu"], shape=[(2, 2, 3, 2, 2, 3), (65536, 2), (1, 65537), (1, 2, 1, 16385)])
def activation_shape(g: Graph, op: str, shape: Shape) -> Value:
    """The simplest operators at ranks 0 to 6, and with one very long axis."""
    return g[op](g.input(*shape, low=-2 if shape else 1, high=3))


@family(op=list(DOMAINS))
@family(op=["Erf", "Exp", "Sqrt"], opset=[9])
def math_function(g: Graph, op: str) -> Value:
    """Each function of one number, inside its domain."""
    low, high = DOMAINS[op]
    return g[op](g.input(*IMAGE, low=low, high=high))


@family(op=["Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "Shrink"], shape=[IMAGE, (5, 7)])
def step_function(g: Graph, op: str, shape: Shape) -> Value:
    """Functions that jump, with every input a quarter away from the nearest jump."""
    return g[op](g.input(values=g.rng.integers(-6, 6, shape) / 2 + 0.25))


@family(opset=[11, 19])
def round_half_even(g: Graph) -> Value:
    """Exact halves, which fp16 holds and which ONNX rounds to the even neighbour."""
    # The two ends are 255 steps of 1/32 apart, so that int8 holds the halves too.
    values = [-4, *np.arange(-3, 3) + 0.5, 4 - 1 / 32]
    return g.Round(g.input(values=np.reshape(values, (1, 2, 2, 2))))


@family(low=[0, -1, None], high=[6, 0.5, None], opset=[10, 11, 13], pairs=True)
def clip(g: Graph, low: float | None, high: float | None) -> Value:
    """Bounds as attributes, as inputs from opset 11, and left out."""
    return g.Clip(g.input(*IMAGE, low=-4, high=8), min=low, max=high)


@family(form=["fed", "crossed"])
def clip_bounds(g: Graph, form: str) -> Value:
    """Bounds that arrive at run time, and a minimum over the maximum, where the maximum wins."""
    x = g.input(*IMAGE, low=-2, high=2)
    return g.Clip(x, g.input(values=-1), g.input(values=1)) if form == "fed" else g.Clip(x, 1, 0.5)


@family(slope=[(4, 1, 1), (1,), (5,), (1, 4, 6, 5)], opset=[9, 16])
@family(slope=[(4, 1, 1)], fed=[True])
def prelu(g: Graph, slope: Shape, fed: bool = False) -> Value:
    """A learned slope for each channel, for all, for each column or for each element."""
    slopes = g.rng.uniform(0.2, 1.5, slope)
    return g.PRelu(g.input(*IMAGE), g.input(values=slopes) if fed else slopes)


@family(approximate=["none", "tanh"], opset=[20])
def gelu(g: Graph, approximate: str) -> Value:
    """Gelu as one operator."""
    return g.Gelu(g.input(*IMAGE, low=-3, high=3), approximate=approximate)


@family(op=["Dropout"], opset=[9, 10, 12, 13])
@family(op=["Identity"], opset=[9, 13, 21])
@family(op=["Dropout", "Identity"], alone=[True])
def no_op(g: Graph, op: str, alone: bool = False) -> Value:
    """Nodes that do nothing at inference, which a compiler removes, even when none is left."""
    x = g.input(*IMAGE)
    return g[op](x if alone else g.Tanh(x))


@family(beta=[0.2, 0.5])
def nearly_hard_swish(g: Graph, beta: float) -> Value:
    """x times its HardSigmoid, which is HardSwish only with a `beta` of one half."""
    x = g.input(1, 4, 5, 6, low=-4, high=4)
    return g.Mul(x, g.HardSigmoid(x, alpha=1 / 6, beta=beta))


@family(divisor=[6, 9])
def hard_swish_divided_by(g: Graph, divisor: int) -> Value:
    """A spelled-out HardSwish, and the same nodes with another divisor."""
    x = g.input(1, 4, 5, 6, low=-4, high=4)
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), float(divisor))


@family(after=["Conv", "DepthToSpace"])
def clip_by_input(g: Graph, after: str) -> Value:
    """A Clip whose upper bound is an input, which a compiler can't fold into the layer before."""
    x = g.input(1, 4, 8, 7)
    if after == "Conv":
        y = g.Conv(x, g.weight(2, 4, 1, 1), kernel_shape=[1, 1])
    else:
        y = g.DepthToSpace(x, blocksize=2)
    return g.Clip(y, 0.0, g.input(values=0.5))


@family(rank=[4, 5])
def clip_by_input_at_rank(g: Graph, rank: int) -> Value:
    """A Clip alone whose lower bound is an input."""
    return g.Clip(g.input(*(1, 5, 4, 3, 2)[:rank]), g.input(values=-0.25))


@family()
def prelu_of_a_scalar(g: Graph) -> Value:
    """PRelu of a tensor with no axis, and so with no channels."""
    return g.PRelu(g.ReduceMin(g.input(3, 4), keepdims=0), g.const(0.25))
