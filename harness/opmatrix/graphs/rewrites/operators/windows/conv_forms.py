"""A Conv with one thing made plain: its pads, dilations, groups, strides or fed weights."""

import math
from typing import Any

import numpy as np

from opmatrix.graphs.rewrites.contract import Array, Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.windows import Window, window_at

_MOST_TAPS = 25
_MOST_WEIGHTS = 1 << 22


def variants(site: Site) -> Variants:
    if not (window := window_at(site, "Conv")):
        return
    groups, known = site.attributes.get("group", 1), site.constant(site.input(1))

    def convolved(g: Patch, x: Value, weights: Array | None = None, **changes: Any) -> Value:
        given = window.attributes | {"group": groups} | changes
        return g.call(
            "Conv", x, g.operand(1) if weights is None else g.const(weights), g.optional(2), **given
        )

    def with_pad(g: Patch) -> Value:
        return convolved(g, g.padded(g.operand(0), window.pads), pads=None)

    def with_no_stride(g: Patch) -> Value:
        x = convolved(g, g.operand(0), strides=None)
        for axis, stride in enumerate(window.strides, 2):
            x = g.sliced(x, axis, 0, x.shape[axis], stride)
        return x

    def with_bias_after(g: Patch) -> Value:
        return g.with_bias(g.Conv(g.operand(0), g.operand(1), **site.attributes))

    def by_product(g: Patch) -> Value:
        batch, channels = window.source[:2]
        places, outputs = math.prod(window.result[2:]), window.result[1]
        taps = window.taps(g, g.padded(g.operand(0), window.pads))
        columns = g.joined([g.reshaped(tap, (batch, channels, 1, places)) for tap in taps], 2)
        depth = columns.shape[2] * channels // groups
        weights = g.reshaped(g.operand(1), (1, groups, outputs // groups, depth))
        x = g.MatMul(weights, g.reshaped(columns, (batch, groups, depth, places)))
        return g.with_bias(g.reshaped(x, window.result))

    if site.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        yield site.replaced("a Conv with plain pads", lambda g: convolved(g, g.operand(0)))
    if any(window.pads):
        yield site.replaced("a Pad, and a Conv with no pads", with_pad)
    if max(window.strides) > 1:
        yield site.replaced("a Conv with no stride, and Slices", with_no_stride)
    if site.input(2) and site.constant(site.input(2)) is None:
        yield site.replaced("a Conv with no bias, and an Add", with_bias_after)
    if known is None:
        if math.prod(window.kernel) <= _MOST_TAPS:
            yield site.replaced("shifted Slices and a MatMul", by_product)
        return
    if max(window.dilations) > 1:
        changes = {"dilations": None, "kernel_shape": window.reach}
        yield site.replaced(
            "a Conv with zeros in its window in place of dilations",
            lambda g: convolved(g, g.operand(0), dilated(known, window), **changes),
            needs_finite=True,
        )
    if groups > 1 and known.size * groups <= _MOST_WEIGHTS:
        yield site.replaced(
            "a Conv of one group, with zeros between the old groups",
            lambda g: convolved(g, g.operand(0), ungrouped(known, groups), group=1),
            needs_finite=True,
        )


def dilated(weights: Array, window: Window) -> Array:
    spread = np.zeros((*weights.shape[:2], *window.reach), weights.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *window.dilations))] = weights
    return spread


def ungrouped(weights: Array, groups: int) -> Array:
    rows, columns = weights.shape[0] // groups, weights.shape[1]
    dense = np.zeros((rows * groups, columns * groups, *weights.shape[2:]), weights.dtype)
    for group in range(groups):
        own = slice(group * rows, (group + 1) * rows)
        dense[own, group * columns : (group + 1) * columns] = weights[own]
    return dense
