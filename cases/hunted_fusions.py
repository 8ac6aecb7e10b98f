"""Patterns of several nodes in which `opmatrix fuzz` found a fault, one for each root cause."""

import onnx

from opmatrix import Graph, Value, family

FLOAT = onnx.TensorProto.FLOAT


@family(after=["Conv", "DepthToSpace"])
def clip_by_input(g: Graph, after: str) -> Value:
    """A Clip whose upper bound is an input, which a compiler can't fold into the layer before."""
    x = g.input(1, 4, 8, 7)
    if after == "Conv":
        y = g.Conv(x, g.weight(2, 4, 1, 1), kernel_shape=[1, 1])
    else:
        y = g.DepthToSpace(x, blocksize=2)
    return g.Clip(y, 0.0, g.input(values=0.5))


@family(subtracts=["mean", "input"], opset=[18])
def spelled_out_norm(g: Graph, subtracts: str) -> Value:
    """A layer norm in single nodes, and its negative, which looks the same to a careless fusion."""
    x = g.input(1, 6, 16)
    mean = g.ReduceMean(x, axes=[-1], keepdims=1)
    centred = g.Sub(x, mean) if subtracts == "mean" else g.Sub(mean, x)
    variance = g.ReduceMean(g.Mul(centred, centred), axes=[-1], keepdims=1)
    return g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))


@family()
def rotate_half(g: Graph) -> Value:
    """A rotary embedding's swap of two parts, at an odd width and with no product after it."""
    x = g.input(1, 16, 4, 5)
    first, second = g.Slice(x, [0], [2], [-1]), g.Slice(x, [2], [5], [-1])
    return g.Concat(g.Neg(second), first, axis=-1)


@family(axis=[0, 1])
def focus_joined_along(g: Graph, axis: int) -> Value:
    """YOLOv5's four strided slices, joined along the channels as usual, or along the batch."""
    x = g.input(1, 16, 8, 8)
    starts = [[0, 0], [1, 0], [0, 1], [1, 1]]
    return g.Concat(*(g.Slice(x, each, [8, 8], [2, 3], [2, 2]) for each in starts), axis=axis)


@family()
def conv_with_fed_bias_then_slices(g: Graph) -> list[Value]:
    """A Conv that a compiler divides in two for its slices, and whose bias is an input."""
    y = g.Conv(g.input(1, 4, 5, 12), g.weight(6, 4, 1, 1), g.input(6), kernel_shape=[1, 1])
    return [g.Slice(y, [0], [5], [1]), g.Slice(y, [5], [6], [1])]


@family()
def constant_as_output(g: Graph) -> list[Value]:
    """An output that folds to a constant, beside one that doesn't."""
    return [g.Relu(g.input(1, 4, 6, 5)), g.Neg(g.weight(4, 4, 1, 1))]


@family()
def repeated_heads(g: Graph) -> Value:
    """Expand and Reshape, as grouped attention repeats its heads, but at rank 3."""
    return g.Reshape(g.Expand(g.input(1, 12, 9), [1, 2, 12, 9]), [1, 24, 9])


@family()
def transpose_then_wider_constant(g: Graph) -> Value:
    """A Transpose before a product with a constant of a higher rank."""
    turned = g.Transpose(g.input(2, 4, 17, 12), perm=[2, 0, 3, 1])
    return g.Mul(turned, g.rng.uniform(0.5, 1.5, (1, 17, 2, 12, 4)))


@family()
def softmax_then_dense(g: Graph) -> Value:
    """A Softmax at rank 5 that is flattened for a Gemm."""
    flat = g.Reshape(g.Softmax(g.input(2, 6, 2, 3, 4), axis=-1), [72, 4])
    return g.Gemm(flat, g.weight(32, 4), transB=1)


@family()
def idle_split(g: Graph) -> list[Value]:
    """A Split into one part, of a tensor that is also an output."""
    y = g.Relu(g.input(1, 4, 6, 5))
    return [y, g.Split(y, [4], axis=1)]


@family()
def choice_by_constant(g: Graph) -> Value:
    """A Where that a constant mask of one value turns into a constant."""
    return g.Sigmoid(g.Where(g.const([False], "bool"), g.input(1), g.const([-0.9])))


@family(then=["Sqrt", "Neg"])
def arithmetic_on_a_shape(g: Graph, then: str) -> Value:
    """Sizes that are used as numbers, as attention divides by the root of its width."""
    x = g.input(1, 12, 9)
    sizes = g.Shape(x)
    if then == "Neg":
        return g.Mul(x, g.Cast(g.Gather(g.Neg(sizes), -1), to=FLOAT))
    return g.Div(x, g.Sqrt(g.Cast(g.Gather(sizes, -1), to=FLOAT)))
