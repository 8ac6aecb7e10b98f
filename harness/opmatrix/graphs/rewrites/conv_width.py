"""A convolution on an input padded until the output's width is a round number, then sliced."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch

MULTIPLES = (4, 8, 16)


def variants(site: Site) -> Iterator[Variant]:
    if site.operator != "Conv":
        return
    source, weights, result = map(site.shape, (*site.node.input[:2], site.node.output[0]))
    if source is None or weights is None or result is None:
        return
    given = dict(site.attributes)
    strides = given.get("strides", [1] * len(source[2:]))
    mode = given.pop("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        # Left automatic, the pads would move with the wider input.
        dilations = given.get("dilations", [1] * len(strides))
        sides = zip(source[2:], weights[2:], result[2:], strides, dilations, strict=True)
        totals = [max((out - 1) * s + (k - 1) * d + 1 - size, 0) for size, k, out, s, d in sides]
        less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
        given["pads"] = less + more if mode == "SAME_UPPER" else more + less
    width, last = result[-1], len(source) - 1

    def build(extra: int, g: Patch) -> Any:
        padded = g.Pad(g.operand(0), pads=[0] * (2 * last + 1) + [extra * strides[-1]])
        wide = g.Conv(padded, g.operand(1), g.operand(2), **given)
        return g.Slice(wide, starts=[0], ends=[width], axes=[last])

    for extra in sorted({-width % multiple for multiple in MULTIPLES} - {0}):
        text = f"padding to an output width of {width + extra}, and a Slice back to {width}"
        yield site.replaced(text, partial(build, extra))
