"""Softmax and LogSoftmax, by their axes and sizes."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]


@family(op=["Softmax", "LogSoftmax"], axis=[1, 2, -1, None], opset=[11, 13])
@family(op=["Softmax"], axis=[0])
@family(op=["Softmax"], axis=[1], opset=[9, 12])
def softmax(g: Graph, op: str, axis: int | None) -> Value:
    """Each axis and the default. Before opset 13 it spans every axis from that one on."""
    return g[op](g.input(2, 4, 3, 5, low=-3, high=3), axis=axis)


@family(
    shape=[(7,), (1, 1000), (2, 8193), (1, 3, 197), (1, 2, 3, 4, 5), (1, 8400, 3), (1, 2, 91, 91)]
)
def softmax_size(g: Graph, shape: Shape) -> Value:
    """Softmax over the last axis, by rank and length."""
    logits = g.rng.uniform(-2, 2, shape)
    # Peaks at both ends stay far above fp16's smallest numbers, and show a row that is cut short.
    logits[..., [0, -1]] += 6
    return g.Softmax(g.input(values=logits), axis=-1)


@family(op=["Softmax", "LogSoftmax"], offset=[100, -100])
def softmax_offset(g: Graph, op: str, offset: int) -> Value:
    """Logits whose exponentials overflow or vanish unless the largest is taken off first."""
    return g[op](g.input(values=g.rng.integers(-3, 4, (4, 8)) + offset), axis=-1)


@family(op=["Softmax", "Hardmax", "LpNormalization"], opset=[11])
def along_the_batch(g: Graph, op: str) -> Value:
    """The first axis, named from the end."""
    output: Value = g[op](g.input(3, 4), axis=-2)
    return output


@family(opset=[12])
def old_softmax_at_rank3(g: Graph) -> Value:
    """Softmax before opset 13, which takes all axes from `axis` on together."""
    return g.Softmax(g.input(1, 8, 5, low=-3, high=3), axis=-2)


@family(reshaped=[False, True])
def softmax_over_one_value(g: Graph, reshaped: bool) -> Value:
    """Softmax at rank 5 or 6 along an axis of length 1, which a compiler squeezes away."""
    x = g.Reshape(g.input(1, 6, 8, 1), [1, 1, 6, 8, 1, 1]) if reshaped else g.input(3, 2, 1, 5, 1)
    return g.Softmax(x, axis=-1)


@family()
def softmax_then_dense(g: Graph) -> Value:
    """A Softmax at rank 5 that is flattened for a Gemm."""
    flat = g.Reshape(g.Softmax(g.input(2, 6, 2, 3, 4), axis=-1), [72, 4])
    return g.Gemm(flat, g.weight(32, 4), transB=1)


@family()
def transpose_then_softmax_at_rank5(g: Graph) -> Value:
    """Softmax along an axis of length 1, after a Transpose of such axes."""
    return g.Softmax(g.Transpose(g.input(17, 1, 5, 1, 1), perm=[0, 4, 1, 2, 3]), axis=2)
