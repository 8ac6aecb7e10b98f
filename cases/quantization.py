"""Models that come already quantized."""

import numpy as np
from onnx import TensorProto

from opmatrix import Graph, Value, family

STEP = 1 / 32


def on_steps(g: Graph, *shape: int, reach: int = 100) -> Value:
    """No value falls near the middle of two steps."""
    return g.input(values=(g.rng.integers(-reach, reach, shape) + 0.125) * STEP)


def zero_point(g: Graph, dtype: str) -> Value:
    return g.const(128 if dtype == "uint8" else 0, dtype)


@family(dtype=["int8", "uint8"], opset=[10, 13, 19, 21])
@family(dtype=["int8", "uint8"], reach=[200])
def quantize_round_trip(g: Graph, dtype: str, reach: int = 100) -> Value:
    """QuantizeLinear then DequantizeLinear, which saturates once `reach` passes 127 steps."""
    zero = zero_point(g, dtype)
    steps = g.QuantizeLinear(on_steps(g, 1, 4, 6, 5, reach=reach), STEP, zero)
    return g.DequantizeLinear(steps, STEP, zero)


@family(dtype=["int8", "uint8"], axis=[None, 1, -1])
def dequantize(g: Graph, dtype: str, axis: int | None) -> Value:
    """An integer input with one scale, or one for each channel or column."""
    x = g.input(1, 4, 6, 5, dtype=dtype, low=-100, high=100)
    along = () if axis is None else (x.shape[axis],)
    scales = g.const(g.rng.uniform(0.01, 0.03, along), "float32")
    return g.DequantizeLinear(x, scales, g.rng.integers(1, 20, along), axis=axis)


@family(op=["Conv", "MatMul"], dtype=["int8", "uint8"], scales=["tensor", "channel"])
def qdq_layer(g: Graph, op: str, dtype: str, scales: str) -> Value:
    """A layer with quantized input and weights, as quantization-aware training exports it."""
    zero = zero_point(g, dtype)
    x = g.DequantizeLinear(g.QuantizeLinear(on_steps(g, 1, 4, 6, 6), STEP, zero), STEP, zero)
    shape, axis = ((8, 4, 3, 3), 0) if op == "Conv" else ((6, 8), 1)
    along = (8,) if scales == "channel" else ()
    stored = g.const(g.rng.integers(-127, 128, shape), "int8")
    scale = g.const(g.rng.uniform(0.002, 0.004, along), "float32")
    return g[op](x, g.DequantizeLinear(stored, scale, np.zeros(along), axis=axis))


@family(op=["ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"], opset=[10])
def integer_layer(g: Graph, op: str) -> Value:
    """Layers that take and give integers."""
    x = g.input(1, 2, 5, 4, dtype="uint8", high=8)
    w = g.const(g.rng.integers(0, 7, (3, 2, 2, 2) if "Conv" in op else (4, 6)), "uint8")
    if op.endswith("Integer"):
        return g[op](x, w, 4, 3)
    # Whole sums divided by 3 are never halves.
    return g[op](x, 1.0, 4, w, 1.0, 3, 3.0, g.const(128, "uint8"))


@family()
def quantize_by_row(g: Graph) -> Value:
    """QuantizeLinear with a scale for each row, and back."""
    scales, zeros = g.const(g.rng.uniform(0.01, 0.02, 8), "float32"), g.const([3] * 8, "int8")
    rounded = g.QuantizeLinear(g.input(3, 2, 8, 6), scales, zeros, axis=2)
    return g.DequantizeLinear(rounded, scales, zeros, axis=2)


@family(opset=[18])
def quantize_each_value(g: Graph) -> Value:
    """QuantizeLinear of a vector, with a scale for each value and no zero point."""
    scales = g.const([0.0625, 0.125] * 6)
    return g.QuantizeLinear(g.input(values=(g.rng.integers(8, 60, 12) + 0.125) / 8), scales, axis=0)


@family()
def quantize_to_an_output(g: Graph) -> Value:
    """QuantizeLinear as an output, of values that fp16 holds exactly and that must round up."""
    values = (g.rng.integers(-40, 40, (1, 2, 6, 5)) + 0.75) / 16
    return g.QuantizeLinear(g.input(values=values), g.const(0.0625), g.const(128, "uint8"))


@family()
def pixels_quantized_anew(g: Graph) -> Value:
    """uint8 that is cast to floats and quantized to int8."""
    floats = g.Cast(g.input(1, 6, 5, 4, dtype="uint8", low=0, high=7), to=TensorProto.FLOAT)
    return g.QuantizeLinear(floats, g.const(0.0625), g.const(3, "int8"))


@family(then=["Cast", "Relu"], opset=[18])
def quantized_used_as_integers(g: Graph, then: str) -> Value:
    """The result of QuantizeLinear as plain int8, with no DequantizeLinear after it."""
    x = g.input(values=g.rng.integers(-40, 40, (1, 4, 6, 5)) / 16)
    steps = g.QuantizeLinear(x, g.const(0.0625), g.const(3, "int8"))
    return g.Cast(steps, to=TensorProto.FLOAT) if then == "Cast" else g.Relu(steps)


@family(then=["Reshape", "AveragePool"], opset=[13, 21])
def dequantized_input_then(g: Graph, then: str) -> list[Value]:
    """An int8 input that is dequantized for a node that keeps its scale."""
    x = g.input(1, 8, 9, dtype="int8", low=-100, high=100)
    y = g.DequantizeLinear(x, g.const(0.03125), g.const(3, "int8"))
    if then == "Reshape":
        return [g.Reshape(y, [1, 2, 4, 9])]
    return [y, g.AveragePool(y, kernel_shape=[5], strides=[1], pads=[0, 0], ceil_mode=1)]


@family(opset=[19])
def dequantized_by_row_then_transposed(g: Graph) -> list[Value]:
    """An input with a scale for each row, which a compiler carries through a Transpose."""
    x = g.input(1, 12, 2, 6, dtype="int8", low=-100, high=100)
    y = g.DequantizeLinear(x, g.const([0.03125, 0.0625]), g.const([3, 3], "int8"), axis=2)
    return [y, g.Sigmoid(y), g.Transpose(y)]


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
