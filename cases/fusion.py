"""Runs of two to five nodes that compilers merge, reorder or rewrite."""

import math

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
IMAGE = (1, 4, 6, 6)


def conv(g: Graph, x: Value, kind: str = "dense") -> Value:
    if kind == "transposed":
        return g.ConvTranspose(x, g.weight(4, 4, 2, 2), g.weight(4), strides=[2, 2])
    group = 4 if kind == "depthwise" else 1
    return g.Conv(x, g.weight(4, 4 // group, 3, 3), g.weight(4), group=group, pads=[1] * 4)


def batch_norm(g: Graph, x: Value) -> Value:
    # One scale is negative, so that the norm can't be moved across a Relu or a MaxPool.
    scale, variance = [1.2, -0.8, 0.6, 1.0], [0.5, 1.0, 1.5, 0.8]
    return g.BatchNormalization(x, scale, g.weight(4), g.weight(4), variance)


def activate(g: Graph, x: Value, name: str) -> Value:
    """An operator of that name, or an activation as exporters spell it out."""
    match name:
        case "relu6":
            return g.Clip(x, min=0, max=6)
        case "silu":
            return g.Mul(x, g.Sigmoid(x))
        case "hardswish":
            return g.Div(g.Mul(x, g.Clip(g.Add(x, 3), min=0, max=6)), 6)
        case "mish":
            return g.Mul(x, g.Tanh(g.Softplus(x)))
        case "gelu":
            return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1)), 0.5)
        case "leaky":
            return g.Max(x, g.Mul(x, 0.2))
        case "prelu":
            return g.PRelu(x, g.weight(4, 1, 1))
    return g[name](x)


@family(
    kind=["dense", "depthwise", "transposed"],
    then=["Relu", "relu6", "silu", "hardswish", "mish", "gelu", "leaky", "prelu"],
    norm=[False, True],
    pairs=True,
)
def conv_activation(g: Graph, kind: str, then: str, norm: bool) -> Value:
    """A convolution, its batch norm and its activation, which become one layer."""
    y = conv(g, g.input(*IMAGE, low=-6, high=6), kind)
    return activate(g, batch_norm(g, y) if norm else y, then)


@family(
    op=["Add", "Sub", "Mul", "Div"],
    form=["channel", "column"],
    place=["after", "before", "flipped"],
    pairs=True,
)
def conv_constant(g: Graph, op: str, form: str, place: str) -> Value:
    """A constant beside a padded convolution, which only some forms let fold into the weights."""
    x = g.input(*IMAGE)
    constant = g.rng.uniform(0.5, 2, (4, 1, 1) if form == "channel" else (6,))
    if place == "before":
        return conv(g, g[op](x, constant))
    if place == "after":
        return g[op](conv(g, x), constant)
    y = conv(g, x)
    return g[op](constant, g.Add(y, 5) if op == "Div" else y)


@family(fill=["zero", "one", "reflect", "edge"], then=["Conv", "MaxPool", "AveragePool"])
def pad_then(g: Graph, fill: str, then: str) -> Value:
    """A Pad before a window, which may become the window's own padding only if they fill alike."""
    x, pads = g.input(*IMAGE, low=-2, high=0.5), [0, 0, 1, 0, 0, 0, 1, 2]
    if fill in ("zero", "one"):
        padded = g.Pad(x, pads, int(fill == "one"))
    else:
        padded = g.Pad(x, pads, mode=fill)
    if then == "Conv":
        return g.Conv(padded, g.weight(4, 4, 3, 3))
    return g[then](padded, kernel_shape=[3, 3])


@family(after=["Relu", "MaxPool", "Gemm", "Concat"])
@family(after=[None])
def batch_norm_placed(g: Graph, after: str | None) -> Value:
    """A batch norm that follows something other than a convolution, or comes before one."""
    match after:
        case None:
            return conv(g, batch_norm(g, g.input(*IMAGE)))
        case "Gemm":
            y = g.Gemm(g.input(3, 6), g.weight(4, 6), g.weight(4), transB=1)
        case "Concat":
            y = g.Concat(g.input(1, 1, 6, 6), g.input(1, 3, 6, 6), axis=1)
        case _:
            window = {"kernel_shape": [2, 2]} if after == "MaxPool" else {}
            y = g[after](conv(g, g.input(*IMAGE)), **window)
    return batch_norm(g, y)


@family(then=["Relu", "silu", "Conv"], use=["output", "added"])
def shared_tensor(g: Graph, then: str, use: str) -> list[Value]:
    """A tensor with a second use, which must outlive a fusion with its first."""
    y = conv(g, g.input(*IMAGE))
    z = conv(g, y) if then == "Conv" else activate(g, y, then)
    return [z, y] if use == "output" else [g.Add(z, y)]


