"""Makes a model of some of a model's nodes, fed with the values that they get in the whole."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import onnx
from onnx import TensorProto, helper, numpy_helper

from opmatrix.graphs.editing.intermediates import Intermediates, Runner, declare
from opmatrix.graphs.editing.steps import editable_copy, model_of_nodes, shell_of
from opmatrix.graphs.reading.nodes import (
    STANDARD_DOMAINS,
    TensorType,
    all_nodes,
    fixed_shape,
    known_types,
    node_label,
)
from opmatrix.graphs.reading.wiring import Wiring
from opmatrix.graphs.storage.weights import array_of
from opmatrix.records.case import Array, Sample

# The sizes of their outputs follow the data, so one run doesn't tell them.
_DATA_DEPENDENT = frozenset({"NonZero", "Unique", "NonMaxSuppression", "Compress"})
# The longest list of sizes, axes or pads: two for each of six axes.
_LONGEST_SHAPE = 12


def carries_shape(value: Array) -> bool:
    """Whether it looks like sizes, axes or pads, which compilers need as constants."""
    return value.dtype in ("int64", "int32") and value.ndim <= 1 and value.size <= _LONGEST_SHAPE


class Cutter:
    """After one pass over the whole model, a cut costs only as much as the nodes that it keeps."""

    def __init__(self, sample: Sample, run: Runner) -> None:
        self.sample, self._run = sample, run
        self.model = editable_copy(sample)
        graph = self.model.graph
        self.wiring = Wiring(graph)
        self.labels = [node_label(node) for node in graph.node]
        # A runtime may refuse two nodes of one name, and a log can't tell them apart.
        uses = Counter(self.labels)
        for index, label in enumerate(self.labels):
            if uses[label] > 1:
                graph.node[index].name = f"{label}__{index}"
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self._inputs = {value.name: value for value in graph.input}
        self._outputs = {value.name for value in graph.output}
        self._described = {value.name: value for value in graph.value_info}
        self.sizes_vary = any(node.op_type in _DATA_DEPENDENT for node in graph.node)

    @cached_property
    def _types(self) -> dict[str, TensorType]:
        return known_types(self.model)

    @cached_property
    def values(self) -> Intermediates:
        return Intermediates(self.sample, self.model, self.wiring, self._types, self._run)

    def value_of(self, name: str) -> Array | None:
        """Of an input, a weight or an inner tensor."""
        if name in self._constants:
            return array_of(self._constants[name], self.sample.weights)
        return self.sample.inputs[name] if name in self.sample.inputs else self.values.peek(name)

    def shape_of(self, name: str) -> tuple[int, ...]:
        """Empty where it can't be known."""
        if (shape := fixed_shape(self._types.get(name))) is not None:
            return shape
        return () if (value := self.value_of(name)) is None else value.shape

    def up_to(self, output: onnx.ValueInfoProto) -> bytes:
        """A model with the same inputs, of just the nodes that this tensor needs."""
        needed = self.wiring.makers([output.name], lambda _: True)
        model = model_of_nodes(self.model, self.wiring.in_order(needed))
        fed = {name for index in needed for name in self.wiring.reads[index]}
        fed.update(self.sample.inputs)
        model.graph.input.extend(each for each in self.model.graph.input if each.name in fed)
        model.graph.output.append(output)
        return bytes(model.SerializeToString())

    def feedable(self, nodes: Iterable[int]) -> list[int]:
        """These nodes in order, less those that need a tensor that can't cross a cut."""
        producer = self.wiring.producer
        kept: dict[int, None] = {}
        for index in self.wiring.in_order(nodes):
            if all(
                name not in producer or producer[name] in kept or self.values.get(name) is not None
                for name in self.wiring.reads[index]
            ):
                kept[index] = None
        return list(kept)

    def cut(self, nodes: Iterable[int], for_any_input: bool = False) -> Sample:
        """A model of the feedable ones. What the rest of the model reads of them is an output.
        Sizes and axes that come from the data become constants, unless it is `for_any_input`."""
        kept = self.feedable(nodes)
        inside = set(kept)
        model = shell_of(self.model)
        graph = model.graph
        graph.node.extend(self.model.graph.node[index] for index in kept)
        if all(node.domain in STANDARD_DOMAINS for node in all_nodes(graph)):
            del model.functions[:]

        inputs: dict[str, Array] = {}
        for name in dict.fromkeys(name for index in kept for name in self.wiring.reads[index]):
            if self.wiring.producer.get(name) not in inside:
                self._supply(name, model, inputs, for_any_input)
        for index in kept:
            writes = self.wiring.writes[index]
            leaving = [
                name
                for name in writes
                if name in self._outputs
                or not inside.issuperset(self.wiring.consumers.get(name, ()))
            ]
            if not leaving and not self.wiring.after(index):
                leaving = writes[:1]
            graph.output.extend(self._output(name) for name in leaving)
            graph.value_info.extend(
                self._described[name]
                for name in writes
                if name in self._described and name not in leaving
            )
        return replace(self.sample, model=model.SerializeToString(), inputs=inputs, expected=None)

    def _supply(
        self, name: str, model: onnx.ModelProto, inputs: dict[str, Array], for_any_input: bool
    ) -> None:
        graph = model.graph
        if name in self._inputs:
            graph.input.append(self._inputs[name])
        if name in self._constants:
            graph.initializer.append(self._constants[name])
        elif name in self._sparse:
            graph.sparse_initializer.append(self._sparse[name])
        elif name in self.sample.inputs:
            inputs[name] = self.sample.inputs[name]
        elif name in self.wiring.producer and (value := self.values.get(name)) is not None:
            is_static = self.wiring.producer[name] in self.wiring.static
            constant = is_static or (carries_shape(value) and not for_any_input)
            if constant:
                graph.initializer.append(numpy_helper.from_array(value, name))
            else:
                inputs[name] = value
            # Before IR version 4, every initializer is an input too.
            if not constant or model.ir_version < 4:
                graph.input.append(declare(name, value))

    def _output(self, name: str) -> onnx.ValueInfoProto:
        known = self._types.get(name, TensorType(TensorProto.UNDEFINED, None))
        if fixed_shape(known) is None and (value := self.values.get(name)) is not None:
            shape = (None,) * value.ndim if self.sizes_vary else value.shape
            known = TensorType(helper.np_dtype_to_tensor_dtype(value.dtype), shape)
        if known.element == TensorProto.UNDEFINED:
            return self._untyped.get(name, onnx.ValueInfoProto(name=name))
        return helper.make_tensor_value_info(name, known.element, known.shape)

    @cached_property
    def _untyped(self) -> dict[str, onnx.ValueInfoProto]:
        """The declarations of what is not a tensor, such as a sequence."""
        if not self._types:
            return {}
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        return {value.name: value for value in (*graph.value_info, *graph.output)}
