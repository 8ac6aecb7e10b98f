"""Undoes a Concat inside a model, so that each of its inputs keeps a scale of its own in int8."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from opmatrix.records.case import Sample
from opmatrix.records.weight_files import weights_folder

_ELEMENTWISE = {"Abs", "Elu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Neg", "Relu"}
_ELEMENTWISE |= {"Sigmoid", "Tanh"}


def unjoined(sample: Sample, tensor: str) -> bytes | None:
    """The model in which nothing reads `tensor`, a Concat's output. None if something must."""
    model = ir.from_proto(onnx.shape_inference.infer_shapes(sample.model, data_prop=True))
    ir.external_data.set_base_dir(model.graph, weights_folder(sample.weights) or "")
    joined = ir.convenience.create_value_mapping(model.graph)[tensor]
    concat = joined.producer()
    if concat is None or joined.shape is None or joined.is_graph_output():
        return None
    axis = concat.attributes.get_int("axis", 0) % len(joined.shape)
    parts = [part for part in concat.inputs if part is not None]
    sizes = [part.shape[axis] if part.shape else None for part in parts]
    if not all(isinstance(size, int) for size in sizes):
        return None
    spans = list(pairwise(accumulate((size for size in sizes if isinstance(size, int)), initial=0)))
    if not _Unjoiner(model.graph, axis, len(joined.shape), spans).feed_readers(joined, parts):
        return None
    RemoveUnusedNodesPass()(model)
    model.ir_version = max(model.ir_version, 4)  # Initializers need not be inputs.
    return bytes(ir.to_proto(model).SerializeToString())


class _Unjoiner:
    def __init__(self, graph: ir.Graph, axis: int, rank: int, spans: list[tuple[int, int]]) -> None:
        self._graph, self._axis, self._rank, self._spans = graph, axis, rank, spans
        self._taken = set(ir.convenience.create_value_mapping(graph))

    def feed_readers(self, joined: ir.Value, parts: Sequence[ir.Value]) -> bool:
        """Gives each reader the parts in place of the whole. False if one can't take them."""
        for reader, position in list(joined.uses()):
            if position or reader.domain or reader.graph is not self._graph:
                return False
            if reader.op_type in _ELEMENTWISE:
                apart = [self._node(reader, reader.op_type, [part]) for part in parts]
                if reader.outputs[0].is_graph_output():
                    return False
                if not self.feed_readers(reader.outputs[0], apart):
                    return False
            elif results := self._picked(reader, parts) or self._summed(reader, parts):
                for old, new in zip(reader.outputs, results, strict=True):
                    name, old.name = old.name, self._name(reader)
                    new.name, new.type, new.shape = name, old.type, old.shape
                    old.replace_all_uses_with(new, replace_graph_outputs=True)
            else:
                return False
        return True

    def _picked(self, reader: ir.Node, parts: Sequence[ir.Value]) -> list[ir.Value]:
        """Of a Split or a Slice that takes the very parts out again."""
        wanted: list[tuple[int, int]] = []
        if (
            reader.op_type == "Split"
            and reader.attributes.get_int("axis", 0) % self._rank == self._axis
        ):
            sizes = [each.shape[self._axis] if each.shape else None for each in reader.outputs]
            wanted = list(
                pairwise(accumulate((s if isinstance(s, int) else -1 for s in sizes), initial=0))
            )
        elif reader.op_type == "Slice" and len(reader.inputs) > 3:
            start, end, axes, *steps = (_constant(each) for each in reader.inputs[1:])
            is_plain = all(
                each is not None and each.size == 1 for each in (start, end, axes, *steps)
            )
            if (
                is_plain
                and axes.item() % self._rank == self._axis
                and all(s.item() == 1 for s in steps)
            ):
                wanted = [slice(start.item(), end.item()).indices(self._spans[-1][1])[:2]]
        if not set(wanted) <= set(self._spans):
            return []
        return [
            self._node(reader, "Identity", [parts[self._spans.index(span)]], {}) for span in wanted
        ]

    def _summed(self, reader: ir.Node, parts: Sequence[ir.Value]) -> list[ir.Value]:
        """A layer over all the channels is the sum of one over each part."""
        get = reader.attributes.get_int
        is_conv = reader.op_type == "Conv" and get("group", 1) == 1 and self._axis == 1
        is_dense = reader.op_type in ("Gemm", "MatMul") and self._axis == self._rank - 1
        weights = (
            _constant(reader.inputs[1]) if is_conv or (is_dense and not get("transA")) else None
        )
        if weights is None or weights.ndim < 2:
            return []
        axis = 1 if is_conv or get("transB") else weights.ndim - 2
        total = None
        for part, span in zip(parts, self._spans, strict=True):
            own = ir.val(
                self._name(reader), const_value=ir.tensor(weights.take(range(*span), axis))
            )
            self._graph.register_initializer(own)
            bias = [] if total else list(reader.inputs[2:])
            term = self._node(reader, reader.op_type, [part, own, *bias])
            total = self._node(reader, "Add", [total, term], {}) if total else term
        return [total] if total else []

    def _node(
        self, old: ir.Node, operator: str, inputs: Sequence[ir.Value | None], attributes: Any = None
    ) -> ir.Value:
        """A new node before `old`, by default with its attributes."""
        name, settings = self._name(old), dict(old.attributes) if attributes is None else attributes
        node = ir.node(operator, inputs, settings, outputs=[ir.val(name)], name=name)
        self._graph.insert_before(old, node)
        return node.outputs[0]

    def _name(self, old: ir.Node) -> str:
        names = (
            f"{old.name or old.op_type}_part{number}" for number in range(len(self._taken) + 1)
        )
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name


def _constant(value: ir.Value | None) -> Any:
    tensor = ir.convenience.get_const_tensor(value) if value else None
    return None if tensor is None else np.asarray(tensor.numpy())
