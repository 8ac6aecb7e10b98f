"""The sliding window of a convolution or a pool."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value


@dataclass(frozen=True)
class Window:
    """With nothing left automatic."""

    source: Shape
    result: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    # All beginnings, then all ends, as the node has them.
    pads: Shape

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def reach(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))

    @property
    def used_pads(self) -> Shape:
        """With these the last window ends at the edge. One below zero crops."""
        sides = zip(self.source[2:], self.result[2:], self.reach, self.strides, strict=True)
        totals = [(out - 1) * stride + reach - size for size, out, reach, stride in sides]
        begins = self.pads[: self.rank]
        return (*begins, *(total - begin for total, begin in zip(totals, begins, strict=True)))

    @property
    def covering_pads(self) -> list[int]:
        """With these every window fits, also one that `ceil_mode` adds."""
        return [max(pad, 0) for pad in self.used_pads]

    @property
    def attributes(self) -> dict[str, Any]:
        dilations = {"dilations": self.dilations} if set(self.dilations) != {1} else {}
        return {"kernel_shape": self.kernel, "strides": self.strides, "pads": self.pads} | dilations

    def means(self, g: Patch, x: Value) -> Value:
        """By a depthwise Conv, so the padding counts."""
        channels = self.source[1]
        weights = g.like(x, np.full((channels, 1, *self.kernel), 1 / math.prod(self.kernel)))
        given = self.attributes | {"pads": self.covering_pads}
        return g.call("Conv", x, weights, group=channels, **given)

    def taps(self, g: Patch, padded: Value) -> Iterator[Value]:
        """For each place in the window, what it meets at every step."""
        for place in itertools.product(*map(range, self.kernel)):
            x = padded
            for axis, offset in enumerate(place):
                start, stride = offset * self.dilations[axis], self.strides[axis]
                end = start + (self.result[2 + axis] - 1) * stride + 1
                x = g.sliced(x, 2 + axis, start, end, stride)
            yield x


def window_at(site: Site, *operators: str) -> Window | None:
    if site.operator not in operators:
        return None
    source, result, given = site.shape(site.input(0)), site.shape(site.output), site.attributes
    kernel = given.get("kernel_shape") or (site.shape(site.input(1)) or ())[2:]
    if not (source and result and kernel):
        return None
    ones = [1] * len(kernel)
    strides, dilations = given.get("strides", ones), given.get("dilations", ones)
    pads, mode = given.get("pads", [0, 0] * len(kernel)), given.get("auto_pad", "")
    if mode.startswith("SAME") or "output_shape" in given:
        small, large = (source, result) if site.operator == "ConvTranspose" else (result, source)
        extras = given.get("output_padding", [0] * len(kernel))
        sides = zip(small[2:], large[2:], kernel, strides, dilations, extras, strict=True)
        totals = [(n - 1) * s + (k - 1) * d + 1 + extra - m for n, m, k, s, d, extra in sides]
        less = [max(total, 0) // 2 for total in totals]
        more = [(max(total, 0) + 1) // 2 for total in totals]
        pads = less + more if mode == "SAME_UPPER" else more + less
    return Window(source, result, *map(tuple, (kernel, strides, dilations, pads)))


@dataclass(frozen=True)
class PoolingWindow:
    """Any of the four pools in one form, with its attributes as the node has them."""

    # AveragePool or MaxPool.
    operator: str
    shape: tuple[int, ...]
    # With `kernel_shape` and `strides` always there.
    attributes: dict[str, Any]

    @property
    def window(self) -> list[int]:
        return list(self.attributes["kernel_shape"])

    def along(self, g: Patch, x: Value, axes: Sequence[int | None]) -> Value:
        """Pool `x` as the node pools these spatial axes. None leaves an axis of `x` as it is.

        Both a maximum and a mean over a box can be taken an axis at a time, with any padding.
        """
        given = dict(self.attributes)
        for name in {"kernel_shape", "strides", "dilations"} & given.keys():
            given[name] = [1 if axis is None else given[name][axis] for axis in axes]
        if pads := given.get("pads"):
            ends = (0, len(self.window))
            given["pads"] = [0 if a is None else pads[end + a] for end in ends for a in axes]
        return g.call(self.operator, x, **given)


def pool_at(site: Site) -> PoolingWindow | None:
    operator = site.operator.removeprefix("Global")
    shape = site.shape(site.input(0))
    # A second output holds the indices of the maxima, which no chain gives back.
    if operator not in ("AveragePool", "MaxPool") or shape is None or len(site.node.output) > 1:
        return None
    defaults = {"kernel_shape": list(shape[2:]), "strides": [1] * len(shape[2:])}
    return PoolingWindow(operator, shape, defaults | site.attributes)
