"""Forms of a model in which its inner tensors can be read, replaced or disturbed from outside."""

from collections.abc import Mapping, Sequence
from typing import Literal

import onnx
from onnx import helper

from opmatrix.graphs.editing.steps import editable_copy
from opmatrix.graphs.reading.nodes import all_nodes


def tap_name(tensor: str) -> str:
    return f"opmatrix.tap.{tensor}"


def with_outputs(model: onnx.ModelProto, declared: Sequence[onnx.ValueInfoProto]) -> bytes:
    """The model with these outputs after its own."""
    exposed = editable_copy(model)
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
    edited = editable_copy(model)
    graph = edited.graph
    graph.input.extend(helper.make_tensor_value_info(tap_name(n), types[n], None) for n in types)
    sources = {name: tap_name(name) + (".sum" if how == "add" else "") for name in types}
    for node in all_nodes(graph):
        node.input[:] = [sources.get(name, name) for name in node.input]
    if how == "replace":
        del graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in types)
        return bytes(edited.SerializeToString())
    for index in reversed(range(len(graph.node))):
        for name in filter(types.__contains__, graph.node[index].output):
            added = helper.make_node("Add", [name, tap_name(name)], [sources[name]])
            graph.node.insert(index + 1, added)
    for value in graph.output:
        value.name = sources.get(value.name, value.name)
    return bytes(edited.SerializeToString())
