"""Rewrites of integers and booleans give the original's outputs, and only where they must."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.graphs.builder import Graph
from opmatrix.graphs.rewrites.operators.arithmetic import exp_as_sigmoids
from opmatrix.graphs.rewrites.types import (
    booleans_as_floats,
    integer_formulas,
    integers_as_floats,
    quantized_layers,
)
from support.rewriting import operators, pick, rewritten, seeded


@seeded
@given(
    st.sampled_from(["Add", "Mul", "Max", "Greater"]),
    st.sampled_from(["int8", "uint8", "int64", "clipped"]),
)
def test_integers_change_type_only_where_every_value_fits(operator, kind):
    g = Graph(14)
    dtype, top = ("int64", 2**40) if kind in ("int64", "clipped") else (kind, 127)
    operands = [g.input(9, dtype=dtype, low=-top, high=top) for _ in "ab"]
    if kind == "clipped":
        operands = [g.Clip(x, min=-40, max=40) for x in operands]
    assert bool(rewritten(integers_as_floats, g, g[operator](*operands))) == (kind != "int64")


@seeded
@given(
    st.data(),
    st.integers(13, 21),
    st.sampled_from(["And", "Or", "Xor"]),
    st.sampled_from(["Equal", "Less", "Greater"]),
)
def test_logic_as_arithmetic(data, opset, logic, comparison):
    g = Graph(opset)
    numbers = g.input(values=[-(2**40), -1, 0, 1, 2, 2**40], dtype="int64")
    mask = g[logic](g.Not(g.input(6, dtype=bool)), g[comparison](numbers, 1))
    y = pick(
        data, lambda: mask, lambda: g.Cast(mask, to=1), lambda: g.Where(mask, g.input(6), 2.0)
    )()
    (model,) = rewritten(booleans_as_floats, g, y)
    assert not {logic, comparison, "Not", "Where"} & set(operators(model))


def whole(g, dtype="int32", low=-50):
    return g.input(2, 8, dtype=dtype, low=low, high=50)


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.Mod(whole(g), g.const([3, -3, 7, -7] * 2, "int32")),
        lambda g: g.Mod(whole(g), g.const([3, -3, 7, -7] * 2, "int32"), fmod=1),
        lambda g: g.BitwiseNot(whole(g)),
        lambda g: g.BitShift(whole(g, "uint32"), 3, direction="LEFT"),
        lambda g: g.BitShift(whole(g, "uint32"), 2, direction="RIGHT"),
        lambda g: g.CastLike(g.input(4, high=9), whole(g)),
        lambda g: g.Cast(whole(g, "int8"), to=1),
        lambda g: g.OneHot(
            g.input(2, 3, dtype="int64", low=-4, high=3), g.const(4), [0.5, 2.0], axis=1
        ),
    ],
)
def test_an_integer_operator_by_a_formula(build):
    g = Graph(18)
    assert len(rewritten(integer_formulas, g, build(g))) == 1


def byte(g, *shape):
    return g.input(*shape, dtype="uint8", high=255)


def byte_weights(g, *shape):
    return g.const(g.rng.integers(0, 255, shape), "uint8")


def steps(g, scale=0.03125):
    return g.const(scale), g.const(120, "uint8")


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.DequantizeLinear(byte(g, 2, 3, 4), [0.1, 0.2, 0.3], byte_weights(g, 3), axis=1),
        lambda g: g.QuantizeLinear(g.input(9, low=-9, high=9), *steps(g)),
        lambda g: g.ConvInteger(
            byte(g, 1, 2, 4, 4), byte_weights(g, 3, 2, 3, 3), steps(g)[1], pads=[1] * 4
        ),
        lambda g: g.MatMulInteger(byte(g, 2, 4), byte_weights(g, 4, 3), steps(g)[1], steps(g)[1]),
        lambda g: g.QLinearMatMul(
            byte(g, 2, 4), *steps(g), byte_weights(g, 4, 3), *steps(g), *steps(g, 0.5)
        ),
        lambda g: g.QLinearConv(
            byte(g, 1, 2, 4, 4),
            *steps(g),
            byte_weights(g, 3, 2, 1, 1),
            *steps(g),
            *steps(g, 0.5),
            g.const([900, 0, -900], "int32"),
        ),
    ],
)
def test_a_quantized_layer_in_floats(build):
    g = Graph(13)
    assert len(rewritten(quantized_layers, g, build(g))) == 1


def test_a_where_that_guards_a_division_is_no_product():
    g = Graph(13)
    divisor = g.input(4)
    assert not rewritten(
        booleans_as_floats, g, g.Where(g.Equal(divisor, 0.0), 0.0, g.Div(g.input(4), divisor))
    )


def test_a_cast_to_booleans_does_not_keep_a_range():
    g = Graph(13)
    ones = g.Cast(g.Cast(g.Mul(g.Sigmoid(g.input(4)), 0.5), to=9), to=1)
    assert not rewritten(exp_as_sigmoids, g, g.Exp(g.Sub(ones, 0.5)))
