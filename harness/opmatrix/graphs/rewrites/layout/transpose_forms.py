"""A Transpose as a Reshape, on merged axes at rank 4, on padded axes, or as Slices."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.reductions import around

_MULTIPLES = (8, 16)
_MOST_SLICES = 16


def variants(site: Site) -> Variants:
    shape, result = site.shape(site.input(0)), site.shape(site.output)
    if site.operator != "Transpose" or not (shape and result):
        return
    given = list(site.attributes.get("perm", reversed(range(len(shape)))))
    sizes, order = _merged(shape, given)
    if len(sizes) < 2:
        yield site.replaced("a Reshape", lambda g: g.reshaped(g.operand(0), result))
        return

    def framed(frame: Shape, moves: list[int], g: Patch) -> Value:
        return g.reshaped(g.Transpose(g.reshaped(g.operand(0), frame), perm=moves), result)

    def by_steps(g: Patch) -> Value:
        """Each step brings one axis to its place, and so needs rank 4 at most."""
        x, current = g.operand(0), list(range(len(sizes)))
        for place, axis in enumerate(order):
            if (now := current.index(axis)) != place:
                lengths = [sizes[each] for each in current]
                frame = (
                    math.prod(lengths[:place]),
                    math.prod(lengths[place:now]),
                    *around(tuple(lengths), now, now)[1:],
                )
                x = g.Transpose(g.reshaped(x, frame), perm=[0, 2, 1, 3])
                current.insert(place, current.pop(now))
        return g.reshaped(x, result)

    def on_padded(multiple: int, g: Patch) -> Value:
        extra = [-size % multiple if size > 1 else 0 for size in shape]
        x = g.Transpose(g.padded(g.operand(0), [0] * len(shape) + extra), perm=given)
        return g.padded(x, [0] * len(shape) + [-extra[axis] for axis in given])

    def by_slices(first: int, second: int, g: Patch) -> Value:
        """Two axes swap if each slice of one is laid along the other."""
        x = g.operand(0)
        turned = [1 if axis == second else size for axis, size in enumerate(result)]
        slices = (g.sliced(x, first, place, place + 1) for place in range(shape[first]))
        return g.joined([g.reshaped(each, turned) for each in slices], second)

    for frame, moves in _frames(sizes, order):
        if (frame, moves) != (shape, given):
            text = f"a Transpose of {spell(frame)} by {', '.join(map(str, moves))}"
            yield site.replaced(text, partial(framed, frame, moves))
    if len(sizes) > 3:
        yield site.replaced("a Transpose at rank 4 for each axis that moves", by_steps)
    for multiple in _MULTIPLES if len(shape) <= 4 else ():
        if any(size % multiple for size in shape if size > 1):
            text = f"a Transpose on axes padded to multiples of {multiple}"
            yield site.replaced(text, partial(on_padded, multiple))
    for axis in sorted(range(len(shape)), key=shape.__getitem__):
        rest = [each for each in given if each != axis and shape[each] > 1]
        if 1 < shape[axis] <= _MOST_SLICES and rest == sorted(rest):
            yield site.replaced(
                f"{shape[axis]} Slices and a Concat", partial(by_slices, axis, given.index(axis))
            )
            return


def _merged(shape: Shape, order: list[int]) -> tuple[list[int], list[int]]:
    """The same move with no axis of one element, and with axes that stay together as one."""
    real = [axis for axis in range(len(shape)) if shape[axis] > 1]
    groups: list[list[int]] = []
    for axis in (real.index(each) for each in order if each in real):
        if groups and groups[-1][-1] + 1 == axis:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    ordered = sorted(groups)
    sizes = [math.prod(shape[real[axis]] for axis in group) for group in ordered]
    return sizes, [ordered.index(group) for group in groups]


def _frames(sizes: list[int], order: list[int]) -> Iterator[tuple[Shape, list[int]]]:
    """At rank 4, with a batch of one where there is room for it."""
    first = int(len(sizes) < 4)
    for places in itertools.combinations(range(first, 4), len(sizes)):
        frame, moves = [1] * 4, list(range(4))
        for place, size, axis in zip(places, sizes, order, strict=True):
            frame[place], moves[place] = size, places[axis]
        yield tuple(frame), moves
