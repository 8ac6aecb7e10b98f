"""Undoes a Concat inside a model, so that each of its inputs keeps a scale of its own in int8."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, count, pairwise

import onnx

from opmatrix.graphs.editing.steps import allow_initializers_alone, drop_unused, remove_named
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.view import ModelView
from opmatrix.records.case import Sample

_ELEMENTWISE = {"Abs", "Elu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Neg", "Relu"}
_ELEMENTWISE |= {"Sigmoid", "Tanh"}


def unjoined(sample: Sample, tensor: str) -> bytes | None:
    """The model in which nothing reads `tensor`, a Concat's output. None if something must."""
    model = onnx.shape_inference.infer_shapes(sample.model, data_prop=True)
    view, graph = ModelView(model, sample.weights), model.graph
    concat, joined = view.producer(tensor), view.types.get(tensor)
    if concat is None or joined is None or joined.shape is None:
        return None
    unjoiner = _Unjoiner(Site(view, concat), len(joined.shape))
    if not (unjoiner.spans and unjoiner.feed_readers(tensor, concat.input)):
        return None
    for earlier, (index, node) in enumerate(sorted(unjoiner.added, key=lambda each: each[0])):
        graph.node.insert(index + earlier, node)
    made = {name for node in graph.node for name in node.output}
    drop_unused(graph, made, kept=sample.inputs)
    remove_named(graph.value_info, made - {name for node in graph.node for name in node.output})
    allow_initializers_alone(model)
    return bytes(model.SerializeToString())


class _Unjoiner:
    def __init__(self, concat: Site, rank: int) -> None:
        self._view, self._graph = concat.view, concat.model.graph
        self._axis, self._rank = int(concat.attributes.get("axis", 0)) % rank, rank
        self._taken = {*self._view.types, *self._view.wiring.producer}
        self.spans = self._spans_of(concat.node.input)
        # Each new node, with the index of the old one that it goes before.
        self.added: list[tuple[int, onnx.NodeProto]] = []

    def feed_readers(self, joined: str, parts: Sequence[str]) -> bool:
        """Gives each reader the parts in place of the whole. False if one can't take them."""
        for index in self._view.wiring.consumers.get(joined, ()):
            reader = Site(self._view, self._graph.node[index])
            if reader.input(0) != joined or joined in reader.node.input[1:]:
                return False
            if reader.operator in _ELEMENTWISE:
                apart = [self._node(reader, reader.operator, [part]) for part in parts]
                if not self.feed_readers(reader.output, [each.output[0] for each in apart]):
                    return False
            elif results := self._picked(reader, parts) or self._summed(reader, parts):
                for position, new in enumerate(results):
                    new.output[0] = reader.node.output[position]
                    reader.node.output[position] = self._name(reader)
            else:
                return False
        return joined not in self._view.outputs

    def _spans_of(self, names: Iterable[str]) -> list[tuple[int, int]]:
        """Where each of these tensors lies along the axis. Empty if a size is not known."""
        sizes = []
        for known in map(self._view.types.get, names):
            if not (known and known.shape) or (size := known.shape[self._axis]) is None:
                return []
            sizes.append(size)
        return list(pairwise(accumulate(sizes, initial=0)))

    def _picked(self, reader: Site, parts: Sequence[str]) -> list[onnx.NodeProto]:
        """Of a Split or a Slice that takes the very parts out again."""
        wanted: list[tuple[int, int]] = []
        if reader.operator == "Split" and self._is_the_axis(reader.attributes.get("axis", 0)):
            wanted = self._spans_of(reader.node.output)
        elif reader.operator == "Slice" and reader.input(3):
            match [reader.setting(name, [1]) for name in ("starts", "ends", "axes", "steps")]:
                case [[start], [end], [axis], [1]] if self._is_the_axis(axis):
                    wanted = [slice(start, end).indices(self.spans[-1][1])[:2]]
        if not set(wanted) <= set(self.spans):
            return []
        return [self._node(reader, "Identity", [parts[self.spans.index(span)]]) for span in wanted]

    def _is_the_axis(self, axis: int) -> bool:
        return axis % self._rank == self._axis

    def _summed(self, reader: Site, parts: Sequence[str]) -> list[onnx.NodeProto]:
        """A layer over all the channels is the sum of one over each part."""
        get = reader.attributes.get
        is_conv = reader.operator == "Conv" and get("group", 1) == 1 and self._axis == 1
        is_dense = reader.operator in ("Gemm", "MatMul") and self._is_the_axis(-1)
        is_layer = is_conv or (is_dense and not get("transA"))
        weights = reader.constant(reader.input(1)) if is_layer else None
        if weights is None or weights.ndim < 2:
            return []
        axis = 1 if is_conv or get("transB") else weights.ndim - 2
        total: onnx.NodeProto | None = None
        for part, span in zip(parts, self.spans, strict=True):
            own = onnx.numpy_helper.from_array(weights.take(range(*span), axis), self._name(reader))
            self._graph.initializer.append(own)
            bias = [] if total else reader.node.input[2:]
            term = self._node(reader, reader.operator, [part, own.name, *bias])
            total = self._node(reader, "Add", [*total.output, *term.output]) if total else term
        return [total] if total else []

    def _node(self, old: Site, operator: str, inputs: Sequence[str]) -> onnx.NodeProto:
        """A new node before `old`, with its attributes if it is of the same operator."""
        name = self._name(old)
        node = onnx.helper.make_node(operator, inputs, [name], name)
        if operator == old.operator:
            node.attribute.extend(old.node.attribute)
        self.added.append((self._view.wiring.producer[old.output], node))
        return node

    def _name(self, old: Site) -> str:
        names = (f"{old.node.name or old.operator}_part{number}" for number in count())
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name
