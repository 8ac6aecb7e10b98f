"""A model being edited, and the check that makes it a valid sample again."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from opmatrix.graphs.editing.intermediates import declare
from opmatrix.graphs.editing.names import all_graphs
from opmatrix.graphs.editing.steps import drop_unused, editable_copy
from opmatrix.graphs.reading.nodes import attributes, fixed_shape, tensor_types, type_of
from opmatrix.records.case import Array, Sample


@dataclass
class Draft:
    model: onnx.ModelProto
    inputs: dict[str, Array]
    _origin: Sample

    @classmethod
    def of(cls, sample: Sample) -> "Draft":
        return cls(editable_copy(sample), dict(sample.inputs), sample)

    def constants(self) -> dict[str, Array]:
        return {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in self.model.graph.initializer
            if not external_data_helper.uses_external_data(tensor)
        }

    def set(self, name: str, value: Array) -> None:
        """Gives an input or an initializer this value, and its shape."""
        graph = self.model.graph
        if name in self.inputs:
            self.inputs[name] = value
        for tensor in graph.initializer:
            if tensor.name == name:
                tensor.CopyFrom(numpy_helper.from_array(value, name))
        for declared in graph.input:
            if declared.name == name:
                declared.CopyFrom(declare(name, value))

    def prune(self) -> None:
        """Drops the inputs and initializers that nothing reads."""
        graph = self.model.graph
        drop_unused(graph, [*self.inputs, *(tensor.name for tensor in graph.initializer)])
        left = {value.name for value in graph.input}
        self.inputs = {name: value for name, value in self.inputs.items() if name in left}

    def forget_shapes(self) -> None:
        """After an edit, only the shapes of the inputs are sure to be true."""
        for number, graph in enumerate(all_graphs(self.model.graph)):
            del graph.value_info[:]
            for value in (*graph.output, *(graph.input if number else ())):
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")

    def infer_outputs(self) -> None:
        """Raises one of REJECTIONS where the shapes contradict each other."""
        self.model = onnx.shape_inference.infer_shapes(self.model, strict_mode=True, data_prop=True)
        del self.model.graph.value_info[:]

    def declare_outputs(self, values: tuple[Array, ...]) -> None:
        """For the outputs whose rank inference could not tell."""
        for output, value in zip(self.model.graph.output, values, strict=True):
            if type_of(output.type).shape is None:
                output.CopyFrom(declare(output.name, value))

    def sample(self) -> Sample:
        model = self.model.SerializeToString()
        return replace(self._origin, model=model, inputs=self.inputs, expected=None)


def questionable_forms(model: onnx.ModelProto) -> set[str]:
    """What the checker and onnxruntime let pass, but a vendor would rightly call a bad model."""
    types = tensor_types(model)
    found = {"empty tensor" for known in types.values() if 0 in (known.shape or ())}
    for node in model.graph.node:
        if node.op_type not in ("AveragePool", "LpPool", "MaxPool", "Conv"):
            continue
        given, shapes = attributes(node), [fixed_shape(types.get(name)) for name in node.input]
        if given.get("auto_pad", "").startswith("SAME") or None in shapes[:2]:
            continue
        sides, *weights = (np.array((shape or ())[2:]) for shape in shapes[:2])
        window = weights[0] if weights else np.array(given["kernel_shape"])
        reach = (window - 1) * given.get("dilations", 1) + 1
        pads = np.reshape(given.get("pads", [0, 0]), (2, -1)).sum(axis=0)
        if (reach > sides + pads).any():
            found.add("window larger than its input")
        if weights and list(window) != given.get("kernel_shape", list(window)):
            found.add("window unlike its weights")
    return found
