"""Faults that `opmatrix fuzz` found with other types than float32, and with quantized tensors."""

import numpy as np
import onnx

from opmatrix import Graph, Value, family

FLOAT = onnx.TensorProto.FLOAT


@family()
def quantize_by_row(g: Graph) -> Value:
    """QuantizeLinear with a scale for each row, and back."""
    scales, zeros = g.const(g.rng.uniform(0.01, 0.02, 8), "float32"), g.const([3] * 8, "int8")
    rounded = g.QuantizeLinear(g.input(3, 2, 8, 6), scales, zeros, axis=2)
    return g.DequantizeLinear(rounded, scales, zeros, axis=2)


@family()
def quantize_to_an_output(g: Graph) -> Value:
    """QuantizeLinear as an output, of values that fp16 holds exactly and that must round up."""
    values = (g.rng.integers(-40, 40, (1, 2, 6, 5)) + 0.75) / 16
    return g.QuantizeLinear(g.input(values=values), g.const(0.0625), g.const(128, "uint8"))


@family(op=["ReduceL2", "ReduceLogSumExp", "Pow", "PRelu"], opset=[18])
def float_function_of_integers(g: Graph, op: str) -> Value:
    """Operators that ONNX also defines for int64."""
    x = g.input(2, 5, 4, dtype="int64", low=-9 if op == "PRelu" else 1, high=9)
    output: Value = g[op](x, axes=[1]) if op.startswith("Reduce") else g[op](x, [2])
    return output


@family(op=["Sinh", "Asinh"])
def hyperbolic_in_half(g: Graph, op: str) -> Value:
    """Hyperbolic functions in float16."""
    output: Value = g[op](g.input(2, 1, 4, 4, dtype="float16"))
    return output


def _int8_weights(g: Graph, *shape: int) -> Value:
    stored = g.const(g.rng.integers(-127, 128, shape), "int8")
    return g.DequantizeLinear(stored, g.const(0.004), g.const(0, "int8"))


@family(op=["MatMul", "Conv"])
def only_weights_in_int8(g: Graph, op: str) -> Value:
    """A float layer whose weights are stored in int8, to make the file smaller."""
    if op == "MatMul":
        return g.MatMul(g.input(1, 12), _int8_weights(g, 12, 6))
    return g.Conv(g.input(1, 4, 6, 5), _int8_weights(g, 6, 4, 1, 1), kernel_shape=[1, 1])


@family(op=["ReduceL2", "CumSum"], opset=[16])
def int8_constant_beside(g: Graph, op: str) -> list[Value]:
    """A float node in a model that a DequantizeLinear elsewhere marks as quantized."""
    x = g.input(2, 2, 4, 2)
    y = g.ReduceL2(x, axes=[1], keepdims=1) if op == "ReduceL2" else g.CumSum(x, 2, exclusive=1)
    return [y, _int8_weights(g, 5, 2, 1, 1)]


@family(then=["Reshape", "AveragePool"], opset=[13, 21])
def dequantized_input_then(g: Graph, then: str) -> list[Value]:
    """An int8 input that is dequantized for a node that keeps its scale."""
    x = g.input(1, 8, 9, dtype="int8", low=-100, high=100)
    y = g.DequantizeLinear(x, g.const(0.03125), g.const(3, "int8"))
    if then == "Reshape":
        return [g.Reshape(y, [1, 2, 4, 9])]
    return [y, g.AveragePool(y, kernel_shape=[5], strides=[1], pads=[0, 0], ceil_mode=1)]


@family()
def pixels_quantized_anew(g: Graph) -> Value:
    """uint8 that is cast to floats and quantized to int8."""
    floats = g.Cast(g.input(1, 6, 5, 4, dtype="uint8", low=0, high=7), to=FLOAT)
    return g.QuantizeLinear(floats, g.const(0.0625), g.const(3, "int8"))


