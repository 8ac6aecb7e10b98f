"""Rewrites that move elements, axes and operands give the original's outputs."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from opmatrix.graphs.builder import Graph
from opmatrix.graphs.reading.nodes import tensor_types
from opmatrix.graphs.rewrites.layout import (
    broadcasts,
    elementwise_4d,
    softmax_4d,
    swapped_operands,
    transpose_forms,
    transposes,
)
from opmatrix.graphs.rewrites.operators.arithmetic import pow_as_exp, pow_as_products
from opmatrix.graphs.rewrites.operators.moves import (
    moves_as_slices,
    scatter_as_gather,
    split_as_slices,
)
from opmatrix.graphs.rewrites.operators.windows import max_pool_forms
from opmatrix.graphs.rewrites.size import pool_chain, squarer
from opmatrix.graphs.rewrites.tidying import idle_node
from support.rewriting import (
    OPSETS,
    built,
    flag,
    ints,
    nodes_of,
    offered,
    operators,
    pick,
    rewritten,
    seeded,
)


@seeded
@given(
    st.data(),
    OPSETS,
    st.sampled_from([1, 2, 3, 5, 6]),
    st.sampled_from(["Sub", "Max", "Less", "Elu", "Clip"]),
)
def test_an_elementwise_operator_at_rank_4(data, opset, rank, operator):
    g = Graph(opset)
    shape = ints(data, rank, 1, 3)
    x = g.input(*shape)
    other = [size if data.draw(st.booleans()) else 1 for size in shape]
    other = other[data.draw(st.integers(0, rank)) :]
    is_constant = data.draw(st.booleans())
    if operator == "Elu":
        y = g.Elu(x, alpha=0.3)
    elif operator == "Clip":
        y = g.Clip(x, max=0.2)
    else:
        pair = [x, g.weight(*other) if is_constant else g.input(*other)]
        y = getattr(g, operator)(*data.draw(st.permutations(pair)))
    models = rewritten(elementwise_4d, g, y)
    assume(models or is_constant)
    assert {len(tensor_types(m)[nodes_of(m, operator)[0].output[0]].shape) for m in models} == {4}


@seeded
@given(st.data(), st.integers(10, 21), st.integers(2, 6))
def test_the_forms_of_a_transpose(data, opset, rank):
    g = Graph(opset)
    y = g.Transpose(g.input(*ints(data, rank, 1, 3)), perm=data.draw(st.permutations(range(rank))))
    assert rewritten(transpose_forms, g, y)


@seeded
@given(
    st.data(),
    st.integers(13, 21),
    st.sampled_from([None, "Relu", "Add", "ReduceMean", "Softmax", "Concat"]),
)
def test_two_transposes_as_one(data, opset, operator):
    g = Graph(opset)
    first, last = (data.draw(st.permutations(range(4))) for _ in "12")
    x, axis = g.Transpose(g.input(2, 3, 4, 5), perm=first), pick(data, 1, -1)
    x = {
        None: lambda: x,
        "Relu": lambda: g.Relu(x),
        "Add": lambda: g.Add(g.weight(*x.shape[2:]), x),
        "ReduceMean": lambda: g.ReduceMean(x, axes=[axis]),
        "Softmax": lambda: g.Softmax(x, axis=axis),
        "Concat": lambda: g.Concat(x, x, axis=axis),
    }[operator]()
    (model,) = rewritten(transposes, g, g.Transpose(x, perm=last))
    assert len(nodes_of(model, "Transpose")) <= 1


@seeded
@given(
    st.data(),
    OPSETS,
    st.sampled_from(["Sub", "PRelu", "Greater"]),
    st.sampled_from([(), (4,), (3, 1)]),
)
def test_a_broadcast_made_explicit(data, opset, operator, shape):
    g = Graph(opset)
    y = g[operator](g.input(2, 3, 4), pick(data, g.input, g.weight)(*shape))
    for model, wanted in zip(
        rewritten(broadcasts, g, y), [((1, 1, 1, *shape))[-3:], (2, 3, 4)], strict=True
    ):
        assert tensor_types(model)[nodes_of(model, operator)[0].input[1]].shape == wanted


@seeded
@given(st.integers(12, 21), st.sampled_from(["Add", "Mul", "Max", "Less", "GreaterOrEqual"]))
def test_swapped_operands(opset, operator):
    g = Graph(opset)
    (model,) = rewritten(swapped_operands, g, g[operator](g.input(2, 3), g.input(3)))
    assert model.graph.node[0].input == ["x1", "x0"]


@seeded
@given(st.data(), OPSETS, st.sampled_from([1, 2, 3, 5]))
def test_a_softmax_at_rank_4(data, opset, rank):
    g = Graph(opset)
    y = g.Softmax(g.input(*ints(data, rank, 2, 3)), axis=data.draw(st.integers(0, rank - 1)))
    assert rewritten(softmax_4d, g, y)


MOVES = [
    lambda g, x: g.Gather(x, [3, 0, 1], axis=1),
    lambda g, x: g.Gather(x, g.const(-1), axis=2),
    lambda g, x: g.Gather(x, [[0, 1], [3, 2]], axis=3),
    lambda g, x: g.GatherND(x, [[0, 2], [0, 1]]),
    lambda g, x: g.Slice(x, starts=[-1], ends=[-9], axes=[3], steps=[-2]),
    lambda g, x: g.Pad(x, pads=[0, 1, 2, 0, 0, 0, 1, 3]),
    lambda g, x: g.Pad(x, pads=[0, 0, -1, 2, 0, 0, 1, -2]),
    lambda g, x: g.Pad(x, pads=[0, 0, 2, 1, 0, 0, 1, 2], mode="reflect"),
    lambda g, x: g.Pad(x, pads=[1, 0, 0, 1, 0, 0, 0, 2], mode="edge"),
    lambda g, x: g.Tile(x, [2, 1, 1, 3]),
    lambda g, x: g.Expand(x, [3, 1, 1, 1]),
    lambda g, x: g.Reshape(
        g.Transpose(g.Reshape(x, [1, 2, 3, 4, 5]), perm=[0, 2, 1, 3, 4]), x.shape
    ),
]


@seeded
@given(st.integers(12, 21), st.sampled_from(MOVES), st.sampled_from(["float32", "int64"]))
def test_moves_as_slices(opset, move, dtype):
    g = Graph(opset)
    models = rewritten(moves_as_slices, g, move(g, g.input(1, 6, 4, 5, dtype=dtype, high=99)))
    assert any(set(operators(model)) <= {"Slice", "Concat", "Reshape"} for model in models)


@seeded
@given(st.data(), OPSETS)
def test_a_split_as_slices(data, opset):
    g, sizes = Graph(opset), ints(data, 3, 1, 3)
    y = g.Split(g.input(2, sum(sizes)), split=sizes, axis=pick(data, 1, -1), outputs=3)
    assert operators(*rewritten(split_as_slices, g, y)) == ["Slice"] * 3


@seeded
@given(st.data(), st.sampled_from(["none", "add", "mul", "max"]))
def test_a_scatter_as_gathers(data, reduction):
    g = Graph(18)
    rows = [-1, 0, 2] if reduction == "none" else ints(data, 3, -4, 3)
    if flag(data):
        y = g.ScatterND(g.input(4, 2), [[row] for row in rows], g.input(3, 2), reduction=reduction)
    else:
        y = g.ScatterElements(
            g.input(4, 2), [[row] * 2 for row in rows], g.input(3, 2), reduction=reduction
        )
    assert rewritten(scatter_as_gather, g, y)


@pytest.mark.parametrize(
    ("rewrite", "build"),
    [
        (pow_as_exp, lambda g: g.Pow(g.const([2.0, 0.0]), g.input(2))),
        (pow_as_exp, lambda g: g.Pow(g.const([2.0, -1.0]), g.input(2))),
        (pow_as_products, lambda g: g.Pow(g.input(2), g.input(2))),
        (pool_chain, lambda g: g.MaxPool(g.input(1, 1, 40, 40), kernel_shape=[40, 40], outputs=2)),
        (max_pool_forms, lambda g: g.MaxPool(g.input(1, 1, 4, 4), kernel_shape=[2, 2], outputs=2)),
        (elementwise_4d, lambda g: g.Add(g.input(2, 1, 2, 1, 2), g.input(1, 2, 1, 2, 1))),
        (moves_as_slices, lambda g: g.Gather(g.input(4, 2), g.input(values=[1], dtype="int64"))),
        (moves_as_slices, lambda g: g.Pad(g.input(4), pads=[1, 1], constant_value=2.0)),
        (idle_node, lambda g: g.Slice(g.input(4), starts=[-1], ends=[-9], axes=[0], steps=[-1])),
        (idle_node, lambda g: g.Sub(g.const(0.0), g.input(4))),
        (idle_node, lambda g: g.Transpose(g.input(3, 3))),
        (idle_node, lambda g: g.Pad(g.input(4), pads=[1, -1])),
    ],
)
def test_nothing_is_offered_where_it_would_change_the_meaning(rewrite, build):
    g = Graph(18)
    assert not offered(rewrite, built(g, build(g)))


@seeded
@given(OPSETS, st.integers(600, 3000), st.sampled_from([2, 6, 35]))
def test_a_long_axis_becomes_even_sides(opset, length, factor):
    g = Graph(opset)
    (model,) = rewritten(squarer, g, g.Sub(g.input(1, length * factor), 0.5))
    assert max(tensor_types(model)[nodes_of(model, "Sub")[0].output[0]].shape) <= length
