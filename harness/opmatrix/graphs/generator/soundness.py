"""Whether a generated model is one that a toolchain can be blamed for."""

from dataclasses import replace

import numpy as np
import onnx

from opmatrix.graphs.editing.draft import questionable_forms
from opmatrix.graphs.editing.intermediates import Runner
from opmatrix.graphs.editing.taps import with_outputs
from opmatrix.graphs.reading.nodes import fixed_shape, tensor_types
from opmatrix.records.case import Array, Sample

# The largest value of each tensor lies between these, so that fp16 holds it and its square.
TAME = (2.0**-7, 200.0)
# A user's model has the values that it has; fp16 need only hold them.
WITHIN_FP16 = (0.0, 60_000.0)
_LARGEST_EXACT_INTEGER = 2048


def is_sound(sample: Sample, run: Runner, bounds: tuple[float, float] = TAME) -> bool:
    """The reference runs it, and each tensor has the shape that ONNX infers and values in range."""
    model = sample.proto
    types = tensor_types(model)
    own = sample.output_names
    made = [name for node in model.graph.node for name in node.output if name]
    inner = [name for name in made if name not in own]
    tapped = with_outputs(model, [onnx.ValueInfoProto(name=name) for name in inner])
    values = run(replace(sample, model=tapped))
    # In this order: the forms of a model that doesn't even run can't be read.
    if values is None or questionable_forms(model):
        return False
    return all(
        value.shape == fixed_shape(types.get(name)) and _is_in_range(value, bounds)
        for name, value in zip([*own, *inner], values, strict=True)
        if name in made
    )


def _is_in_range(value: Array, bounds: tuple[float, float]) -> bool:
    largest = np.abs(value.astype(np.float64)).max()
    if value.dtype.kind == "f":
        return bool(bounds[0] <= largest <= bounds[1])
    return bool(largest <= max(_LARGEST_EXACT_INTEGER, bounds[1]))
