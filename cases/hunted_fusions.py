"""Patterns of several nodes in which `opmatrix fuzz` found a fault, one for each root cause."""

import numpy as np
import onnx

from opmatrix import Graph, Value, family

FLOAT = onnx.TensorProto.FLOAT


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
def constant_as_output(g: Graph) -> list[Value]:
    """An output that folds to a constant, beside one that doesn't."""
    return [g.Relu(g.input(1, 4, 6, 5)), g.Neg(g.weight(4, 4, 1, 1))]


@family()
def transpose_then_wider_constant(g: Graph) -> Value:
    """A Transpose before a product with a constant of a higher rank."""
    turned = g.Transpose(g.input(2, 4, 17, 12), perm=[2, 0, 3, 1])
    return g.Mul(turned, g.rng.uniform(0.5, 1.5, (1, 17, 2, 12, 4)))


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


@family(then=["LogSoftmax", "Gather"], opset=[17])
def transpose_moved_past(g: Graph, then: str) -> Value:
    """A Transpose that a compiler moves behind a node whose axis is named from the end."""
    if then == "LogSoftmax":
        return g.LogSoftmax(g.Transpose(g.input(2, 17, 12), perm=[0, 2, 1]), axis=-1)
    return g.Gather(g.Transpose(g.input(1, 16, 7, 2), perm=[0, 2, 3, 1]), [7], axis=-1)


@family(index=["scalar", "matrix"])
def conv_then_gather(g: Graph, index: str) -> Value:
    """A Gather of channels, which a compiler folds into the Conv before it."""
    y = g.Conv(g.input(1, 4, 6, 5), g.weight(4, 2, 3, 3), g.weight(4), group=2, kernel_shape=[3, 3])
    return g.Gather(y, 3 if index == "scalar" else [[1, 3, 2], [0, 0, 2]], axis=1)


@family(beta=[0.2, 0.5])
def nearly_hard_swish(g: Graph, beta: float) -> Value:
    """x times its HardSigmoid, which is HardSwish only with a `beta` of one half."""
    x = g.input(1, 4, 5, 6, low=-4, high=4)
    return g.Mul(x, g.HardSigmoid(x, alpha=1 / 6, beta=beta))


@family(opset=[17])
def rms_norm_with_one_shift(g: Graph) -> Value:
    """A spelled-out RMS norm with a gain for each value, and one shift for all."""
    x = g.input(1, 3, 8)
    root = g.Sqrt(g.ReduceMean(g.Mul(x, x), axes=[-1], keepdims=1))
    return g.Add(g.Mul(g.Div(x, root), g.rng.uniform(0.5, 1.5, 8)), [-0.75])


@family()
def same_tensor_joined_twice(g: Graph) -> Value:
    """A Concat that reads one squeezed tensor several times."""
    squeezed = g.Squeeze(g.input(1, 4, 6, 6), [0])
    return g.Concat(squeezed, g.input(3, 6, 6), squeezed, g.input(3, 6, 6), squeezed, axis=0)


@family()
def gather_between_reshapes(g: Graph) -> Value:
    """A Gather that repeats the one value of the last axis."""
    repeated = g.Gather(g.Reshape(g.input(1, 5, 16, 1), [1, 80, 1]), [0] * 5, axis=-1)
    return g.Reshape(repeated, [1, -1])


@family()
def indices_also_cast(g: Graph) -> list[Value]:
    """An ArgMin that drops its axis, and is both an output and the input of a Cast."""
    values = g.rng.permutation(4 * 4 * 9).reshape(1, 4, 4, 9) / 64
    least = g.ArgMin(g.input(values=values), axis=1, keepdims=0)
    return [least, g.Cast(least, to=FLOAT)]


@family()
def pad_channels_then_pool(g: Graph) -> Value:
    """A Pad of the channels too, which can't be folded into the MaxPool after it."""
    padded = g.Pad(g.input(1, 8, 9, 8), [0, 1, 0, 1, 0, 0, 1, 1], mode="constant")
    return g.Relu(g.MaxPool(padded, kernel_shape=[3, 3], strides=[2, 2], pads=[0] * 4))


@family(opset=[9])
def pad_wider_than_the_window(g: Graph) -> Value:
    """A Pad that, folded into the AveragePool after it, is wider than the window."""
    padded = g.Pad(g.input(1, 4, 16, 3), pads=[0, 0, 2, 1, 0, 0, 2, 1], mode="constant")
    return g.AveragePool(padded, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4)


@family(opset=[12])
def sums_split(g: Graph) -> tuple[Value, ...]:
    """A Split of a vector, which a compiler moves before the sum and the Gemm that made it."""
    y = g.Gemm(g.input(3, 12), g.weight(12, 16), g.weight(16))
    return g.Split(g.ReduceSum(y, axes=[-1], keepdims=0), split=[1, 2], axis=0, outputs=2)


