"""A convolution on an input padded until the output's width is a round number, then sliced."""

from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.windows import window_at

MULTIPLES = (4, 8, 16)


def variants(site: Site) -> Variants:
    if not (window := window_at(site, "Conv")):
        return
    # Left automatic, the pads would move with the wider input.
    given = window.attributes | {"group": site.attributes.get("group")}
    width, last, strides = window.result[-1], len(window.source) - 1, window.strides

    def build(extra: int, g: Patch) -> Value:
        padded = g.Pad(g.operand(0), pads=[0] * (2 * last + 1) + [extra * strides[-1]])
        wide = g.Conv(padded, g.operand(1), g.optional(2), **given)
        return g.Slice(wide, starts=[0], ends=[width], axes=[last])

    for extra in sorted({-width % multiple for multiple in MULTIPLES} - {0}):
        text = f"padding to an output width of {width + extra}, and a Slice back to {width}"
        yield site.replaced(text, partial(build, extra))
