"""The sliding window of a convolution or a pool, with nothing left automatic."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import Patch, Shape


@dataclass(frozen=True)
class Window:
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
    def attributes(self) -> dict[str, Any]:
        dilations = {"dilations": self.dilations} if set(self.dilations) != {1} else {}
        return {"kernel_shape": self.kernel, "strides": self.strides, "pads": self.pads} | dilations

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