@family(opset=[11])
def equal_split_of_one_hot(g: Graph) -> Value:
    """A Split with no sizes, of a tensor whose shape a compiler fails to infer."""
    hot = g.OneHot(g.input(6, dtype="int64", low=0, high=3), [4], g.const([-1.0, 2.0]), axis=-2)
    return g.Split(hot, axis=0)


@family(opset=[12])
def input_of_gru_and_product(g: Graph) -> list[Value]:
    """One input that a GRU and a MatMul both read, each in a layout of its own."""
    x, weights = g.input(1, 8, 16), (g.weight(1, 24, 16), g.weight(1, 24, 8), g.weight(1, 48))
    states = g.GRU(x, *weights, None, g.input(1, 8, 8), hidden_size=8, linear_before_reset=1)
    return [g.MatMul(g.input(1, 1, 8), x), states]


@family(opset=[14])
def pads_as_torch_works_them_out(g: Graph) -> Value:
    """PyTorch's export of `pad`, which fills up, reverses and transposes its list of widths."""
    widths = g.const([1, 2, 0, 1])
    missing = g.Sub(g.const([8]), g.Gather(g.Shape(widths), [0], axis=0))
    zeros = g.ConstantOfShape(missing, value=np.zeros(1, np.int64))
    pairs = g.Slice(g.Reshape(g.Concat(widths, zeros, axis=0), [-1, 2]), [-1], [-9], [0], [-1])
    return g.Pad(g.input(1, 3, 5, 4), g.Reshape(g.Transpose(pairs, perm=[1, 0]), [-1]))


@family()
def max_of_two_constants(g: Graph) -> Value:
    """A Max of constants of different shapes, which an importer works out itself."""
    return g.Add(g.input(1, 4, 5, 1), g.Max(g.const([[[[-0.25]]]]), g.weight(1, 4, 5, 1)))


@family(divisor=[6, 9])
def hard_swish_divided_by(g: Graph, divisor: int) -> Value:
    """A spelled-out HardSwish, and the same nodes with another divisor."""
    x = g.input(1, 4, 5, 6, low=-4, high=4)
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), float(divisor))


@family()
def running_sum_of_a_pair(g: Graph) -> Value:
    """CumSum of one value that is joined to itself."""
    x = g.input(1, 1)
    return g.CumSum(g.Concat(x, x, axis=-1), -1)


@family(opset=[14])
def running_sums_both_ways(g: Graph) -> Value:
    """Two CumSums along one axis, of which the second runs backwards."""
    return g.CumSum(g.CumSum(g.input(1, 8, 3, 4), 2), -2, reverse=1)


@family()
def largest_of_the_means(g: Graph) -> Value:
    """A mean over the batch and the rows, and a maximum over all that is left."""
    return g.ReduceMax(g.ReduceMean(g.input(1, 12, 2, 3), axes=[0, 2], keepdims=1), keepdims=1)


@family(opset=[18])
def transpose_then_pad_by_axes(g: Graph) -> Value:
    """A Transpose that a compiler moves behind a Pad with `axes`."""
    return g.Pad(g.Transpose(g.input(2, 9), perm=[1, 0]), [1, 0], None, [1], mode="constant")


@family()
def scatter_a_whole_item(g: Graph) -> list[Value]:
    """ScatterND of one item of the batch, which two nodes then read."""
    y = g.ScatterND(g.input(2, 12, 3), g.const([[1]]), g.input(1, 12, 3))
    return [g.Neg(y), g.Reshape(g.Gather(y, [2], axis=-1), [2, 12, -1])]


@family()
def concat_then_sparse_max_pool(g: Graph) -> Value:
    """A MaxPool of one value with a stride of 24, which a compiler divides into several."""
    joined = g.Concat(g.input(4, 1, 24, 27), g.input(4, 1, 1, 27), axis=2)
    return g.MaxPool(joined, kernel_shape=[1, 1], strides=[24, 24], pads=[0] * 4)


@family()
def negated_norm_with_a_gain(g: Graph) -> Value:
    """All nine nodes of a layer norm, but with `mean - x`, which a fusion must not overlook."""
    x = g.input(1, 4, 4, 16)
    centred = g.Sub(g.ReduceMean(x, axes=[-1], keepdims=1), x)
    variance = g.ReduceMean(g.Pow(centred, 2.0), axes=[-1], keepdims=1)
    normed = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(normed, g.rng.uniform(0.5, 1.5, 16)), g.weight(16))


@family()
def transposed_times_a_vector(g: Graph) -> Value:
    """A Transpose of square matrices, which a compiler folds into their product with a vector."""
    return g.MatMul(g.Transpose(g.input(3, 8, 8), perm=[0, 2, 1]), g.input(8))
