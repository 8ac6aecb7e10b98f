"""A ConvTranspose with nothing but strides, or as a Conv on an input with zeros put between."""

import math
from functools import partial

from opmatrix.graphs.rewrites.contract import Array, Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.operators.windows.conv_forms import dilated, ungrouped
from opmatrix.graphs.rewrites.reductions import around
from opmatrix.graphs.rewrites.windows import window_at


def variants(site: Site) -> Variants:
    window, known = window_at(site, "ConvTranspose"), site.constant(site.input(1))
    if window is None:
        return
    groups, begins = site.attributes.get("group", 1), window.pads[: window.rank]

    def fitted(g: Patch, whole: Value) -> Value:
        """From the output with no pads to the node's own."""
        sides = zip(whole.shape[2:], window.result[2:], begins, strict=True)
        x = g.padded(whole, [*(-begin for begin in begins), *(m + b - n for n, m, b in sides)])
        return g.with_bias(x)

    def bare(weights: Array, g: Patch) -> Value:
        plain = g.const(ungrouped(dilated(weights, window), groups))
        x = g.ConvTranspose(g.operand(0), plain, kernel_shape=window.reach, strides=window.strides)
        return fitted(g, x)

    def by_convolution(g: Patch) -> Value:
        x = g.operand(0)
        for axis, stride in enumerate(window.strides, 2):
            x = _with_gaps(g, x, axis, stride)
        given = window.attributes | {"strides": None, "pads": [n - 1 for n in window.reach] * 2}
        return fitted(g, g.Conv(x, turned(g), group=groups, **given))

    def turned(g: Patch) -> Value:
        """The weights with inputs and outputs swapped in each group, and the window reversed."""
        channels, outputs = window.source[1] // groups, window.result[1] // groups
        volume, shape = math.prod(window.kernel), (window.result[1], channels, *window.kernel)
        if known is not None:
            grouped = known.reshape(groups, channels, outputs, volume)
            return g.const(grouped.swapaxes(1, 2)[..., ::-1].reshape(shape))
        fed = g.transposed(
            g.reshaped(g.operand(1), (groups, channels, outputs, volume)), (0, 2, 1, 3)
        )
        return g.reshaped(g.Gather(fed, list(reversed(range(volume))), axis=3), shape)

    if known is not None and site.attributes.keys() - {"kernel_shape", "strides"}:
        text = "a ConvTranspose with only strides, cut to size"
        yield site.replaced(text, partial(bare, known), needs_finite=True)
    yield site.replaced("zeros between the inputs, and a Conv", by_convolution)


def _with_gaps(g: Patch, x: Value, axis: int, stride: int) -> Value:
    if stride == 1:
        return x
    before, size, after = around(x.shape, axis, axis)
    spread = g.padded(g.reshaped(x, (1, before * size, 1, after)), [0, 0, stride - 1, 0])
    shape = [side * stride if each == axis else side for each, side in enumerate(x.shape)]
    return g.sliced(g.reshaped(spread, shape), axis, 0, (size - 1) * stride + 1)
