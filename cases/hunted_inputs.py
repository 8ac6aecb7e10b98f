"""Faults that `opmatrix fuzz` found where an operand that is usually a constant is an input."""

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


@family(rank=[4, 5])
def where_broadcast(g: Graph, rank: int) -> Value:
    """Where with a fed branch of one value, at rank 4 and 5."""
    shape = (1, 4, 7, 8) if rank == 4 else (1, 1, 1, 2, 16)
    return g.Where(g.input(*shape, dtype="bool", low=0), g.input(1), g.input(*shape))


@family()
def batch_norm_fed_scale(g: Graph) -> Value:
    """BatchNormalization whose scale is an input."""
    x, scale = g.input(1, 3, 5), g.input(3, low=0.5, high=1.5)
    variance = g.rng.uniform(0.5, 2, 3)
    return g.BatchNormalization(x, scale, g.weight(3), g.weight(3), variance, epsilon=1e-5)


@family(after=["Conv", "DepthToSpace"])
def clip_by_input(g: Graph, after: str) -> Value:
    """A Clip whose upper bound is an input, which a compiler can't fold into the layer before."""
    x = g.input(1, 4, 8, 7)
    if after == "Conv":
        y = g.Conv(x, g.weight(2, 4, 1, 1), kernel_shape=[1, 1])
    else:
        y = g.DepthToSpace(x, blocksize=2)
    return g.Clip(y, 0.0, g.input(values=0.5))


@family()
def conv_with_fed_bias_then_slices(g: Graph) -> list[Value]:
    """A Conv that a compiler divides in two for its slices, and whose bias is an input."""
    y = g.Conv(g.input(1, 4, 5, 12), g.weight(6, 4, 1, 1), g.input(6), kernel_shape=[1, 1])
    return [g.Slice(y, [0], [5], [1]), g.Slice(y, [5], [6], [1])]


@family(op=["Conv", "ConvTranspose"], fed=["W", "B"])
def grouped_conv_fed(g: Graph, op: str, fed: str) -> Value:
    """A grouped convolution whose weights or bias are an input."""
    x, shapes = g.input(1, 4, 6, 5), {"W": (4, 2, 3, 3), "B": (4,)}
    given = [(g.input if name == fed else g.weight)(*shape) for name, shape in shapes.items()]
    output: Value = g[op](x, *given, group=2, kernel_shape=[3, 3], strides=[1, 1])
    return output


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
def gemm_fed_bias(g: Graph) -> Value:
    """A Gemm with `transA` whose bias is an input."""
    return g.Gemm(g.input(1, 8), g.weight(1, 4), g.input(4), transA=1, alpha=1.0, beta=1.0)


@family(rank=[4, 5])
def clip_by_input_at_rank(g: Graph, rank: int) -> Value:
    """A Clip alone whose lower bound is an input."""
    return g.Clip(g.input(*(1, 5, 4, 3, 2)[:rank]), g.input(values=-0.25))


@family(then=["Add", "Mul"])
def outer_product_then(g: Graph, then: str) -> Value:
    """A product of two inputs over an axis of length 1, and a constant that can't be folded in."""
    if then == "Add":
        return g.Add(g.MatMul(g.input(1, 6, 1, 1, 1), g.input(1, 6)), g.weight(6))
    return g.Mul(g.MatMul(g.input(8, 1), g.input(1, 2)), [[-1.25, 0.75]])


@family(channels=[1, 2])
def image_times_fed_matrix(g: Graph, channels: int) -> Value:
    """MatMul of a tensor of rank 4 and a matrix that is an input."""
    return g.MatMul(g.input(1, channels, 6, 5), g.input(5, 8))


@family(opset=[11])
def recurrent_constant_sequence(g: Graph) -> Value:
    """An LSTM over a constant sequence, from states that are inputs."""
    weights = g.weight(1, 12, 12), g.weight(1, 12, 3), g.weight(1, 24)
    states = g.input(1, 10, 3), g.input(1, 10, 3)
    return g.LSTM(g.weight(2, 10, 12), *weights, None, *states, hidden_size=3)


@family(dtype=["int32", "int64"])
def integer_division_by_input(g: Graph, dtype: str) -> Value:
    """Div by integers that are an input, for which a compiler's made-up values may hold a zero."""
    return g.Div(
        g.input(1, 8, dtype=dtype, low=5, high=50), g.input(1, 1, dtype=dtype, low=2, high=4)
    )


@family()
def concat_then_conv_with_fed_bias(g: Graph) -> Value:
    """A Conv that a compiler divides among the parts of a Concat, and whose bias is an input."""
    joined = g.Concat(*(g.input(2, 4, 4, 6) for _ in range(3)), axis=1)
    return g.Conv(joined, g.weight(16, 12, 1, 1), g.input(16), kernel_shape=[1, 1])


@family()
def transposed_conv_1d_fed_bias(g: Graph) -> Value:
    """A 1-D ConvTranspose whose bias is an input."""
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    return g.ConvTranspose(g.input(1, 32, 3), g.weight(32, 16, 3), g.input(16), **window)


@family()
def negated_operand_of_a_product(g: Graph) -> Value:
    """A Neg before a MatMul of two inputs, which has no weights to fold it into."""
    return g.MatMul(g.input(6, 13, 1), g.Neg(g.input(1, 35)))