@family(op=["Relu", "Softmax", "ReduceMean", "Concat", "Add", "Pad", "Slice", "Transpose"])
def between_transposes(g: Graph, op: str) -> Value:
    """A node between NHWC and NCHW, whose axes must move if the Transposes are cancelled."""
    y = g.Transpose(g.input(1, 4, 5, 6, low=-2, high=2), perm=[0, 2, 3, 1])
    match op:
        case "ReduceMean":
            y = g.ReduceMean(y, axes=[1])
        case "Concat":
            y = g.Concat(y, g.Neg(y), axis=2)
        case "Add":
            y = g.Add(y, g.weight(4))
        case "Pad":
            y = g.Pad(y, [0, 1, 0, 0, 0, 0, 2, 1])
        case "Slice":
            y = g.Slice(y, [1], [3], [3])
        case _:
            y = g[op](y)
    return g.Transpose(y, perm=[0, 3, 1, 2])


@family(
    first=["Sub", "Mul", "Div"], second=["Add", "Sub", "Div"], flipped=[False, True], pairs=True
)
def constant_chain(g: Graph, first: str, second: str, flipped: bool) -> Value:
    """Two operators with constants, which fold into one only if their order is respected."""
    y = g.input(*IMAGE, low=1, high=3)
    for op, constant in [(first, 4), (second, 2.5)]:
        y = g[op](constant, y) if flipped else g[op](y, constant)
    return y


@family(first=["Relu", "relu6", "Abs", "Neg"], second=["Relu", "LeakyRelu", "relu6"])
def activation_chain(g: Graph, first: str, second: str) -> Value:
    """Two activations in a row, of which a compiler may keep the wrong one."""
    return activate(g, activate(g, g.input(*IMAGE, low=-9, high=9), first), second)


@family(shape=[(1, 8), (1, 5, 8), (2, 3, 5, 8)], then=["Relu", "gelu"])
def dense_layer(g: Graph, shape: Shape, then: str) -> Value:
    """MatMul, Add and an activation, which become a Gemm or a 1×1 convolution."""
    return activate(g, g.Add(g.MatMul(g.input(*shape), g.weight(8, 12)), g.weight(12)), then)


@family(second=["dense", "depthwise", "transposed"])
def conv_pair(g: Graph, second: str) -> Value:
    """A pointwise convolution with a bias before a padded one: merging them changes the border."""
    return conv(g, g.Conv(g.input(*IMAGE), g.weight(4, 4, 1, 1), g.weight(4)), second)


@family(order=[(0, 1, 2), (2, 0, 1), (0, 2)], axis=[1, 3])
def split_concat(g: Graph, order: Shape, axis: int) -> Value:
    """Split then Concat, which cancel only if every part comes back in its place."""
    parts = g.Split(g.Relu(g.input(1, 6, 4, 6)), axis=axis, outputs=3)
    return g.Concat(*(parts[index] for index in order), axis=axis)


@family(index=["scalar", "matrix"])
def conv_then_gather(g: Graph, index: str) -> Value:
    """A Gather of channels, which a compiler folds into the Conv before it."""
    y = g.Conv(g.input(1, 4, 6, 5), g.weight(4, 2, 3, 3), g.weight(4), group=2, kernel_shape=[3, 3])
    return g.Gather(y, 3 if index == "scalar" else [[1, 3, 2], [0, 0, 2]], axis=1)


@family()
def conv_with_fed_bias_then_slices(g: Graph) -> list[Value]:
    """A Conv that a compiler divides in two for its slices, and whose bias is an input."""
    y = g.Conv(g.input(1, 4, 5, 12), g.weight(6, 4, 1, 1), g.input(6), kernel_shape=[1, 1])
    return [g.Slice(y, [0], [5], [1]), g.Slice(y, [5], [6], [1])]


@family(opset=[18])
def conv_fed_then_norm(g: Graph) -> Value:
    """A Conv whose weights are an input, so that the norm after it can't be folded in."""
    y = g.Conv(g.input(1, 1, 4, 8, 9), g.input(2, 1, 3, 3, 3), g.weight(2), kernel_shape=[3] * 3)
    scale, variance = g.rng.uniform(0.5, 1.5, (2, 2))
    return g.BatchNormalization(y, scale, g.weight(2), g.weight(2), variance, epsilon=1e-5)


@family()
def conv_with_fed_bias_then_transpose(g: Graph) -> Value:
    """A detector's head, whose Transpose a compiler folds into the weights and the bias."""
    y = g.Conv(
        g.input(1, 8, 5, 9), g.weight(64, 1, 1, 1), g.input(64), group=8, kernel_shape=[1, 1]
    )
    return g.Transpose(g.Reshape(y, [1, 4, 16, -1]), perm=[0, 2, 1, 3])


@family()
def concat_then_conv_with_fed_bias(g: Graph) -> Value:
    """A Conv that a compiler divides among the parts of a Concat, and whose bias is an input."""
    joined = g.Concat(*(g.input(2, 4, 4, 6) for _ in range(3)), axis=1)
    return g.Conv(joined, g.weight(16, 12, 1, 1), g.input(16), kernel_shape=[1, 1])
