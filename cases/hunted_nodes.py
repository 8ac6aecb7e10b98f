"""Single nodes in which `opmatrix fuzz` found a fault, one family for each root cause."""

from opmatrix import Graph, Value, family


@family(op=["GRU", "LSTM"], fed=["W", "B"])
def recurrent_fed_weights(g: Graph, op: str, fed: str) -> Value:
    """A recurrent layer whose weights or bias are an input."""
    rows = 12 if op == "GRU" else 16
    shapes = {"W": (1, rows, 5), "R": (1, rows, 4), "B": (1, 2 * rows)}
    x = g.input(3, 1, 5)
    given = [(g.input if name == fed else g.weight)(*shape) for name, shape in shapes.items()]
    output: Value = g[op](x, *given, hidden_size=4, linear_before_reset=1 if op == "GRU" else None)
    return output


@family(opset=[14])
def gru_layout(g: Graph) -> Value:
    """A GRU with its default `layout` written out."""
    weights = g.weight(1, 24, 3), g.weight(1, 24, 8), g.weight(1, 48)
    return g.GRU(g.input(3, 5, 3), *weights, hidden_size=8, layout=0, linear_before_reset=1)


@family(rank=[4, 5])
def where_broadcast(g: Graph, rank: int) -> Value:
    """Where with a fed branch of one value, at rank 4 and 5."""
    shape = (1, 4, 7, 8) if rank == 4 else (1, 1, 1, 2, 16)
    return g.Where(g.input(*shape, dtype="bool", low=0), g.input(1), g.input(*shape))


@family()
def global_pool_of_many_channels(g: Graph) -> Value:
    """GlobalAveragePool over 65,536 channels, with a batch."""
    return g.GlobalAveragePool(g.input(2, 65536, 1, 2))


@family()
def batch_norm_fed_scale(g: Graph) -> Value:
    """BatchNormalization whose scale is an input."""
    x, scale = g.input(1, 3, 5), g.input(3, low=0.5, high=1.5)
    variance = g.rng.uniform(0.5, 2, 3)
    return g.BatchNormalization(x, scale, g.weight(3), g.weight(3), variance, epsilon=1e-5)


@family()
def quantize_by_row(g: Graph) -> Value:
    """QuantizeLinear with a scale for each row, and back."""
    scales, zeros = g.const(g.rng.uniform(0.01, 0.02, 8), "float32"), g.const([3] * 8, "int8")
    rounded = g.QuantizeLinear(g.input(3, 2, 8, 6), scales, zeros, axis=2)
    return g.DequantizeLinear(rounded, scales, zeros, axis=2)


@family(op=["Softmax", "Hardmax", "LpNormalization"], opset=[11])
def along_the_batch(g: Graph, op: str) -> Value:
    """The first axis, named from the end."""
    output: Value = g[op](g.input(3, 4), axis=-2)
    return output


@family(op=["ReduceLogSum", "ReduceLogSumExp"], opset=[18])
def reduce_nothing_but_the_log(g: Graph, op: str) -> Value:
    """With `noop_with_empty_axes`, nothing is summed, but the logarithm is still taken."""
    output: Value = g[op](g.input(3, 5, low=0.5, high=2), noop_with_empty_axes=1, keepdims=0)
    return output


@family(op=["ReduceL2", "ReduceLogSumExp", "Pow", "PRelu"], opset=[18])
def float_function_of_integers(g: Graph, op: str) -> Value:
    """Operators that ONNX also defines for int64."""
    x = g.input(2, 5, 4, dtype="int64", low=-9 if op == "PRelu" else 1, high=9)
    output: Value = g[op](x, axes=[1]) if op.startswith("Reduce") else g[op](x, [2])
    return output


@family(op=["Sinh", "Asinh"])
def hyperbolic_in_half(g: Graph, op: str) -> Value:
    """Hyperbolic functions in float16."""
    output: Value = g[op](g.input(2, 1, 4, 4, dtype="float16"))
    return output


@family(opset=[18])
def resize_last_axis(g: Graph) -> Value:
    """Resize with one scale, for the axis that `axes` names from the end."""
    return g.Resize(g.input(1, 4, 4, 2), scales=[2.0], axes=[-1], mode="nearest")


@family(op=["Resize", "GridSample"], opset=[16])
def corners_of_one_pixel(g: Graph, op: str) -> Value:
    """Aligned corners on an axis of length 1, where the usual formula divides by zero."""
    x, grid = g.input(1, 3, 2, 1), "align_corners"
    if op == "Resize":
        return g.Resize(x, sizes=[1, 3, 4, 1], mode="linear", coordinate_transformation_mode=grid)
    points = g.rng.uniform(-1, 1, (1, 4, 4, 2)).astype("float32")
    return g.GridSample(x, g.const(points), align_corners=1, padding_mode="reflection")


@family()
def one_hot_depth_in_a_vector(g: Graph) -> Value:
    """OneHot whose depth is a vector of one value, and not a scalar."""
    return g.OneHot(g.input(6, dtype="int64", low=0, high=3), g.const([4]), g.const([0.0, 1.0]))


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
def quantize_to_an_output(g: Graph) -> Value:
    """QuantizeLinear as an output, of values that fp16 holds exactly and that must round up."""
    values = (g.rng.integers(-40, 40, (1, 2, 6, 5)) + 0.75) / 16
    return g.QuantizeLinear(g.input(values=values), g.const(0.0625), g.const(128, "uint8"))


@family(opset=[17])
def layer_norm_statistics(g: Graph) -> tuple[Value, ...]:
    """LayerNormalization with its optional outputs, the mean and the inverse deviation."""
    x, gain = g.input(1, 8, 2, 16), g.rng.uniform(0.5, 1.5, 16)
    return g.LayerNormalization(x, gain, axis=-1, epsilon=1e-5, outputs=3)
