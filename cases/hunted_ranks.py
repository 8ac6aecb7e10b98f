"""Faults that `opmatrix fuzz` found at the ranks that a chip's layout has no room for."""

from opmatrix import Graph, Value, family


@family()
def padded_max_pool_1d(g: Graph) -> Value:
    """A 1-D MaxPool of negative values, which a padding of zeros would replace."""
    x = g.input(9, 1, 4, low=-2, high=-1)
    return g.MaxPool(x, kernel_shape=[5], pads=[2, 2], strides=[1])


@family()
def padded_average_3d(g: Graph) -> Value:
    """A 3-D AveragePool that leaves its padding out of the count."""
    window = {"kernel_shape": [3, 3, 5], "strides": [1, 1, 1], "pads": [1, 1, 2] * 2}
    return g.AveragePool(g.input(1, 1, 3, 3, 8), count_include_pad=0, **window)


@family()
def pad_channels_at_rank3(g: Graph) -> Value:
    """A Pad of both the channels and the length of a signal."""
    return g.Pad(g.input(1, 1, 4), pads=[0, 1, 1, 0, 1, 2])


@family()
def softmax_then_dense(g: Graph) -> Value:
    """A Softmax at rank 5 that is flattened for a Gemm."""
    flat = g.Reshape(g.Softmax(g.input(2, 6, 2, 3, 4), axis=-1), [72, 4])
    return g.Gemm(flat, g.weight(32, 4), transB=1)


@family()
def repeated_heads(g: Graph) -> Value:
    """Expand and Reshape, as grouped attention repeats its heads, but at rank 3."""
    return g.Reshape(g.Expand(g.input(1, 12, 9), [1, 2, 12, 9]), [1, 24, 9])


@family(op=["Conv", "ConvTranspose"])
def same_padding_1d(g: Graph, op: str) -> Value:
    """A 1-D convolution with `auto_pad`, which a compiler turns into a 2-D one with `pads`."""
    window = {"kernel_shape": [2], "strides": [1], "dilations": [1], "auto_pad": "SAME_UPPER"}
    output: Value = g[op](g.input(1, 3, 16), g.weight(3, 3, 2), g.weight(3), **window)
    return output


@family()
def same_average_3d(g: Graph) -> Value:
    """A 3-D AveragePool with `auto_pad`."""
    window = {"kernel_shape": [3, 3, 3], "strides": [2, 2, 2], "auto_pad": "SAME_UPPER"}
    return g.AveragePool(g.input(1, 2, 4, 5, 3), count_include_pad=1, **window)


@family()
def pad_then_max_pool_3d(g: Graph) -> Value:
    """A Pad that a compiler folds into a 3-D MaxPool as if it were a 2-D one."""
    padded = g.Pad(g.input(1, 5, 2, 4, 3), [0, 0, 0, 0, 0, 0, 0, 0, 1, 0], mode="reflect")
    return g.MaxPool(padded, kernel_shape=[1, 3, 1], strides=[1] * 3, pads=[0, 1, 0, 0, 1, 0])


@family()
def conv_of_one_sample(g: Graph) -> Value:
    """A 1-D Conv of a signal of length 1, as in the gate of a 1-D squeeze and excitation."""
    return g.Conv(g.input(1, 3, 1), g.weight(17, 3, 1), g.weight(17), kernel_shape=[1], strides=[1])


@family(reshaped=[False, True])
def softmax_over_one_value(g: Graph, reshaped: bool) -> Value:
    """Softmax at rank 5 or 6 along an axis of length 1, which a compiler squeezes away."""
    x = g.Reshape(g.input(1, 6, 8, 1), [1, 1, 6, 8, 1, 1]) if reshaped else g.input(3, 2, 1, 5, 1)
    return g.Softmax(x, axis=-1)


@family(opset=[12])
def old_softmax_at_rank3(g: Graph) -> Value:
    """Softmax before opset 13, which takes all axes from `axis` on together."""
    return g.Softmax(g.input(1, 8, 5, low=-3, high=3), axis=-2)


@family()
def gather_at_rank6(g: Graph) -> Value:
    """Gather of one index along the last of six axes."""
    return g.Gather(g.input(1, 2, 3, 2, 6, 6), 1, axis=5)


@family()
def hardmax_at_rank5(g: Graph) -> Value:
    """Hardmax along an inner axis at rank 5, with a large batch."""
    values = g.rng.permutation(317 * 64).reshape(317, 4, 4, 2, 2) % 1999 / 512
    return g.Hardmax(g.input(values=values), axis=3)


@family()
def slice_between_transposes_3d(g: Graph) -> Value:
    """A Slice in a channels-last layout at rank 5."""
    last = g.Transpose(g.input(2, 6, 2, 3, 4), perm=[0, 2, 3, 4, 1])
    return g.Transpose(g.Slice(last, [0], [2], [3], [1]), perm=[0, 4, 1, 2, 3])


@family(then=["Reshape", "Clip"], opset=[17])
def scalar_result_then(g: Graph, then: str) -> Value:
    """A reduction to a scalar, which a compiler may give one axis, inside a model."""
    total = g.ReduceL1(g.input(3), axes=[0], keepdims=0)
    return g.Reshape(total, [1, 1, 1]) if then == "Reshape" else g.Clip(total, 0.0, 6.0)


@family(opset=[19])
def norm_of_a_mean(g: Graph) -> Value:
    """BatchNormalization after a mean over all axes, which keeps them."""
    mean = g.ReduceMean(g.input(1, 1, 4, low=0.5), keepdims=1, noop_with_empty_axes=0)
    return g.BatchNormalization(mean, [0.75], [0.5], [-0.5], [0.875], epsilon=1e-5)


@family()
def prelu_of_a_scalar(g: Graph) -> Value:
    """PRelu of a tensor with no axis, and so with no channels."""
    return g.PRelu(g.ReduceMin(g.input(3, 4), keepdims=0), g.const(0.25))


@family()
def top_k_at_rank5(g: Graph) -> tuple[Value, ...]:
    """TopK at rank 5, with a last axis of length 1 that a compiler squeezes away."""
    values = g.rng.permutation(144).reshape(3, 4, 2, 6, 1) / 64
    return g.TopK(g.input(values=values), [6], axis=-2, outputs=2)


@family()
def transpose_then_softmax_at_rank5(g: Graph) -> Value:
    """Softmax along an axis of length 1, after a Transpose of such axes."""
    return g.Softmax(g.Transpose(g.input(17, 1, 5, 1, 1), perm=[0, 4, 1, 2, 3]), axis=2)


@family()
def pad_of_one_value_then_pool(g: Graph) -> Value:
    """A Pad of the channels of a signal, before a global average."""
    return g.GlobalAveragePool(g.Pad(g.input(1, 1, 1), [0, 1, 2, 0, 1, 1]))


@family()
def sum_of_one_value_at_rank5(g: Graph) -> Value:
    """ReduceSum that only drops the last of five axes."""
    return g.ReduceSum(g.input(7, 3, 1, 5, 1), [4], keepdims=0)


@family()
def vectors_joined_with_constants(g: Graph) -> list[Value]:
    """A Concat of vectors and single constants, of which two are also multiplied."""
    pair, single = g.input(2), g.const([1.5])
    joined = g.Concat(g.input(20), pair, single, g.const([0.75]), g.const([-1.25]), axis=0)
    return [g.Mul(single, pair), joined]
