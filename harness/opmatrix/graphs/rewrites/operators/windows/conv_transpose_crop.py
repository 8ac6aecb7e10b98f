"""The pads of a ConvTranspose, which crop its output, as a Slice."""

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants


def variants(site: Site) -> Variants:
    given = dict(site.attributes)
    result = site.shape(site.node.output[0])
    # With `output_shape` the pads are ignored.
    if site.operator != "ConvTranspose" or "output_shape" in given or result is None:
        return
    pads = given.pop("pads", [])
    if not any(pads):
        return
    starts = pads[: len(pads) // 2]
    ends = [start + size for start, size in zip(starts, result[2:], strict=True)]

    def build(g: Patch) -> Value:
        whole = g.ConvTranspose(g.operand(0), g.operand(1), g.optional(2), **given)
        return g.Slice(whole, starts=starts, ends=ends, axes=list(range(2, len(result))))

    yield site.replaced("a ConvTranspose with no pads, and a Slice", build)