@family(opset=[18])
def quantize_each_value(g: Graph) -> Value:
    """QuantizeLinear of a vector, with a scale for each value and no zero point."""
    scales = g.const([0.0625, 0.125] * 6)
    return g.QuantizeLinear(g.input(values=(g.rng.integers(8, 60, 12) + 0.125) / 8), scales, axis=0)


@family(op=["Pad", "Clip", "ReduceSum", "GatherElements"])
def int32_through(g: Graph, op: str) -> Value:
    """Nodes on int32, which a compiler may widen to int64 in some operands and not in others."""
    x = g.input(2, 2, 5, 6, 4, dtype="int32", low=-4, high=4)
    zero, two = g.const(0, "int32"), g.const(2, "int32")
    if op == "ReduceSum":
        return g.ReduceSum(x, [0, 2], keepdims=1)
    flat = g.Reshape(x, [20, 6, 4])
    if op == "GatherElements":
        return g.GatherElements(flat, g.const(g.rng.integers(0, 6, (20, 1, 4))), axis=1)
    return g.Pad(flat, [0, 3, 0, 0, 1, 2], zero) if op == "Pad" else g.Clip(flat, zero, two)


@family(op=["GatherElements", "ScatterElements"], opset=[18])
def pick_among_bools(g: Graph, op: str) -> Value:
    """Bools that are gathered, or scattered with a reduction."""
    x = g.input(1, 2, 5, 6, 4, dtype="bool", low=0)
    if op == "GatherElements":
        return g.GatherElements(x, g.const(np.zeros((2, 2, 5, 6, 4), np.int64)), axis=0)
    return g.ScatterElements(
        x,
        g.const(np.zeros(x.shape, np.int64)),
        g.input(*x.shape, dtype="bool", low=0),
        reduction="add",
    )


@family(opset=[16])
def elu_in_half(g: Graph) -> Value:
    """Elu in float16, whose `alpha` is a float32 all the same."""
    return g.Elu(g.input(3, 8, dtype="float16"), alpha=1.0)


@family()
def int32_max_with_one_value(g: Graph) -> Value:
    """Max of int32 with an input of one value."""
    x = g.input(1, 6, 7, 1, dtype="int32", low=-9, high=9)
    return g.Max(x, g.input(1, 1, 1, 1, dtype="int32", low=1, high=2))


@family(then=["Cast", "Relu"], opset=[18])
def quantized_used_as_integers(g: Graph, then: str) -> Value:
    """The result of QuantizeLinear as plain int8, with no DequantizeLinear after it."""
    x = g.input(values=g.rng.integers(-40, 40, (1, 4, 6, 5)) / 16)
    steps = g.QuantizeLinear(x, g.const(0.0625), g.const(3, "int8"))
    return g.Cast(steps, to=FLOAT) if then == "Cast" else g.Relu(steps)


@family(opset=[19])
def dequantized_by_row_then_transposed(g: Graph) -> list[Value]:
    """An input with a scale for each row, which a compiler carries through a Transpose."""
    x = g.input(1, 12, 2, 6, dtype="int8", low=-100, high=100)
    y = g.DequantizeLinear(x, g.const([0.03125, 0.0625]), g.const([3, 3], "int8"), axis=2)
    return [y, g.Sigmoid(y), g.Transpose(y)]


@family(opset=[20])
def all_of_some_bools(g: Graph) -> Value:
    """ReduceMin of bools, which is how `all` exports since opset 20."""
    mask = g.input(values=[[True, True, True], [True, False, True]], dtype="bool")
    return g.ReduceMin(mask, [1], keepdims=1)


@family()
def darkest_of_white_pixels(g: Graph) -> Value:
    """ArgMin of uint8, where some columns hold only the type's largest value."""
    pixels = g.input(values=[[255, 7, 255, 9], [255, 3, 254, 12]], dtype="uint8")
    return g.ArgMin(pixels, axis=0, keepdims=0)
