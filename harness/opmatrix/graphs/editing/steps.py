"""The steps that every edit of a model is made of. They work on the protobuf itself."""

from collections.abc import Collection, Iterable, MutableSequence
from copy import deepcopy
from typing import Any

import onnx

from opmatrix.graphs.editing.names import all_graphs
from opmatrix.graphs.reading.nodes import all_nodes
from opmatrix.graphs.reading.wiring import reads
from opmatrix.records.case import Sample


def editable_copy(source: Sample | onnx.ModelProto) -> onnx.ModelProto:
    return onnx.load_from_string(source.model) if isinstance(source, Sample) else deepcopy(source)


def shell_of(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with an empty graph."""
    shell = onnx.ModelProto(**{f.name: v for f, v in model.ListFields() if f.name != "graph"})
    shell.graph.name = model.graph.name
    return shell


def model_of_nodes(model: onnx.ModelProto, nodes: Iterable[int]) -> onnx.ModelProto:
    """These nodes and the initializers that they read, with no inputs or outputs yet."""
    part = shell_of(model)
    part.graph.node.extend(model.graph.node[index] for index in nodes)
    read = {name for node in part.graph.node for name in reads(node)}
    part.graph.initializer.extend(each for each in model.graph.initializer if each.name in read)
    return part


def allow_initializers_alone(model: onnx.ModelProto) -> None:
    """Before IR version 4, every initializer has to be an input too."""
    model.ir_version = max(model.ir_version, 4)


def remove_named(listed: MutableSequence[Any], names: Collection[str]) -> None:
    """From a graph's inputs, outputs or initializers. In place, so that nothing is copied."""
    for position in reversed(range(len(listed))):
        if listed[position].name in names:
            del listed[position]


def rename_tensor(graph: onnx.GraphProto, old: str, new: str) -> None:
    """Wherever a node reads or writes it."""
    for node in all_nodes(graph):
        for names in (node.input, node.output):
            if old in names:
                names[:] = [new if name == old else name for name in names]


def drop_unused(graph: onnx.GraphProto, names: Iterable[str], kept: Collection[str] = ()) -> None:
    """Removes those of these tensors that nothing reads, and what only they needed."""
    doubted = set(names)
    while doubted:
        used = {name for node in all_nodes(graph) for name in node.input if name}
        used.update(kept, (value.name for each in all_graphs(graph) for value in each.output))
        if not (unused := doubted - used - {""}):
            return
        remove_named(graph.input, unused)
        remove_named(graph.initializer, unused)
        doubted = set()
        for position in reversed(range(len(graph.node))):
            written = graph.node[position].output
            if not unused.isdisjoint(written) and used.isdisjoint(written):
                doubted.update(graph.node.pop(position).input)
