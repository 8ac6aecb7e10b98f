"""The patterns of transformers and of layouts that compilers fuse, as exporters write them."""

import math

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator import layout_steps, pointwise_steps, summing_steps
from opmatrix.graphs.generator.image_patterns import activated
from opmatrix.graphs.generator.sketch import ANY_RANK, Sketch


def _tokens(s: Sketch) -> Value:
    return s.take((3, 3, 4), bent=(2, 5))


def _dense(s: Sketch, x: Value, size: int = 0) -> Value:
    size = size or s.channels()
    y = s.MatMul(x, s.weight(x.shape[-1], size, fan_in=x.shape[-1]))
    return s.Add(y, s.operand(y, "last")) if s.pick(True, True, False) else y


def _affine(s: Sketch, x: Value) -> Value:
    if s.pick(True, True, False):
        x = s.Mul(x, s.operand(x, "last"))
    return s.Add(x, s.operand(x, "last")) if s.pick(True, False) else x


def feed_forward(s: Sketch) -> Value:
    x = _tokens(s)
    y = activated(s, _dense(s, x))
    return s.Add(_dense(s, y, x.shape[-1]), x) if s.pick(True, False) else y


def spelled_norm(s: Sketch) -> Value:
    """LayerNormalization, or without its centring RMSNorm."""
    x = _tokens(s)
    axes = s.bend([-1], [1], [-2], [-2, -1], [len(x.shape) - 1], [0])
    if s.pick(True, True, False):
        x = s.Sub(x, s.ReduceMean(x, axes=axes, keepdims=1))
    squares = s.Pow(x, s.number(2, x)) if s.pick(True, True, False) else s.Mul(x, x)
    spread = s[s.bend("ReduceMean", "ReduceSum")](squares, axes=s.bend(axes, [1]), keepdims=1)
    root = s.Sqrt(s.Add(spread, s.number(s.bend(1e-5, 0.5), spread)))
    return _affine(s, s.Div(x, root) if s.bend(True, False) else s.Mul(x, s.Reciprocal(root)))


def unit_length(s: Sketch) -> Value:
    x = s.take((2, 3, 4))
    length = s[s.bend("ReduceL2", "ReduceL1")](x, axes=[s.usual_axis(x, 1)], keepdims=1)
    length = s.Clip(length, min=s.bend(1e-4, 1.5))
    return s.Div(x, s.Expand(length, list(x.shape)) if s.pick(True, False) else length)


def group_norm(s: Sketch) -> Value:
    x = s.take((4,), bent=(3, 5))
    groups = s.divisor(x.shape[1])
    scale, shift = (s.stored([s.bend(usual, 0.5)] * groups) for usual in (1.0, 0.0))
    y = s.InstanceNormalization(s.Reshape(x, [0, groups, -1]), scale, shift)
    y = s.Reshape(y, list(x.shape))
    return s.Add(s.Mul(y, s.operand(y, "channel")), s.operand(y, "channel"))


def spelled_softmax(s: Sketch) -> Value:
    x = _tokens(s)
    axis = s.usual_axis(x, -1)
    if s.pick(True, False):
        x = s.Sub(x, s.ReduceMax(x, axes=[s.usual_axis(x, axis)], keepdims=1))
    powers = s.Exp(x)
    return s.Div(powers, s.ReduceSum(powers, axes=[s.usual_axis(x, axis)], keepdims=1))


def attention(s: Sketch) -> Value:
    x = s.take((4, 4, 3), bent=(2, 5))
    *lead, length, width = x.shape
    length = s.pick(length, length, 1, 5)

    def like_x(*last: int) -> Value:
        shape = (*s.bend(lead, [1] * len(lead), []), *last)
        return s.feed(shape) if s.bend(True, False) else s.weight(*shape)

    swapped = [*range(len(lead)), len(lead) + 1, len(lead)]
    query, key = (x, like_x(length, width))[:: s.pick(1, -1)]
    factor, scales = 1 / math.sqrt(width), s.pick("scores", "scores", "query", "none")
    if scales == "query":
        query = s.Mul(query, s.number(factor, query))
    scores = s.MatMul(query, s.Transpose(key, perm=swapped))
    if scales == "scores":
        scores = s[s.pick("Mul", "Div")](scores, s.number(factor, scores))
    if s.pick(False, False, True):
        scores = s.Add(scores, s.other(scores))
    weights = s.Softmax(scores, axis=s.usual_axis(scores, -1))
    return s.MatMul(weights, like_x(weights.shape[-1], s.bend(width, 1, 7)))


