"""Small edits that make a model simpler. Each only takes away, so repeating them comes to an end.

An edit need not keep the model valid or its meaning: the shrinker tests every one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnx

from opmatrix.graphs.editing.cut import carries_shape
from opmatrix.graphs.editing.draft import Draft
from opmatrix.graphs.editing.steps import rename_tensor
from opmatrix.graphs.reading.nodes import STANDARD_DOMAINS, opset_of, subgraphs

Simplification = Callable[[Draft], None]
# Lists the edits of one kind that a model allows.
SimplificationFinder = Callable[[Draft], Iterator[Simplification]]


def lift_branches(draft: Draft) -> Iterator[Simplification]:
    """One branch in the place of an If."""

    def lift(index: int, which: int, draft: Draft) -> None:
        graph = draft.model.graph
        nodes = list(graph.node)
        branch = list(subgraphs(nodes[index]))[which]
        for inner, outer in zip(branch.output, nodes[index].output, strict=False):
            rename_tensor(branch, inner.name, outer)
        graph.initializer.extend(branch.initializer)
        del graph.node[:]
        graph.node.extend([*nodes[:index], *branch.node, *nodes[index + 1 :]])

    for index, node in enumerate(draft.model.graph.node):
        if node.op_type == "If":
            yield from (partial(lift, index, which) for which in range(len(list(subgraphs(node)))))


def bypass_nodes(draft: Draft) -> Iterator[Simplification]:
    """A cut can't remove a node that only joins two others."""

    def bypass(index: int, source: str, draft: Draft) -> None:
        graph = draft.model.graph
        rename_tensor(graph, graph.node.pop(index).output[0], source)

    graph = draft.model.graph
    inner = {name for node in graph.node for name in node.output} | set(draft.inputs)
    outputs = {value.name for value in graph.output}
    for index, node in enumerate(graph.node):
        if len(node.output) == 1 and node.output[0] not in outputs:
            yield from (partial(bypass, index, name) for name in node.input if name in inner)


def drop_outputs(draft: Draft) -> Iterator[Simplification]:
    def drop(position: int, draft: Draft) -> None:
        del draft.model.graph.output[position]

    graph = draft.model.graph
    used = {name for node in graph.node for name in node.input} | {v.name for v in graph.output}
    producers = {name: node for node in graph.node for name in node.output}
    for position, value in enumerate(graph.output):
        node = producers.get(value.name)
        # The node must stay alive: a compiler would drop a dead one, and hide that it did.
        if node and (
            any(value.name in each.input for each in graph.node)
            or any(name in used for name in node.output if name != value.name)
        ):
            yield partial(drop, position)


def drop_last_inputs(draft: Draft) -> Iterator[Simplification]:
    """A bias, or one more operand of a Concat or a Sum."""

    def drop(index: int, draft: Draft) -> None:
        del draft.model.graph.node[index].input[-1]

    for index, node, schema in _standard_nodes(draft):
        if len(node.input) > max(schema.min_input, 1):
            yield partial(drop, index)


def drop_attributes(draft: Draft) -> Iterator[Simplification]:
    def drop(index: int, position: int, draft: Draft) -> None:
        del draft.model.graph.node[index].attribute[position]

    for index, node, schema in _standard_nodes(draft):
        required = {name for name, each in schema.attributes.items() if each.required}
        for position, attribute in enumerate(node.attribute):
            if attribute.name not in required:
                yield partial(drop, index, position)


def level_constants(draft: Draft) -> Iterator[Simplification]:
    """Weights of all ones; and indices of all zeros, which let their table shrink."""
    for name, value in draft.constants().items():
        level = 1 if value.dtype.kind == "f" or value.dtype.itemsize == 1 else 0
        numeric = value.dtype.kind in "fiu" and not carries_shape(value)
        if numeric and (value != level).any() and value.any():
            yield partial(Draft.set, name=name, value=np.full_like(value, level))
    for name, value in draft.inputs.items():
        if value.dtype in ("int32", "int64") and value.any():
            yield partial(Draft.set, name=name, value=np.zeros_like(value))


def _standard_nodes(draft: Draft) -> Iterator[tuple[int, onnx.NodeProto, onnx.defs.OpSchema]]:
    """Shape inference is native code that counts on what the schema requires being there."""
    opset = opset_of(draft.model) or 0
    for index, node in enumerate(draft.model.graph.node):
        if node.domain in STANDARD_DOMAINS and onnx.defs.has(node.op_type, opset):
            yield index, node, onnx.defs.get_schema(node.op_type, opset)
