"""Turns inputs of a model into constants, as `--freeze` asks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opmatrix.graphs.editing.steps import allow_initializers_alone
from opmatrix.graphs.reading.nodes import fed_inputs, type_of
from opmatrix.graphs.storage.shapes import spell
from opmatrix.records.case import Array
from opmatrix.records.errors import BadInput


def freeze(
    model: onnx.ModelProto, values: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
) -> None:
    """One number fills the input. `shapes` give the sizes that the model leaves open."""
    graph = model.graph
    inputs = {value.name: value for value in fed_inputs(graph)}
    if unknown := sorted(values.keys() - inputs.keys()):
        raise BadInput(
            f"--freeze names {unknown[0]!r}, but the inputs are {', '.join(map(repr, inputs))}"
        )
    if values.keys() == inputs.keys():
        raise BadInput("--freeze would leave the model no input")
    for name, value in values.items():
        graph.initializer.append(
            numpy_helper.from_array(_as_tensor(inputs[name], value, shapes.get(name)), name)
        )
        graph.input.remove(inputs[name])
    allow_initializers_alone(model)


def _as_tensor(declared: onnx.ValueInfoProto, value: Any, asked: Sequence[int] | None) -> Array:
    known, name = type_of(declared.type), declared.name
    dtype = helper.tensor_dtype_to_np_dtype(known.element)
    try:
        given = np.asarray(value)
    except ValueError:
        raise BadInput(f"--freeze {name}: the rows of its value differ in length") from None
    if given.dtype.kind not in "fiub":
        raise BadInput(f"--freeze {name}: give a number, true, false, or a list of them")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if not (np.isfinite(array).all() if dtype.kind == "f" else np.array_equal(array, given)):
        raise BadInput(f"--freeze {name}: the input is of type {dtype}, which can't hold {value}")
    shape = list(asked or (array.shape if known.shape is None else known.shape))
    if len(shape) == array.ndim:
        shape = [
            own if size is None else size for size, own in zip(shape, array.shape, strict=True)
        ]
    sizes = [size for size in shape if size is not None]
    if len(sizes) < len(shape):
        raise BadInput(f"--freeze {name}: the input has open dimensions; give them with --shape")
    if not array.ndim:
        return np.full(sizes, array)
    if array.size != np.prod(sizes) or (array.ndim > 1 and list(array.shape) != sizes):
        raise BadInput(
            f"--freeze {name}: the input is {spell(sizes)}, and the value {spell(array.shape)}"
        )
    return array.reshape(sizes)
