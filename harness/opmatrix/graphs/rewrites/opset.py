"""The whole model at another opset: many importers have one path for each.

ONNX's converter is not always right: below 13 it keeps the axis of a Softmax, whose meaning differs
there. `fix` compares the outputs before it keeps any change.
"""

from collections.abc import Iterator
from functools import partial

import onnx
from onnx import helper, version_converter

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import DoesNotApply

# Newer ones are tried first: few operators convert downwards.
OPSETS = (11, 12, 13, 17, 19, 21)


def variants(site: Site) -> Iterator[Variant]:
    if not site.operator:
        return
    for opset in sorted(OPSETS, key=lambda each: (each < site.opset, abs(each - site.opset))):
        if opset != site.opset:
            yield Variant(f"opset {opset} in place of {site.opset}", partial(_converted, opset))


def _converted(opset: int, model: onnx.ModelProto) -> onnx.ModelProto:
    if model.functions:
        raise DoesNotApply("ONNX's converter leaves a model's own functions at the old opset")
    try:
        changed = version_converter.convert_version(model, opset)
    except (
        RuntimeError,
        version_converter.ConvertError,
        onnx.shape_inference.InferenceError,
    ) as error:
        # Its assertions start with a line of its C++ source.
        raise DoesNotApply(f"ONNX can't convert it: {str(error).split('failed: ')[-1]}") from None
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    changed.ir_version = max(model.ir_version, needed)
    return changed
