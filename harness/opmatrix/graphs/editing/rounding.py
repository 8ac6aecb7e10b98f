"""A model that rounds its weights and inner tensors as a chip of some precision would.

The reference runs it to measure what a correct implementation may give. The rounding is real, and
not random noise: equal values stay equal and exact ones exact, so a wrong rule for ties shows.
An extra input holds a gain for each rounded tensor, so that one model gives many such runs.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx_ir as ir

from opmatrix.graphs.editing.steps import allow_initializers_alone
from opmatrix.graphs.reading.nodes import is_setting
from opmatrix.records.case import Array, NumberFormat
from opmatrix.records.magnitudes import FP16_MAX

Ranges = Mapping[str, tuple[float, float]]

GAINS = "opmatrix.gains"
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE)
# Two fewer than the type has, so that what is already of that type still has something to lose.
_KEPT_BITS = {ir.DataType.FLOAT16: 9, ir.DataType.FLOAT: 22, ir.DataType.DOUBLE: 22}
# A compiler folds all their inputs but the first into other constants.
_FOLDED = {"BatchNormalization", "DequantizeLinear", "QLinearConv", "QLinearMatMul"}
_FOLDED |= {"QuantizeLinear"}
# In int8, a chip keeps the constants of these in more bits.
_WIDE_CONSTANTS = ("InstanceNormalization", "LayerNormalization")
# ONNX defines these by squares of the input's own type, and fp16 keeps few bits of a small one.
_SQUARING = ("ReduceL2", "ReduceSumSquare")


class Rounder:
    def __init__(self, model: onnx.ModelProto, weights_folder: Path | None) -> None:
        self._weights_folder = weights_folder
        flat = onnx.inliner.inline_local_functions(model) if model.functions else model
        self.model = onnx.shape_inference.infer_shapes(flat)
        allow_initializers_alone(self.model)
        self._tensors: dict[NumberFormat, list[str]] = {}

    def tensors(self, number_format: NumberFormat) -> list[str]:
        """The names of what gets rounded, in running order."""
        if number_format not in self._tensors:
            found = _rounded_values(ir.from_proto(self.model).graph, number_format)
            self._tensors[number_format] = [value.name or "" for value in found]
        return self._tensors[number_format]

    def range_probe(self) -> bytes:
        """A model whose outputs are the least and the greatest value of each of int8's tensors."""
        model = ir.from_proto(self.model)
        writer = _Writer(model.graph)
        values = list(_rounded_values(model.graph, "int8"))
        model.graph.outputs.clear()
        for value in values:
            writer.place_after(value)
            for operator in ("ReduceMin", "ReduceMax"):
                model.graph.outputs.append(
                    writer.node(operator, writer.as_float(value), keepdims=0)
                )
        return bytes(ir.to_proto(model).SerializeToString())

    def rounded(
        self, number_format: NumberFormat, ranges: Ranges, only: Collection[str] | None = None
    ) -> bytes:
        """`ranges` are int8's, by tensor. With `only`, the other tensors stay as they are."""
        model = ir.from_proto(self.model)
        ir.external_data.set_base_dir(model.graph, self._weights_folder or "")
        writer = _Writer(model.graph)
        found = list(_rounded_values(model.graph, number_format))
        gains = ir.val(GAINS, ir.DataType.FLOAT, [len(found)])
        model.graph.inputs.append(gains)
        for number, value in enumerate(found):
            if only is not None and value.name not in only:
                continue
            readers = [use for use in value.uses() if _is_rounded_at(use, value, number_format)]
            writer.place_after(value)
            gain = writer.node("Gather", gains, writer.constant(number, np.int64))
            exact = writer.as_float(value)
            if number_format == "int8":
                rounded = writer.quantized(exact, *_int8_grid(value, ranges), gain)
            elif number_format == "overflowing fp16":
                rounded = writer.through_fp16(writer.saturated(exact, gain))
            else:
                is_cast = number_format == "fp16" and value.dtype != ir.DataType.FLOAT16
                bits = None if is_cast else _KEPT_BITS[value.dtype or ir.DataType.FLOAT]
                rounded = writer.moved_by_rounding(exact, bits, gain)
            floats, rounded = rounded, writer.as_type_of(value, rounded)
            for reader, position in readers:
                read = rounded
                if number_format == "fp16" and reader.op_type in _SQUARING:
                    read = writer.as_type_of(value, writer.root_of_rounded_square(floats, gain))
                reader.replace_input_with(position, read)
            for position, output in enumerate(model.graph.outputs):
                if output is value:
                    model.graph.outputs[position] = rounded
        return bytes(ir.to_proto(model).SerializeToString())


