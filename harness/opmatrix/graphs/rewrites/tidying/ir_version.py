"""The oldest IR version that the opsets allow. A new `onnx` stamps its own on every model, and
older importers refuse the stamp."""

from functools import partial

import onnx
from onnx import helper

from opmatrix.graphs.editing.steps import editable_copy
from opmatrix.graphs.rewrites.contract import Site, Variant, Variants

# Before 4 every initializer is an input too, and before 8 a model has no functions.
_OLDEST, _OLDEST_WITH_FUNCTIONS = 4, 8


def variants(site: Site) -> Variants:
    model = site.model
    needed = max(
        helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True),
        _OLDEST_WITH_FUNCTIONS if model.functions else _OLDEST,
    )
    if needed < model.ir_version:
        text = f"IR version {needed} in place of {model.ir_version}"
        yield Variant(text, partial(_stamped, needed))


def _stamped(version: int, model: onnx.ModelProto) -> onnx.ModelProto:
    changed = editable_copy(model)
    changed.ir_version = version
    return changed