def heads(s: Sketch) -> Value:
    """Into heads, or queries, keys and values out of one projection."""
    x = s.take((3,))
    batch, length, _ = x.shape
    count, width = s.pick(1, 2, 3, 4), s.pick(1, 4, 8, 16)
    if s.pick(True, False):
        y = s.Reshape(_dense(s, x, count * width), [batch, length, count, width])
        y = s.Transpose(y, perm=s.bend([0, 2, 1, 3], [0, 2, 3, 1], [2, 0, 1, 3]))
        return s.MatMul(y, s.Transpose(y, perm=[0, 1, 3, 2])) if s.pick(True, False) else y
    y = s.Reshape(_dense(s, x, 3 * count * width), [batch, length, 3, count, width])
    y = s.Transpose(y, perm=s.bend([2, 0, 3, 1, 4], [2, 0, 1, 3, 4]))
    query, key = (s.Gather(y, s.bend(index, -1, [index]), axis=0) for index in (0, 1))
    return s.Mul(query, key)


def rotary(s: Sketch) -> Value:
    x = s.take((4,), bent=(3,))
    axis = s.usual_axis(x, -1)
    size = x.shape[axis]
    half = s.bend(size // 2, 1)
    first, second = (s.Slice(x, [start], [end], [axis]) for start, end in ((0, half), (half, size)))
    turned = s.Concat(*(s.Neg(second), first)[:: s.bend(1, -1)], axis=axis)
    cosines, sines = (s.stored(s.rng.uniform(-1, 1, x.shape[-2:])) for _ in "cs")
    return s.Add(s.Mul(x, cosines), s.Mul(turned, sines))


def embedding(s: Sketch) -> Value:
    rows = s.pick(5, 30)
    ids = s.rng.integers(s.bend(0, -rows), rows, s.shape(s.bend(2, 1, 3)))
    fed = s.fed(ids.astype(s.bend("int64", "int32")))
    y = s.Gather(s.weight(rows, s.channels()), fed, axis=0)
    return s.Add(y, s.other(y))


def between_layouts(s: Sketch) -> Value:
    """A node between two Transposes or Reshapes, which a compiler moves or cancels."""
    x = s.take((4,), bent=(3, 5))
    rank = len(x.shape)
    there, back = [0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]
    there, back = (there, back)[:: s.pick(1, -1)]
    is_turned = s.pick(True, True, False)
    flat = list(s.regrouped(x.shape, s.pick(2, 3)))
    s.current = s.Transpose(x, perm=there) if is_turned else s.Reshape(x, flat)
    y = s.pick(*pointwise_steps.STEPS, *summing_steps.STEPS, *layout_steps.STEPS)(s)
    if len(y.shape) == rank and is_turned:
        return s.Transpose(y, perm=s.bend(back, there, list(range(rank))))
    return s.Reshape(y, [-1, *x.shape[1:]] if y.shape == tuple(flat) else [1, -1])


def folded_branch(s: Sketch) -> Value:
    """A node of constants alone, which an importer works out with code of its own."""
    dtype = s.pick("float32", "float32", "int64")
    values = s.rng.permutation(np.arange(-1023, 1024, 2)) / 512
    values = np.resize(values if dtype == "float32" else values * 2, s.shape(s.pick(*ANY_RANK)))
    s.current = s.graph.const(values, dtype)
    if s.bend(False, True):
        s.current = s.Constant(value=values.astype(dtype))
    y = s.pick(*pointwise_steps.STEPS, *summing_steps.STEPS, *layout_steps.STEPS)(s)
    return s[s.pick("Add", "Mul")](s.feed(y.shape, y.dtype), y)


PATTERNS = (
    *(feed_forward, spelled_norm, unit_length, group_norm, spelled_softmax, attention, attention),
    *(heads, rotary, embedding, between_layouts, between_layouts, between_layouts),
    *(folded_branch, folded_branch),
)