def gain_sets(number_format: NumberFormat, count: int) -> list[Array]:
    """The first set rounds as the format does. For a float, the others move each tensor up to
    four times as far, in opposite pairs, so that each near tie is crossed. For int8 they widen
    its steps, as another calibration would."""
    if number_format == "overflowing fp16":  # To infinity, or to the largest number, as chips do.
        return [np.full(count, bound, np.float32) for bound in (2, 1)]
    rng = np.random.default_rng(0)
    sets = [np.ones(count)]
    for _ in range(2):
        if number_format == "int8":
            sets += list(rng.uniform(1, 1.5, (2, count)))
        else:
            gains = rng.uniform(2, 4, count) * rng.choice([-1, 1], count)
            sets += [gains, -gains]
    return [each.astype(np.float32) for each in sets]


def _rounded_values(graph: ir.Graph, number_format: NumberFormat) -> Iterator[ir.Value]:
    """The floats that follow the inputs, and the weights that meet them. Arithmetic on shapes is
    left exact, as a compiler folds it."""
    varying = {value for value in graph.inputs if value.const_value is None}
    seen: set[ir.Value] = set()
    for node in graph:
        has_body = any(each.type is ir.AttributeType.GRAPH for each in node.attributes.values())
        if node.op_type in ("Shape", "Size") or (varying.isdisjoint(node.inputs) and not has_body):
            continue
        varying.update(node.outputs)
        read = [
            value
            for position, value in enumerate(node.inputs)
            if value is not None and _is_rounded_at((node, position), value, number_format)
        ]
        for value in (*read, *node.outputs):
            if value.dtype in _FLOATS and value.name and value not in seen:
                seen.add(value)
                yield value


def _is_rounded_at(use: tuple[ir.Node, int], value: ir.Value, number_format: NumberFormat) -> bool:
    node, position = use
    if is_setting(node.op_type, position) or (node.op_type in _FOLDED and position):
        return False
    if number_format != "int8" or (constant := ir.convenience.get_const_tensor(value)) is None:
        return True
    is_bias = node.op_type in ("Conv", "ConvTranspose", "Gemm") and position == 2
    return not (is_bias or node.op_type in _WIDE_CONSTANTS or constant.size == 1)


def _int8_grid(value: ir.Value, ranges: Ranges) -> tuple[Array, float]:
    """The step and the zero point: one for a tensor, or for a layer's weights one a channel."""
    weights = ir.convenience.get_const_tensor(value)
    reader = next(iter(value.consumers()), None)
    if weights is not None and reader is not None and len(weights.shape) > 1:
        is_transposed = reader.attributes.get_int("transB", 0)
        axes = {"Conv": 0, "ConvTranspose": 1, "MatMul": -1, "Gemm": 0 if is_transposed else 1}
        if reader.op_type in axes and reader.inputs[1] is value:
            sizes = np.abs(weights.numpy())
            others = tuple(np.delete(np.arange(sizes.ndim), axes[reader.op_type]))
            return np.maximum(sizes.max(others, keepdims=True, initial=0) / 127, 1e-30), 128
    low, high = ranges[value.name or ""]
    step = max((max(high, 0) - min(low, 0)) / 255, 1e-30)
    return np.array(step), round(-min(low, 0) / step)


