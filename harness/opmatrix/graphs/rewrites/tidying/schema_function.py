"""Every node of an operator, as the function by which the standard defines that operator."""

from typing import Any

import onnx
from onnx import inliner

from opmatrix.graphs.rewrites.contract import DoesNotApply, Site, Variant, Variants
from opmatrix.graphs.rewrites.tidying.constants import tidied


def variants(site: Site) -> Variants:
    if not onnx.defs.has(site.operator, site.opset):
        return
    schema: Any = onnx.defs.get_schema(site.operator, site.opset)

    def apply(model: onnx.ModelProto) -> onnx.ModelProto:
        try:
            typed = onnx.shape_inference.infer_shapes(model)
            spelled = inliner.inline_selected_functions(
                typed, [("", site.operator)], inline_schema_functions=True
            )
        except (RuntimeError, onnx.shape_inference.InferenceError) as error:
            raise DoesNotApply(f"ONNX can't spell it out: {error}") from None
        if spelled.graph.node == model.graph.node:
            raise DoesNotApply("the standard has no function for it at this opset")
        return tidied(spelled)

    if schema.has_function or schema.has_context_dependent_function:
        yield Variant(f"each {site.operator} as the standard spells it out", apply)
