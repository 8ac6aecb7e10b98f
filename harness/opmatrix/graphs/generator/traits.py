"""What a model has that may set a fault off: its operators, their forms, and their neighbours."""

import onnx

from opmatrix.graphs.reading.nodes import attributes, fed_inputs, opset_of, tensor_types

_LONG_SIDE = 128
_FLOAT = onnx.TensorProto.FLOAT


def traits_of(model: onnx.ModelProto) -> set[str]:
    types = tensor_types(model)
    inputs = {f"input of type {types[value.name].element}" for value in fed_inputs(model.graph)}
    ranks = {f"tensor of rank {len(known.shape or ())}" for known in types.values()}
    return node_traits(model) | inputs | ranks


def node_traits(model: onnx.ModelProto) -> set[str]:
    graph, types = model.graph, tensor_types(model)
    opset = opset_of(model) or 0
    constants = {tensor.name for tensor in graph.initializer}
    producers = {name: node.op_type for node in graph.node for name in node.output}
    traits: set[str] = set()
    for node in graph.node:
        inputs = [types.get(name) for name in node.input]
        shapes = [each.shape or () for each in inputs if each]
        ranks = ",".join(str(len(shape)) for shape in shapes)
        sources = "".join("c" if name in constants else "x" if name else "-" for name in node.input)
        given = attributes(node)
        forms = ["", f"rank {ranks[:1]}", f"from {sources}", f"from {sources} of ranks {ranks}"]
        forms += [f"since {onnx.defs.get_schema(node.op_type, opset).since_version}"]
        forms += [f"with {','.join(sorted(given))}"]
        forms += [f"{name}={kind}" for name, value in given.items() if (kind := _kind(value))]
        forms += ["long" for shape in shapes if max(filter(None, shape), default=0) > _LONG_SIDE]
        forms += [f"after {producers[name]}" for name in node.input if name in producers]
        forms += [f"type {each.element}" for each in inputs[:1] if each and each.element != _FLOAT]
        traits.update(f"{node.op_type} {form}".strip() for form in forms)
    return traits


def _kind(value: object) -> str:
    """Few enough kinds that each comes again."""
    if isinstance(value, list) and value and isinstance(value[0], int):
        return f"up to {min(max(value), 9)}{' negative' if min(value) < 0 else ''}"
    if isinstance(value, int):
        return str(min(value, 5))
    return value if isinstance(value, str) else ""