class _Writer:
    """Adds nodes to a graph, with only what every opset from 7 on has."""

    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        self._opset = graph.opset_imports.get("", graph.opset_imports.get("ai.onnx", 13))
        self._last: ir.Node | None = None
        self._count = 0

    def place_after(self, value: ir.Value) -> None:
        self._last = value.producer()

    def _name(self) -> str:
        self._count += 1
        return f"opmatrix.rounding.{self._count}"

    def node(self, operator: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        name = self._name()
        node = ir.node(operator, inputs, attributes, outputs=[ir.val(name)], name=name)
        if self._last is None:
            self._graph.insert_before(self._graph[0], node)
        else:
            self._graph.insert_after(self._last, node)
        self._last = node
        return node.outputs[0]

    def constant(self, value: Any, dtype: type = np.float32) -> ir.Value:
        stored = ir.val(self._name(), const_value=ir.tensor(np.asarray(value, dtype)))
        self._graph.register_initializer(stored)
        return stored

    def as_float(self, value: ir.Value) -> ir.Value:
        is_float = value.dtype == ir.DataType.FLOAT
        return value if is_float else self.node("Cast", value, to=ir.DataType.FLOAT)

    def as_type_of(self, other: ir.Value, floats: ir.Value) -> ir.Value:
        is_float = other.dtype == ir.DataType.FLOAT
        return floats if is_float else self.node("Cast", floats, to=other.dtype)

    def clipped(self, value: ir.Value, low: float, high: float) -> ir.Value:
        if self._opset < 11:
            return self.node("Clip", value, min=low, max=high)
        return self.node("Clip", value, self.constant(low), self.constant(high))

    def saturated(self, value: ir.Value, gain: ir.Value) -> ir.Value:
        """Within `gain` times the largest fp16 number."""
        if self._opset < 8:  # Min and Max don't broadcast yet.
            return value
        bound = self.node("Mul", self.constant(FP16_MAX), gain)
        return self.node("Min", self.node("Max", value, self.node("Neg", bound)), bound)

    def through_fp16(self, value: ir.Value) -> ir.Value:
        half = self.node("Cast", value, to=ir.DataType.FLOAT16)
        return self.node("Cast", half, to=ir.DataType.FLOAT)

    def moved_by_rounding(self, value: ir.Value, bits: int | None, gain: ir.Value) -> ir.Value:
        """The value plus `gain` times its error when it keeps `bits` bits, or is cast to fp16."""
        largest = 1e30 if bits else FP16_MAX
        within = self.clipped(value, -largest, largest)
        if bits:  # Veltkamp's splitting.
            shifted = self.node("Mul", within, self.constant(2 ** (24 - bits) + 1))
            rounded = self.node("Sub", shifted, self.node("Sub", shifted, within))
        else:
            rounded = self.through_fp16(within)
        return self.node("Add", value, self.node("Mul", self.node("Sub", rounded, within), gain))

    def root_of_rounded_square(self, value: ir.Value, gain: ir.Value) -> ir.Value:
        square = self.moved_by_rounding(self.node("Mul", value, value), None, gain)
        return self.node("Sqrt", self.node("Abs", square))

    def quantized(self, value: ir.Value, step: Array, zero: float, gain: ir.Value) -> ir.Value:
        widened = self.node("Mul", self.constant(step), gain)
        steps = self.node("Add", self.node("Div", value, widened), self.constant(0.5))
        whole = self.clipped(self.node("Floor", steps), -float(zero), 255.0 - zero)
        if self._opset >= 9:  # A divisor may round to zero, and int8 has no NaN to pass on.
            whole = self.node("Where", self.node("IsNaN", whole), self.constant(0), whole)
        return self.node("Mul", whole, widened)
