"""The whole model at another opset: many importers have one path for each.

ONNX's converter is not always right: below 13 it keeps the axis of a Softmax, whose meaning differs
there. `fix` compares the outputs before it keeps any change.
"""

from functools import partial

from opmatrix.graphs.rewrites.contract import Site, Variant, Variants
from opmatrix.graphs.rewrites.patch import at_opset

# Newer ones are tried first: few operators convert downwards.
OPSETS = (11, 12, 13, 17, 19, 21)


def variants(site: Site) -> Variants:
    if not site.operator:
        return
    for opset in sorted(OPSETS, key=lambda each: (each < site.opset, abs(each - site.opset))):
        if opset != site.opset:
            yield Variant(f"opset {opset} in place of {site.opset}", partial(at_opset, opset))
