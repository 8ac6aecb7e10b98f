"""A function that is spelled out, and the operator for it, give the same outputs."""

import math
import re

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.graphs.builder import Graph
from opmatrix.graphs.rewrites.fusing import (
    fused_activation,
    fused_layer_norm,
    fused_softmax,
    spelled_activation,
    spelled_norm,
    spelled_softmax,
)
from support.rewriting import (
    OPSETS,
    flag,
    ints,
    operators,
    pick,
    rewritten,
    seeded,
)


def gelu(g, x, order):
    factors = [x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0), g.const(0.5)]
    first, second, third = (factors[index] for index in order)
    return g.Mul(g.Mul(first, second), third)


def hard_swish(g, x, order, top=6.0):
    factors = [x, g.Clip(g.Add(x, 3.0), min=0.0, max=top), g.const(1 / 6)]
    first, second, third = (factors[index] for index in order)
    return g.Mul(g.Mul(first, second), third)


@seeded
@given(
    st.integers(11, 21),
    st.permutations(range(3)),
    st.sampled_from([(gelu, "Gelu"), (hard_swish, "HardSwish")]),
)
def test_an_activation_is_fused_however_its_factors_are_grouped(opset, order, kind):
    g = Graph(opset)
    models = rewritten(fused_activation, g, kind[0](g, g.input(2, 9, low=-5, high=5), order))
    assert operators(models[-1]) == [kind[1]]


def test_a_curve_that_is_only_like_a_known_one_is_not_fused():
    g = Graph(14)
    assert not rewritten(fused_activation, g, hard_swish(g, g.input(4), range(3), top=6.001))


@seeded
@given(st.data(), OPSETS, st.integers(0, 2), st.booleans())
def test_a_softmax_is_fused(data, opset, axis, is_shifted):
    g = Graph(opset)

    def reduced(kind, x):
        if flag(data):
            return g[kind](x, axes=[axis])
        return g.Unsqueeze(g[kind](x, axes=[axis], keepdims=0), axes=[axis])

    x = g.input(2, 3, 4)
    powers = g.Exp(g.Sub(x, reduced("ReduceMax", x)) if is_shifted else x)
    (model,) = rewritten(fused_softmax, g, g.Div(powers, reduced("ReduceSum", powers)))
    assert set(operators(model)) <= {"Softmax", "Reshape", "Transpose"}


@seeded
@given(st.data(), st.integers(11, 21), st.sampled_from([[-1], [1, 2], [1]]))
def test_a_layer_norm_over_the_last_axes_is_fused(data, opset, axes):
    g = Graph(opset)
    x = g.input(2, 3, 4)
    centred = g.Sub(x, g.ReduceMean(x, axes=axes))
    square = g.Mul(centred, centred) if flag(data) else g.Pow(centred, g.const(2.0))
    y = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(square, axes=axes), 0.01)))
    assert list(map(operators, rewritten(fused_layer_norm, g, y))) == [["LayerNormalization"]] * (
        axes != [1]
    )


@pytest.mark.parametrize("operator", sorted({each[0] for each in spelled_activation.FORMULAS}))
@settings(seeded, max_examples=4)
@given(data=st.data())
def test_an_activation_is_spelled_out(data, operator):
    g = Graph(24 if operator == "Swish" else pick(data, 20, 21))
    given = (
        {"alpha": 0.7}
        if "alpha" in onnx.defs.get_schema(operator).attributes and flag(data)
        else {}
    )
    given |= {"approximate": pick(data, "none", "tanh")} if operator == "Gelu" else {}
    count = {"PRelu": 2, "Sub": 2, "Sum": 3, "Mean": 3}.get(operator, 1)
    y = g[operator](*(g.input(3, 8, low=-4, high=4) for _ in range(count)), **given)
    models = rewritten(spelled_activation, g, y)
    assert models
    assert all(operator not in operators(model) for model in models)


NORMS = [
    lambda g, x: g.LayerNormalization(x, g.weight(5), g.weight(5), epsilon=0.1),
    lambda g, x: g.LayerNormalization(x, g.weight(3, 5), axis=2),
    lambda g, x: g.InstanceNormalization(x, g.weight(4), g.weight(4)),
    lambda g, x: g.GroupNormalization(x, g.weight(4), g.weight(4), num_groups=2),
    lambda g, x: g.BatchNormalization(x, g.weight(4), g.weight(4), g.weight(4), [1.0, 2, 3, 4]),
    lambda g, x: g.MeanVarianceNormalization(x, axes=[0, 2]),
    lambda g, x: g.LpNormalization(x, p=1, axis=1),
    lambda g, x: g.LpNormalization(g.Mul(x, 0.0)),
    lambda g, x: g.LRN(x, size=3, alpha=0.5),
]


@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_is_spelled_out(norm):
    g = Graph(21)
    models = rewritten(spelled_norm, g, norm(g, g.input(2, 4, 3, 5)))
    assert {any(re.search("Norm|LRN", name) for name in operators(m)) for m in models} == {False}


@seeded
@given(
    st.data(),
    st.integers(11, 21),
    st.sampled_from(["Softmax", "Softmax", "LogSoftmax", "Hardmax"]),
    st.integers(1, 4),
)
def test_a_softmax_is_spelled_out(data, opset, operator, rank):
    g, shape, axis = Graph(opset), ints(data, rank, 1, 3), data.draw(st.integers(0, rank - 1))
    shape[axis] = pick(data, 3, 11, 40)
    models = rewritten(
        spelled_softmax, g, g[operator](g.input(*shape, low=-90, high=90), axis=axis)
    )
    assert models
    assert all(operator not in operators(model) for model in models)
