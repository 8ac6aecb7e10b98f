"""A 1-D convolution or pool as a 2-D one, and a 3-D Conv as a sum of 2-D ones."""

from functools import partial

from opmatrix.graphs.rewrites.contract import (
    Array,
    DoesNotApply,
    Patch,
    Site,
    Value,
    Variants,
)
from opmatrix.graphs.rewrites.windows import window_at

_MOST_CONVS = 64
_BY_AXIS = {"kernel_shape", "strides", "dilations", "output_shape", "output_padding"}


def variants(site: Site) -> Variants:
    window = window_at(site, "Conv", "ConvTranspose", "AveragePool", "MaxPool", "LpPool")
    if window is None or not site.has_one_output:
        return
    known = site.constant(site.input(1))

    def lifted(g: Patch) -> Value:
        given = dict(site.attributes) | {"kernel_shape": window.kernel}
        for key in given.keys() & _BY_AXIS:
            given[key] = [int(key != "output_padding"), *given[key]]
        if "pads" in given:
            given["pads"] = [0, given["pads"][0], 0, given["pads"][1]]
        operands = g.operands()
        operands[:2] = [g.reshaped(x, (*x.shape[:2], 1, x.shape[2])) for x in operands[:2]]
        if known is not None:
            operands[1] = g.const(known[:, :, None])
        return g.reshaped(g[site.operator](*operands, **given), window.result)

    def by_planes(weights: Array, g: Patch) -> Value:
        batch, channels, depth, height, width = window.source
        x = g.reshaped(g.operand(0), (batch, channels, depth * height, width))
        given = {
            "kernel_shape": window.kernel[1:],
            "strides": window.strides[1:],
            "dilations": window.dilations[1:],
        }
        given["pads"] = window.pads[1:3] + window.pads[4:]
        kernels = [g.const(weights[:, :, tap]) for tap in range(window.kernel[0])]
        planes = []
        for step in range(window.result[2]):
            terms: list[Value] = []
            for tap, kernel in enumerate(kernels):
                level = step * window.strides[0] + tap * window.dilations[0] - window.pads[0]
                if 0 <= level < depth:
                    plane = g.sliced(x, 2, level * height, (level + 1) * height)
                    bias = None if terms else g.optional(2)
                    terms.append(
                        g.Conv(plane, kernel, bias, group=site.attributes.get("group"), **given)
                    )
            if not terms:
                raise DoesNotApply("one of its planes lies wholly in the padding")
            planes.append(g.folded("Add", terms))
        return g.reshaped(g.joined(planes, 2), window.result)

    if window.rank == 1:
        yield site.replaced(f"a 2-D {site.operator} of one row", lifted)
    is_small = window.kernel[0] * window.result[2] <= _MOST_CONVS
    if window.rank == 3 and site.operator == "Conv" and known is not None and is_small:
        yield site.replaced("sums of 2-D Convs on its planes", partial(by_planes, known))
