"""Forms of a model in which its inner tensors can be read, replaced or disturbed from outside."""

from collections.abc import Mapping, Sequence
from typing import Literal

import onnx


def tap_name(tensor: str) -> str:
    return f"opmatrix.tap.{tensor}"


def with_outputs(model: onnx.ModelProto, declared: Sequence[onnx.ValueInfoProto]) -> bytes:
    """The model with these outputs after its own."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    own = {value.name for value in model.graph.output}
    exposed.graph.output.extend(value for value in declared if value.name not in own)
    return bytes(exposed.SerializeToString())


def tapped(
    model: onnx.ModelProto, types: Mapping[str, int], how: Literal["replace", "add"]
) -> bytes:
    """Each tensor of `types` gets an input of that element type, named by `tap_name`.

    replace: its readers get the input in its place, and the outputs are the tensors themselves.
    add: the input is added to it, and the outputs are the model's.
    """
    import onnx_ir as ir  # Half a second, which a `check` with no --layers is spared.

    edited = ir.from_proto(model)
    graph = edited.graph
    values = ir.convenience.create_value_mapping(graph)
    for name, element in types.items():
        value, tap = values[name], ir.val(tap_name(name), ir.DataType(element))
        graph.inputs.append(tap)
        readers, source = list(value.uses()), tap
        if how == "add" and (producer := value.producer()):
            source = ir.val(f"{tap.name}.sum")
            graph.insert_after(producer, ir.node("Add", [value, tap], outputs=[source]))
            for position in (i for i, output in enumerate(graph.outputs) if output is value):
                graph.outputs[position] = source
        for reader, position in readers:
            reader.replace_input_with(position, source)
    if how == "replace":
        graph.outputs.clear()
        graph.outputs.extend(values[name] for name in types)
    return bytes(ir.to_proto(edited).SerializeToString())
