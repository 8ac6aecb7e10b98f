"""A few new nodes, and putting them in the place of an old one."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, version_converter
from onnx.shape_inference import InferenceError

from opmatrix.graphs.builder import Graph, Value
from opmatrix.graphs.editing.names import all_graphs
from opmatrix.graphs.editing.steps import (
    allow_initializers_alone,
    drop_unused,
    editable_copy,
    rename_tensor,
)
from opmatrix.graphs.reading.nodes import all_nodes, fed_inputs
from opmatrix.graphs.rewrites.view import ModelView

Shape = tuple[int, ...]

# In every name that a patch makes.
MARK = "_fix"


class DoesNotApply(Exception):
    """A variant can't be made in this model. The message says why."""


class Patch(Graph):
    """The graph of a family, so that a rewrite is written once for every opset. Its own methods
    add no node where there is nothing to do."""

    def __init__(self, opset: int, node: onnx.NodeProto, view: ModelView) -> None:
        super().__init__(opset)
        self._old = node
        self._view = view
        self._borrowed: dict[str, str] = {}

    def tensor(self, name: str) -> Value:
        """One that the model has already."""
        known = self._view.types.get(name)
        if known is None:
            raise DoesNotApply(f"the type of {name} is not known")
        local = self._borrowed.setdefault(name, f"old{len(self._borrowed)}")
        return Value(local, helper.make_tensor_type_proto(known.element, known.shape))

    def operand(self, position: int) -> Value:
        return self.tensor(self._old.input[position])

    def optional(self, position: int) -> Value | None:
        """None for an input that the old node leaves out."""
        is_given = position < len(self._old.input) and self._old.input[position]
        return self.operand(position) if is_given else None

    def operands(self) -> list[Any]:
        return [self.optional(position) for position in range(len(self._old.input))]

    def tensor_as(self, name: str, dtype: DTypeLike) -> Value:
        """A constant stays a constant, here and in `operand_as`."""
        known = self._view.constant(name)
        return self.cast(self.tensor(name), dtype) if known is None else self.const(known, dtype)

    def operand_as(self, position: int, shape: Sequence[int]) -> Value:
        if (known := self._view.constant(self._old.input[position])) is not None:
            return self.const(known.reshape(shape))
        return self.reshaped(self.operand(position), shape)

    def with_bias(self, x: Value) -> Value:
        """Adds the old convolution's bias, if it has one."""
        if (bias := self.optional(2)) is None:
            return x
        return self.Add(x, self.reshaped(bias, (1, x.shape[1], *[1] * (len(x.shape) - 2))))

    def call(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """An operator by its name, with one output."""
        result: Value = self[operator](*inputs, **attributes)
        return result

    def like(self, x: Value, values: ArrayLike) -> Value:
        return self.const(values, x.dtype)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self.Cast(x, to=element)

    def reshaped(self, x: Value, shape: Sequence[int]) -> Value:
        return x if x.shape == tuple(shape) else self.Reshape(x, list(shape))

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        """By a Reshape where only axes of one element move."""
        moved = [axis for axis in order if x.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshaped(x, [x.shape[axis] for axis in order])
        return self.Transpose(x, perm=list(order))

    def sliced(self, x: Value, axis: int, start: int, end: int, step: int = 1) -> Value:
        if (start, step) == (0, 1) and end >= x.shape[axis]:
            return x
        steps = {} if step == 1 else {"steps": [step]}
        return self.Slice(x, starts=[start], ends=[end], axes=[axis], **steps)

    def joined(self, pieces: Sequence[Value], axis: int) -> Value:
        return pieces[0] if len(pieces) == 1 else self.Concat(*pieces, axis=axis)

    def padded(self, x: Value, pads: Sequence[int], mode: str | None = None) -> Value:
        """`pads` are for the last axes: all beginnings, then all ends. Those below zero crop."""
        count = len(pads) // 2
        lead = [0] * (len(x.shape) - count)
        begins, ends = [*lead, *pads[:count]], [*lead, *pads[count:]]
        for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
            x = self.sliced(x, axis, max(-begin, 0), x.shape[axis] + min(end, 0))
        grown = [max(int(pad), 0) for pad in (*begins, *ends)]
        return self.Pad(x, pads=grown, mode=mode) if any(grown) else x

    def scaled(self, x: Value, factor: ArrayLike) -> Value:
        return x if np.all(np.equal(factor, 1)) else self.Mul(x, self.like(x, factor))

    def folded(self, operator: str, terms: Sequence[Value]) -> Value:
        return functools.reduce(self[operator], terms)

    def spliced(self, model: onnx.ModelProto, outputs: Sequence[Value]) -> onnx.ModelProto:
        """A copy of `model` in which `outputs` go by the names of the old node's."""
        old = self._old
        names = {"": ""} | {local: name for name, local in self._borrowed.items()}
        for value, name in zip(outputs, old.output, strict=False):
            if name:
                is_taken = value.name in names or value.name in self._constants
                names[self.Identity(value).name if is_taken else value.name] = name
        stem = _free_stem(model.graph, old.name or next(filter(None, old.output)))

        def renamed(local: str) -> str:
            return names.get(local, stem + local)

        changed = editable_copy(model)
        allow_initializers_alone(changed)
        graph = changed.graph
        index = next((i for i, node in enumerate(graph.node) if node.output == old.output), None)
        present = {name for node in graph.node for name in node.output}
        present |= {each.name for each in graph.input} | {each.name for each in graph.initializer}
        if index is None or not present.issuperset(self._borrowed):
            raise DoesNotApply("another change has taken its place")
        freed = set(graph.node.pop(index).input)
        for offset, node in enumerate(self._nodes):
            node.name = stem + node.name
            node.input[:] = map(renamed, list(node.input))
            node.output[:] = map(renamed, list(node.output))
            graph.node.insert(index + offset, node)
            freed.update(node.output)
        for name, tensor in self._constants.items():
            tensor.name = renamed(name)
            graph.initializer.append(tensor)
        freed.update(map(renamed, self._constants))
        drop_unused(graph, freed, kept={*old.output, *(each.name for each in fed_inputs(graph))})
        return changed


def at_opset(opset: int, model: onnx.ModelProto) -> onnx.ModelProto:
    if model.functions:
        raise DoesNotApply("ONNX's converter leaves a model's own functions at the old opset")
    try:
        changed = version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError, InferenceError) as error:
        # Its assertions start with a line of its C++ source.
        raise DoesNotApply(f"ONNX can't convert it: {str(error).split('failed: ')[-1]}") from None
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    changed.ir_version = max(model.ir_version, needed)
    return changed


def without_aliases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Less the Identity nodes that patches left, which keep names alive between two patches."""
    changed = editable_copy(model)
    graph = changed.graph
    fixed = {value.name for each in all_graphs(graph) for value in each.output}
    for alias in [n for n in graph.node if n.op_type == "Identity" and MARK in n.name]:
        (source,), (copy,) = alias.input, alias.output
        is_inner = source not in fixed and any(source in node.output for node in graph.node)
        if copy in fixed and not is_inner:
            continue
        old, new = (source, copy) if copy in fixed else (copy, source)
        graph.node.remove(alias)
        rename_tensor(graph, old, new)
    return changed


def _free_stem(graph: onnx.GraphProto, label: str) -> str:
    """A prefix that no name in the graph has, and that shows which node was here."""
    taken = {name for node in all_nodes(graph) for name in (node.name, *node.output)}
    for each in all_graphs(graph):
        taken.update(value.name for value in each.input)
        taken.update(tensor.name for tensor in each.initializer)
    stems = (f"{label}{MARK}{number or ''}_" for number in itertools.count())
    return next(stem for stem in stems if not any(name.startswith(stem) for name in taken))
