"""Free steps that only move or select values."""

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import SOME_AXES, TWO_AXES_OR_MORE, Sketch

_TO_THE_END = 2**63 - 1


def transpose(s: Sketch) -> Value:
    x = s.take(TWO_AXES_OR_MORE, any_type=True)
    left = list(range(len(x.shape)))
    order = [left.pop(0 if s.pick(True, True, False) else s.pick(*left))]
    order += [left.pop(s.pick(*range(len(left)))) for _ in range(len(left))]
    return s.Transpose(x, perm=s.bend(order, None))


def reshape(s: Sketch) -> Value:
    x = s.take(any_type=True)
    between = s.regrouped(x.shape, s.pick(*SOME_AXES))
    sizes = list(s.regrouped(between, s.pick(*SOME_AXES)))
    if s.pick(False, True):
        sizes[s.pick(*range(len(sizes)))] = -1
    if x.shape and sizes[0] == x.shape[0]:
        sizes[0] = s.bend(sizes[0], 0)
    return s.Reshape(x, sizes)


def flatten(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    return s.Flatten(x, axis=s.pick(1, s.axis(x)))


def squeeze(s: Sketch) -> Value:
    x = s.take(any_type=True)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if s.pick(True, False) and ones:
        return s.Squeeze(x, axes=s.bend([s.pick(*ones) - s.pick(0, len(x.shape))], None, ones))
    rank = len(x.shape) + 1
    return s.Unsqueeze(x, axes=s.bend([s.pick(*range(-rank, rank))], [0, 1], [0, -1]))


def slice_out(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axes = s.pick([s.axis(x)], [s.axis(x)], s.axes(x))
    starts, ends, steps = [], [], []
    for axis in axes:
        size = x.shape[axis]
        start = s.pick(0, 0, min(1, size - 1), size // 2, size - 1)
        end = s.pick(size, _TO_THE_END, start + 1, max(size // 2, start + 1), -1)
        step = s.bend(s.pick(1, 1, 1, 2), 3, -1, -2)
        if step < 0:
            start, end = s.pick(-1, size - 1), s.pick(-_TO_THE_END, 0)
        starts.append(start - size * s.bend(0, int(start > 0)))
        ends.append(end)
        steps.append(step)
    is_plain = set(steps) == {1} and s.pick(True, False, False)
    return s.Slice(x, starts=starts, ends=ends, axes=axes, steps=None if is_plain else steps)


def split(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axis = s.axis(x)
    size, count = x.shape[axis], s.bend(s.pick(2, 2, 3), 1, 4)
    parts = [s.pick(size // count, 1)] * (count - 1)
    made = s.several("Split", count, x, axis=axis, split=[*parts, size - sum(parts)])
    return s.pick(*made)


def concat(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axis, parts = s.axis(x), [x]
    for _ in range(s.bend(s.pick(1, 1, 2), 0, 4)):
        shape = list(x.shape)
        shape[axis] = s.pick(shape[axis], 1, 3, 8)
        match s.pick("input", "input", "constant", "again"):
            case "input":
                parts.append(s.feed(tuple(shape), x.dtype))
            case "constant":
                parts.append(s.stored(s.rng.uniform(0, 2, shape), x.dtype))
            case _:
                alike = [t for t in s.tensors if (t.shape, t.dtype) == (x.shape, x.dtype)]
                parts.append(s.pick(*alike))
    return s.Concat(*parts[:: s.pick(1, -1)], axis=axis)


def pad(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    rank, mode = len(x.shape), s.pick("constant", "constant", "constant", "reflect", "edge")
    axes = {axis % rank for axis in s.pick([-1, -2], [-1, -2], s.axes(x))}
    pads = [s.pick(0, 1, 1, 2, 3) * (at % rank in axes) for at in range(2 * rank)]
    if mode == "reflect":
        pads = [min(each, x.shape[at % rank] - 1) for at, each in enumerate(pads)]
    if mode == "constant":
        pads[-1] = s.bend(pads[-1], -1, 20)
    filling = s.pick(None, 0, 0, 1) if mode == "constant" else None
    named = {"constant_value" if s.opset >= 11 else "value": filling}
    return s.Pad(x, pads=pads, mode=mode, **named)


def repeat(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    if s.pick(True, False):
        return s.Tile(x, [s.pick(1, 1, 2, 3) for _ in x.shape])
    sizes = [s.pick(1, 2, 5) if size == 1 else s.pick(size, size, 1) for size in x.shape]
    return s.Expand(x, s.bend(sizes, [2, *sizes], [1, *sizes], sizes[1:] or sizes))


def gather(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axis = s.axis(x)
    size, shape = x.shape[axis], s.pick((), (), (1,), (2,), (5,), (2, 3))
    indices = s.rng.integers(s.bend(0, -size), size, shape)
    if s.pick(False, False, True):
        indices = np.arange(s.pick(0, size // 2), size, s.pick(1, 2))
    return s.Gather(x, s.stored(indices, s.bend("int64", "int32")), axis=axis)


def gather_each(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    if s.pick(True, False):
        axis, shape = s.axis(x), list(x.shape)
        shape[axis] = s.pick(1, 2, shape[axis])
        indices = s.rng.integers(s.bend(0, -x.shape[axis]), x.shape[axis], shape)
        return s.GatherElements(x, s.stored(indices, "int64"), axis=axis)
    depth = s.pick(*range(1, len(x.shape) + 1))
    places = s.rng.integers(0, x.shape[:depth], (*s.pick((1,), (3,), (2, 2)), depth))
    return s.GatherND(x, s.stored(places, "int64"))


def scatter(s: Sketch) -> Value:
    """No place is written twice, which ONNX leaves undefined."""
    x = s.take(SOME_AXES)
    depth = s.pick(*range(1, len(x.shape) + 1))
    drawn = s.rng.integers(0, x.shape[:depth], (s.pick(1, 2, 6), depth))
    places = np.unique(drawn, axis=0)
    return s.ScatterND(x, s.stored(places, "int64"), s.feed((len(places), *x.shape[depth:])))


def triangle(s: Sketch) -> Value:
    return s.Trilu(s.take(TWO_AXES_OR_MORE), s.pick(None, 0, 1, -1), upper=s.pick(0, 1))


STEPS = (
    *(transpose, transpose, transpose, reshape, reshape, reshape, flatten, squeeze, squeeze),
    *(slice_out, slice_out, split, concat, concat, pad, pad, repeat, gather, gather, gather_each),
    *(scatter, triangle),
)
