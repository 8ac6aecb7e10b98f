"""A broadcast made explicit: each operand gets the result's rank, or its whole shape."""

import math
from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE

_MOST_ELEMENTS = 1 << 20


def variants(site: Site) -> Variants:
    result = site.shape(site.output)
    shapes = [site.shape(name) for name in site.node.input]
    if site.operator not in ELEMENTWISE - {"Clip"} or not result or None in shapes:
        return

    def build(is_whole: bool, g: Patch) -> Value:
        operands = []
        for name, x in zip(site.node.input, g.operands(), strict=True):
            shape = (1,) * (len(result) - len(x.shape)) + x.shape
            wanted = result if is_whole else shape
            if (known := site.constant(name)) is not None and wanted != x.shape:
                x = g.const(np.broadcast_to(known.reshape(shape), wanted))
            elif wanted != shape:
                x = g.Expand(g.reshaped(x, shape), wanted)
            operands.append(g.reshaped(x, wanted))
        return g.call(site.operator, *operands, **site.attributes)

    if any(len(shape or ()) < len(result) for shape in shapes):
        yield site.replaced(
            f"the same with all operands at rank {len(result)}", partial(build, False)
        )
    if any(math.prod(shape or ()) < math.prod(result) <= _MOST_ELEMENTS for shape in shapes):
        yield site.replaced(f"the same with all operands of {spell(result)}", partial(build, True))
