"""A few new nodes, and putting them in the place of an old one."""

import itertools
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper

from opmatrix.graphs.builder import Graph, Value
from opmatrix.graphs.names import all_graphs
from opmatrix.graphs.nodes import TensorType, all_nodes


class DoesNotApply(Exception):
    """A variant can't be made in this model. The message says why."""


class Patch(Graph):
    """The graph of a family, so that a rewrite is written once for every opset."""

    def __init__(self, opset: int, node: onnx.NodeProto, types: Mapping[str, TensorType]) -> None:
        super().__init__(opset)
        self._old = node
        self._types = types

    def operand(self, position: int) -> Value | None:
        """An input of the old node; None for one that it leaves out."""
        if position >= len(self._old.input) or not self._old.input[position]:
            return None
        known = self._types.get(self._old.input[position])
        if known is None:
            raise DoesNotApply(f"the type of input {position} is not known")
        return Value(f"old{position}", helper.make_tensor_type_proto(known.element, known.shape))

    def spliced(self, model: onnx.ModelProto, outputs: Sequence[Value]) -> onnx.ModelProto:
        """A copy of `model` in which `outputs` go by the names of the old node's."""
        old = self._old
        names = {"": ""} | {f"old{position}": name for position, name in enumerate(old.input)}
        names |= {value.name: name for value, name in zip(outputs, old.output, strict=True)}
        stem = _free_stem(model.graph, old.name or next(filter(None, old.output)))

        def renamed(local: str) -> str:
            return names.get(local, stem + local)

        changed = onnx.ModelProto()
        changed.CopyFrom(model)
        # Before IR 4 every initializer has to be an input too.
        changed.ir_version = max(changed.ir_version, 4)
        graph = changed.graph
        index = next((i for i, node in enumerate(graph.node) if node.output == old.output), None)
        if index is None:
            raise DoesNotApply("another change has left the node unused")
        del graph.node[index]
        for offset, node in enumerate(self._nodes):
            node.name = stem + node.name
            node.input[:] = map(renamed, list(node.input))
            node.output[:] = map(renamed, list(node.output))
            graph.node.insert(index + offset, node)
        for name, tensor in self._constants.items():
            tensor.name = renamed(name)
            graph.initializer.append(tensor)
        _drop_unused(graph, set(old.input))
        return changed


def _free_stem(graph: onnx.GraphProto, label: str) -> str:
    """A prefix that no name in the graph has, and that shows which node was here."""
    taken = {name for node in all_nodes(graph) for name in (node.name, *node.output)}
    for each in all_graphs(graph):
        taken.update(value.name for value in each.input)
        taken.update(tensor.name for tensor in each.initializer)
    stems = (f"{label}_fix{number or ''}_" for number in itertools.count())
    return next(stem for stem in stems if not any(name.startswith(stem) for name in taken))


def _drop_unused(graph: onnx.GraphProto, names: set[str]) -> None:
    """Remove what only the old node needed. Inputs that the user feeds always stay."""
    while names:
        used = {name for node in all_nodes(graph) for name in node.input}
        used.update(value.name for each in all_graphs(graph) for value in each.output)
        unused, names = names - used - {""}, set()
        for tensor in [tensor for tensor in graph.initializer if tensor.name in unused]:
            for value in [value for value in graph.input if value.name == tensor.name]:
                graph.input.remove(value)
            graph.initializer.remove(tensor)
        for node in list(graph.node):
            if unused.intersection(node.output) and not used.intersection(node.output):
                names.update(node.input)
                graph.node.remove(node)
