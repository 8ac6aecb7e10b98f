"""Types other than float32."""

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from opmatrix import Graph, Value, family

TYPES = ["float16", "float64", "int8", "uint8", "int32", "int64"]


def numbers(g: Graph, dtype: str, low: int = -9) -> Value:
    """Small whole numbers, which every type holds exactly."""
    low = max(low, 0) if dtype in ("uint8", "bool") else low
    high = 1 if dtype == "bool" else 9
    return g.input(values=g.rng.integers(low, high + 1, (1, 3, 4, 4)), dtype=dtype)


def byte_range(g: Graph, dtype: str) -> Value:
    """The 256 values of a byte as floats, which an int8 build quantizes without loss."""
    values = g.rng.permutation(256) - (0 if dtype == "uint8" else 128)
    return g.input(values=values.reshape(1, 4, 8, 8))


@family(source=["float32"], to=[*TYPES, "bool"])
@family(source=[*TYPES, "bool"], to=["float32"])
@family(source=["int64"], to=["int32", "bool"], opset=[9, 19, 21])
def cast(g: Graph, source: str, to: str) -> Value:
    """Casts of values that both types hold, and to bool, where all but zero is true."""
    x = byte_range(g, to) if source == "float32" else numbers(g, source)
    return g.Cast(x, to=np_dtype_to_tensor_dtype(np.dtype(to)))


@family(to=["float16", "int32"], opset=[15])
def cast_like(g: Graph, to: str) -> Value:
    """A cast to the type of another tensor."""
    return g.CastLike(byte_range(g, to), g.const([1], to))


@family(op=["Add", "Mul"], dtype=TYPES, opset=[14])
@family(op=["Sub", "Max", "MatMul"], dtype=["float16", "int32", "int64"], opset=[14])
def binary_type(g: Graph, op: str, dtype: str) -> Value:
    """Arithmetic in each type, with no overflow."""
    return g[op](numbers(g, dtype), numbers(g, dtype))


@family(
    op=["Abs", "Neg", "Sign", "Relu", "Transpose", "ReduceMax"], dtype=["int32", "int8"], opset=[14]
)
@family(op=["Transpose"], dtype=["bool", "uint8", "int64"], opset=[14])
def unary_type(g: Graph, op: str, dtype: str) -> Value:
    """Operators on integers that are mostly used on floats."""
    return g[op](numbers(g, dtype), axes=[3]) if op == "ReduceMax" else g[op](numbers(g, dtype))


@family(dtype=["int32", "int64"], low=[0, -9], opset=[14])
def integer_division(g: Graph, dtype: str, low: int) -> Value:
    """Div of integers, which rounds towards zero and not down."""
    return g.Div(numbers(g, dtype, low), [2, 3, 4, 5])


@family(dtype=["int32", "int64"])
def large_integers(g: Graph, dtype: str) -> Value:
    """Integers that change if they pass through a float or, for int64, through 32 bits."""
    start = 2**24 if dtype == "int32" else 2**40
    return g.Add(g.input(3, 8, dtype=dtype, low=start, high=start + 99), 1)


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


@family(opset=[16])
def elu_in_half(g: Graph) -> Value:
    """Elu in float16, whose `alpha` is a float32 all the same."""
    return g.Elu(g.input(3, 8, dtype="float16"), alpha=1.0)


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


@family()
def int32_max_with_one_value(g: Graph) -> Value:
    """Max of int32 with an input of one value."""
    x = g.input(1, 6, 7, 1, dtype="int32", low=-9, high=9)
    return g.Max(x, g.input(1, 1, 1, 1, dtype="int32", low=1, high=2))


@family(dtype=["int32", "int64"])
def integer_division_by_input(g: Graph, dtype: str) -> Value:
    """Div by integers that are an input, for which a compiler's made-up values may hold a zero."""
    return g.Div(
        g.input(1, 8, dtype=dtype, low=5, high=50), g.input(1, 1, dtype=dtype, low=2, high=4)
    )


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
