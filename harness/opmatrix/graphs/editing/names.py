"""Takes a user's words out of a model."""

from collections.abc import Iterator

import onnx

from opmatrix.graphs.reading.nodes import all_nodes, subgraphs


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in all_nodes(graph):
        yield from subgraphs(node)


def strip_names(model: onnx.ModelProto) -> dict[str, str]:
    """Numbers the nodes, tensors and sizes, and drops all notes. Gives each tensor's new name."""
    names = {"": ""}
    sizes: dict[str, str] = {}

    def rename(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for field, _ in model.ListFields():
        if field.name not in ("ir_version", "opset_import", "graph", "functions"):
            model.ClearField(field.name)
    for number, node in enumerate(all_nodes(model.graph)):
        node.name = f"{node.op_type}_{number}"
        node.input[:] = [rename(name) for name in node.input]
        node.output[:] = [rename(name) for name in node.output]
        _drop_notes(node)
        del node.device_configurations[:]
        for attribute in node.attribute:
            attribute.ClearField("doc_string")
            single = [attribute.t] if attribute.HasField("t") else []
            for tensor in (*attribute.tensors, *single):
                tensor.ClearField("name")
                _drop_notes(tensor)
    for number, graph in enumerate(all_graphs(model.graph)):
        graph.name = f"graph{number}"
        _drop_notes(graph)
        del graph.quantization_annotation[:]
        for tensor in (*graph.initializer, *(each.values for each in graph.sparse_initializer)):
            tensor.name = rename(tensor.name)
            _drop_notes(tensor)
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = rename(value.name)
            _drop_notes(value)
            if value.type.denotation:
                value.type.ClearField("denotation")
            for size in value.type.tensor_type.shape.dim:
                size.ClearField("denotation")
                if size.dim_param:
                    size.dim_param = sizes.setdefault(size.dim_param, f"d{len(sizes)}")
    return names


def _drop_notes(
    part: onnx.NodeProto | onnx.GraphProto | onnx.TensorProto | onnx.ValueInfoProto,
) -> None:
    part.ClearField("doc_string")
    part.ClearField("metadata_props")
