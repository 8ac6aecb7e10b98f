"""Operators whose result depends on which value is larger. Their inputs have clear winners."""

import numpy as np
from onnx import TensorProto

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]


def ranked(g: Graph, shape: Shape, axis: int) -> Value:
    """Along `axis`, evenly spaced values in a random order."""
    ranks = g.rng.random(shape).argsort(axis)
    return g.input(values=2 * (ranks + 1) / shape[axis] - 0.9)


@family(op=["ArgMax", "ArgMin"], axis=[1, -1, 2, 0], keep=[True, False], opset=[11, 13], pairs=True)
def arg_extreme(g: Graph, op: str, axis: int, keep: bool) -> Value:
    """The index of the largest or smallest value along each axis."""
    return g[op](ranked(g, (3, 5, 4, 6), axis), axis=axis, keepdims=int(keep))


@family(op=["ArgMax", "ArgMin"], last=[False, True])
def arg_extreme_tie(g: Graph, op: str, last: bool) -> Value:
    """Exact ties, where the spec names the first index or, with a flag, the last."""
    x = g.input(values=g.rng.integers(-1, 2, (1, 8, 4, 5)))
    return g[op](x, axis=1, select_last_index=int(last))


@family(classes=[21, 257, 2050, 65537])
def arg_max_classes(g: Graph, classes: int) -> Value:
    """Winners at indices that int8, fp16 or int16 can't hold."""
    scores = g.rng.uniform(-1, 0, (3, classes))
    scores[range(3), [classes - 1, 1, classes // 2]] = 1
    return g.ArgMax(g.input(values=scores), axis=1, keepdims=0)


@family(k=[1, 3, 6], axis=[-1, 1], largest=[True, False], rank=[2, 4], pairs=True)
@family(k=[3], axis=[1], largest=[True], rank=[2], opset=[9, 10])
def top_k(g: Graph, k: int, axis: int, largest: bool, rank: int) -> tuple[Value, ...]:
    """The k best values with their int64 indices. k became an input at opset 10."""
    x = ranked(g, (3, 6, 2, 8)[:rank], axis)
    if g.opset < 10:
        return g.TopK(x, k=k, axis=axis, outputs=2)
    return g.TopK(x, [k], axis=axis, largest=None if largest else 0, outputs=2)


@family(axis=[1, -1])
def hardmax(g: Graph, axis: int) -> Value:
    """A one at the largest value, and zeros elsewhere."""
    return g.Hardmax(ranked(g, (2, 4, 3, 5), axis), axis=axis)


@family(unpool=[False, True], channels=[1, 3])
def max_pool_indices(g: Graph, unpool: bool, channels: int) -> list[Value]:
    """MaxPool's second output, alone and as SegNet feeds it to MaxUnpool."""
    x = g.input(values=g.rng.permutation(24 * channels).reshape(1, channels, 4, 6) / 32)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    values, indices = g.MaxPool(x, outputs=2, **window)
    return [g.MaxUnpool(values, indices, **window)] if unpool else [values, indices]


@family(centred=[False, True], opset=[11])
def non_max_suppression(g: Graph, centred: bool) -> Value:
    """Three pairs of boxes that almost coincide, of which the better of each stays."""
    starts = np.array([0, 0.1, 3, 3.1, 6, 6.1])
    far = np.full(6, 2) if centred else starts + 2
    boxes = g.input(values=[np.stack([starts, starts, far, far], axis=1)])
    scores = g.input(values=[[[0.9, 0.5, 0.4, 0.7, 0.8, 0.3]]])
    return g.NonMaxSuppression(boxes, scores, [5], [0.5], [0.1], center_point_box=int(centred))


@family()
def indices_also_cast(g: Graph) -> list[Value]:
    """An ArgMin that drops its axis, and is both an output and the input of a Cast."""
    values = g.rng.permutation(4 * 4 * 9).reshape(1, 4, 4, 9) / 64
    least = g.ArgMin(g.input(values=values), axis=1, keepdims=0)
    return [least, g.Cast(least, to=TensorProto.FLOAT)]


@family()
def darkest_of_white_pixels(g: Graph) -> Value:
    """ArgMin of uint8, where some columns hold only the type's largest value."""
    pixels = g.input(values=[[255, 7, 255, 9], [255, 3, 254, 12]], dtype="uint8")
    return g.ArgMin(pixels, axis=0, keepdims=0)


@family()
def top_k_at_rank5(g: Graph) -> tuple[Value, ...]:
    """TopK at rank 5, with a last axis of length 1 that a compiler squeezes away."""
    values = g.rng.permutation(144).reshape(3, 4, 2, 6, 1) / 64
    return g.TopK(g.input(values=values), [6], axis=-2, outputs=2)


@family()
def hardmax_at_rank5(g: Graph) -> Value:
    """Hardmax along an inner axis at rank 5, with a large batch."""
    values = g.rng.permutation(317 * 64).reshape(317, 4, 4, 2, 2) % 1999 / 512
    return g.Hardmax(g.input(values=values), axis=3)
