"""An operator that is past a limit of size, on pieces of its longest axis."""

import itertools
from collections.abc import Callable
from functools import partial

from opmatrix.graphs.rewrites.contract import DoesNotApply, Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE
from opmatrix.graphs.rewrites.reductions import softmax_axes
from opmatrix.graphs.rewrites.windows import Window, window_at

_COUNTS = (2, 4, 16)
# No chip's limit is below this.
_SHORTEST_AXIS = 128


def variants(site: Site) -> Variants:
    result, shapes = site.shape(site.output), [site.shape(name) for name in site.node.input if name]
    if not result or None in shapes or not site.has_one_output:
        return
    cuts = [
        (size, axis, piece)
        for axis, size in enumerate(result)
        if (piece := _piece_maker(site, axis, len(result)))
    ]
    if site.operator == "MatMul" and len(right := shapes[1] or ()) > 1:
        cuts.append((right[-2], -1, partial(_of_inner_axis, site)))
    size, axis, piece = max(cuts, key=lambda cut: cut[0], default=(0, 0, None))
    if piece is None or size < _SHORTEST_AXIS:
        return

    def build(count: int, g: Patch) -> Value:
        ends = [size * number // count for number in range(count + 1)]
        pieces = [piece(g, *pair) for pair in itertools.pairwise(ends)]
        return g.folded("Add", pieces) if axis < 0 else g.joined(pieces, axis)

    for count in _COUNTS:
        yield site.replaced(
            f"{count} of them, on pieces of the axis of {size}", partial(build, count)
        )


def _part(site: Site, g: Patch, position: int, axis: int, start: int, end: int) -> Value | None:
    """`axis` counts from the last. An operand that is broadcast along it stays whole."""
    x = g.optional(position)
    if x is None or len(x.shape) < -axis or x.shape[axis] == 1:
        return x
    if (known := site.constant(site.input(position))) is not None:
        return g.const(known.take(range(start, end), axis))
    return g.sliced(x, len(x.shape) + axis, start, end)


def _of_inner_axis(site: Site, g: Patch, start: int, end: int) -> Value:
    return g.MatMul(_part(site, g, 0, -1, start, end), _part(site, g, 1, -2, start, end))


def _piece_maker(site: Site, axis: int, rank: int) -> Callable[[Patch, int, int], Value] | None:
    """How to compute a stretch of this axis of the output."""
    window, back = window_at(site, "Conv", "MaxPool", "AveragePool"), axis - rank
    # By the position of an operand, its axis that is cut.
    cut: dict[int, int]
    if site.operator in ELEMENTWISE:
        cut = dict.fromkeys(range(len(site.node.input)), back)
    elif site.operator == "MatMul" and all(
        len(site.shape(name) or ()) > 1 for name in site.node.input
    ):
        cut = {-1: {1: -1}, -2: {0: -2}}.get(back, {0: back, 1: back})
    elif site.operator == "Softmax" and axis not in (softmax_axes(site) or [axis]):
        cut = {0: back}
    elif window and axis > 1:
        return partial(_of_window, site, window, axis)
    elif window and (axis == 0 or site.operator != "Conv"):
        cut = {0: back}
    elif window and site.attributes.get("group", 1) == 1:
        cut = {1: -rank, 2: -1}
    else:
        return None

    def piece(g: Patch, start: int, end: int) -> Value:
        operands = (
            _part(site, g, n, cut[n], start, end) if n in cut else x
            for n, x in enumerate(g.operands())
        )
        return g.call(site.operator, *operands, **site.attributes)

    return piece


def _of_window(site: Site, window: Window, axis: int, g: Patch, start: int, end: int) -> Value:
    if site.attributes.get("ceil_mode") and site.operator == "AveragePool":
        raise DoesNotApply("its last mean is over a window that is cut short")
    side, size = axis - 2, window.source[axis]
    first = start * window.strides[side] - window.pads[side]
    last = (end - 1) * window.strides[side] + window.reach[side] - window.pads[side]
    pads = window.covering_pads
    pads[side], pads[side + window.rank] = max(-first, 0), max(last - size, 0)
    x = g.sliced(g.operand(0), axis, max(first, 0), min(last, size))
    given = site.attributes | {"auto_pad": None, "pads": pads}
    if "ceil_mode" in given:
        given["ceil_mode"] = 0
    return g.call(site.operator, x, *g.operands()[1:], **given)
