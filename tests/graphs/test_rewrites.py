"""Every variant of every rewrite is a valid model that gives the original's outputs."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from opmatrix.graphs import rewrites
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.nodes import attributes, opset_of, tensor_types
from opmatrix.graphs.rewrites import (
    conv_transpose_crop,
    conv_width,
    elementwise_4d,
    ir_version,
    pool_2d,
    pool_by_axis,
    pool_chain,
    pow_as_exp,
    recurrent_bias,
    resize_as_matmul,
)
from opmatrix.graphs.rewrites import opset as opset_change
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import DoesNotApply

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(HealthCheck),
)
OPSETS = st.integers(9, 21)
POOLS = st.sampled_from(["AveragePool", "MaxPool"])


def ints(data, count, low, high):
    return [data.draw(st.integers(low, high)) for _ in range(count)]


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def offered(rewrite, model, index=0):
    return list(rewrite.variants(Site(model, model.graph.node[index], tensor_types(model))))


def built(g, outputs):
    return onnx.load_model_from_string(finish(g, outputs).model)


def assert_same(changed, model, inputs):
    onnx.checker.check_model(changed, full_check=True)
    assert changed.graph.input == model.graph.input
    assert changed.graph.output == model.graph.output
    for actual, expected in zip(run(changed, inputs), run(model, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=5e-5, strict=True)


def rewritten(rewrite, g, outputs):
    """The variants of the first node, each checked against the original."""
    model = built(g, outputs)
    models = [variant.apply(model) for variant in offered(rewrite, model)]
    assert model == built(g, outputs)
    for changed in models:
        assert_same(changed, model, finish(g, outputs).inputs)
    return models


def nodes_of(model, operator):
    return [node for node in model.graph.node if node.op_type.endswith(operator)]


def windows(model):
    return [attributes(node)["kernel_shape"] for node in nodes_of(model, "Pool")]


def any_pool(data, g, operator, rank):
    x = g.input(*ints(data, 2, 1, 2), *ints(data, rank, 7, 12))
    if data.draw(st.integers(0, 4)) == 4:
        return getattr(g, f"Global{operator}")(x)
    window = ints(data, rank, 2, 4)
    more = {"strides": ints(data, rank, 1, 2)}
    if data.draw(st.booleans()):
        more["auto_pad"] = data.draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        more["pads"] = ints(data, 2 * rank, 0, 1)
        if g.opset >= 10:
            # With a last window that starts in the padding, the output's size is disputed.
            more["ceil_mode"] = data.draw(st.integers(0, min(window) > 2))
        if g.opset >= (10 if operator == "MaxPool" else 19):
            more["dilations"] = ints(data, rank, 1, 2)
    if operator == "AveragePool":
        more["count_include_pad"] = data.draw(st.integers(0, 1))
    return getattr(g, operator)(x, kernel_shape=window, **more)


@seeded
@given(st.data(), OPSETS, POOLS, st.integers(2, 3))
def test_a_pool_by_axis(data, opset, operator, rank):
    g = Graph(opset)
    (model,) = rewritten(pool_by_axis, g, any_pool(data, g, operator, rank))
    assert all(math.prod(window) == max(window) for window in windows(model))


@seeded
@given(st.data(), OPSETS, POOLS)
def test_a_3d_pool_as_2d_pools(data, opset, operator):
    g = Graph(opset)
    (model,) = rewritten(pool_2d, g, any_pool(data, g, operator, 3))
    assert [len(window) for window in windows(model)] == [2, 2]


@seeded
@given(
    OPSETS, POOLS, st.booleans(), st.integers(33, 400), st.lists(st.integers(1, 150), max_size=1)
)
def test_a_pool_of_any_whole_sides_becomes_small_pools(opset, operator, is_global, side, others):
    g = Graph(opset)
    # All below zero, so that a maximum padded with zeros would show.
    x = g.input(1, 2, *others, side, low=-9, high=-1)
    if is_global:
        y = getattr(g, f"Global{operator}")(x)
    else:
        y = getattr(g, operator)(x, kernel_shape=[*others, side])
    short, long = rewritten(pool_chain, g, y)
    assert max(map(max, windows(short))) <= 32
    assert max(map(max, windows(long))) <= 7


@seeded
@given(st.data(), OPSETS, POOLS, st.sampled_from([4, 5, 6]))
def test_a_sliding_pool_becomes_a_chain(data, opset, operator, tile):
    g = Graph(opset)
    window, strides = ([tile * n for n in ints(data, 2, low, 9)] for low in (2, 1))
    x = g.input(1, 2, *(side + data.draw(st.integers(1, 70)) for side in window))
    assert rewritten(pool_chain, g, getattr(g, operator)(x, kernel_shape=window, strides=strides))


@seeded
@given(st.data(), OPSETS, st.integers(1, 3), st.sampled_from([None, "SAME_UPPER", "SAME_LOWER"]))
def test_a_convolution_at_a_round_width(data, opset, rank, auto_pad):
    g = Graph(opset)
    group = data.draw(st.integers(1, 2))
    y = g.Conv(
        g.input(1, 2, *ints(data, rank, 7, 23)),
        g.weight(4, 2 // group, *ints(data, rank, 1, 4)),
        g.weight(4) if data.draw(st.booleans()) else None,
        group=group,
        strides=ints(data, rank, 1, 2 if auto_pad else 3),
        auto_pad=auto_pad,
        pads=None if auto_pad else ints(data, 2 * rank, 0, 2),
        dilations=None if auto_pad else ints(data, rank, 1, 2),
    )
    widths = [
        tensor_types(model)[nodes_of(model, "Conv")[0].output[0]].shape[-1]
        for model in rewritten(conv_width, g, y)
    ]
    assert set(widths) == {math.ceil(y.shape[-1] / m) * m for m in (4, 8, 16)} - {y.shape[-1]}


@seeded
@given(st.data(), OPSETS, st.integers(1, 2), st.integers(1, 3))
def test_the_pads_of_a_transposed_convolution_as_a_slice(data, opset, rank, stride):
    g = Graph(opset)
    pads = ints(data, 2 * rank, 0, 4)
    assume(any(pads))
    y = g.ConvTranspose(
        g.input(1, 4, *ints(data, rank, 9, 12)),
        g.weight(4, 2, *ints(data, rank, 1, 4)),
        group=data.draw(st.integers(1, 2)),
        strides=[stride] * rank,
        dilations=ints(data, rank, 1, 2),
        output_padding=ints(data, rank, 0, stride - 1),
        pads=pads,
    )
    (model,) = rewritten(conv_transpose_crop, g, y)
    assert "pads" not in attributes(nodes_of(model, "ConvTranspose")[0])


@seeded
@given(st.data(), OPSETS, st.sampled_from([(), (1,), (5,), (3, 1, 1), (2, 3, 4, 5)]))
def test_a_power_of_a_constant(data, opset, shape):
    g = Graph(opset)
    kind = data.draw(st.sampled_from(["float32", "int32"] if opset >= 12 else ["float32"]))
    base = g.const(g.rng.uniform(0.1, 9, shape), "float32")
    (model,) = rewritten(pow_as_exp, g, g.Pow(base, g.input(3, 4, 5, dtype=kind, low=-3, high=3)))
    assert not nodes_of(model, "Pow")
    assert len(model.graph.initializer) == 1


@seeded
@given(st.data(), OPSETS, st.sampled_from([("RNN", 1), ("GRU", 3), ("LSTM", 4)]))
def test_a_bias_of_zeros(data, opset, cell):
    g, (operator, gates) = Graph(opset), cell
    steps, batch, features, hidden = ints(data, 4, 1, 4)
    direction = data.draw(st.sampled_from(["forward", "reverse", "bidirectional"]))
    ways = 1 + (direction == "bidirectional")
    y = getattr(g, operator)(
        g.input(steps, batch, features),
        g.weight(ways, gates * hidden, features),
        g.weight(ways, gates * hidden, hidden),
        initial_h=g.input(ways, batch, hidden) if data.draw(st.booleans()) else None,
        hidden_size=hidden,
        direction=direction,
        outputs=data.draw(st.integers(1, 2)),
    )
    (model,) = rewritten(recurrent_bias, g, y)
    assert model.graph.node[0].input[3]


@seeded
@given(st.data(), OPSETS, st.integers(5, 6), st.sampled_from(["Sub", "Max", "Less", "Elu", "Clip"]))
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


@settings(seeded, max_examples=200)
@given(st.data(), st.integers(10, 21), st.sampled_from(list(resize_as_matmul.COORDINATES)))
def test_a_resize_as_matmuls(data, opset, coordinates):
    assume(coordinates != "half_pixel_symmetric" or opset >= 19)
    g = Graph(opset)
    x = g.input(1, 2, *ints(data, 2, 4, 9))
    scales = [1, 1, *(data.draw(st.sampled_from([0.3, 0.5, 1, 1.5, 2, 2.7])) for _ in "hw")]
    more = {"scales": scales, "mode": "linear"}
    if opset > 10:
        more |= {"coordinate_transformation_mode": coordinates, "roi": np.zeros(0, "float32")}
        if data.draw(st.booleans()):
            empty = np.zeros(0, "float32") if opset < 13 else None
            more |= {"scales": empty, "sizes": [1, 2, *ints(data, 2, 1, 14)]}
        elif opset >= 18:
            more |= {"axes": [3, 2], "scales": scales[2:]}
        if data.draw(st.booleans()):
            more |= {"mode": "cubic", "cubic_coeff_a": data.draw(st.sampled_from([-0.5, None]))}
            more["exclude_outside"] = data.draw(st.integers(0, 1))
    (model,) = rewritten(resize_as_matmul, g, g.Resize(x, **more))
    assert [node.op_type for node in model.graph.node] == ["MatMul", "MatMul"]


@settings(seeded, max_examples=10)
@given(OPSETS)
def test_the_oldest_ir_version(opset):
    g = Graph(opset)
    y = g.Conv(g.input(1, 2, 5, 5), g.weight(3, 2, 3, 3))
    model = built(g, y)
    stamped = onnx.ModelProto.FromString(model.SerializeToString())
    stamped.ir_version = onnx.IR_VERSION
    (variant,) = {each.text: each for each in offered(ir_version, stamped)}.values()
    changed = variant.apply(stamped)
    assert changed.ir_version <= model.ir_version
    assert_same(changed, model, finish(g, y).inputs)
    assert not offered(ir_version, changed)


@settings(seeded, max_examples=25)
@given(st.data(), OPSETS)
def test_another_opset(data, opset):
    g = Graph(opset)
    x = g.Clip(g.input(*ints(data, 3, 2, 4)), min=-0.5, max=0.5)
    y = g.ReduceSum(g.Unsqueeze(x, axes=[0]), axes=[1])
    if opset < 13:
        y = g.Softmax(y, axis=data.draw(st.integers(1, 3)))
    model, reached = built(g, y), set()
    for variant in offered(opset_change, model):
        try:
            changed = variant.apply(model)
        except DoesNotApply:
            continue
        reached.add(opset_of(changed))
        assert_same(changed, model, finish(g, y).inputs)
    assert reached >= {each for each in opset_change.OPSETS if each > opset}


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.Pow(g.const([2.0, 0.0]), g.input(2)),
        lambda g: g.Pow(g.const([2.0, -1.0]), g.input(2)),
        lambda g: g.Pow(g.input(2), g.input(2)),
        lambda g: g.MaxPool(g.input(1, 1, 40, 40), kernel_shape=[40, 40], outputs=2),
        lambda g: g.Resize(g.input(1, 1, 4, 4), scales=[1, 1, 2, 2], mode="nearest"),
        lambda g: g.Resize(g.input(1, 2, 4, 4), scales=[1, 2, 2, 2], mode="linear"),
        lambda g: g.Resize(g.input(1, 1, 8, 8), sizes=[1, 1, 3, 3], mode="cubic", antialias=1),
        lambda g: g.Add(g.input(2, 1, 2, 1, 2), g.input(1, 2, 1, 2, 1)),
        lambda g: g.Softmax(g.input(2, 2, 2, 2, 2)),
    ],
)
def test_nothing_is_offered_where_it_would_change_the_meaning(build):
    g = Graph(18)
    assert all(variant.node is None for variant in offered(rewrites, built(g, build(g))))


def test_a_custom_operator_with_a_standard_name_is_left_alone():
    g = Graph(13)
    model = built(g, g.GlobalAveragePool(g.input(1, 1, 64, 64)))
    site = Site(model, model.graph.node[0], tensor_types(model))
    model.graph.node[0].domain = "com.example"
    assert not list(rewrites.variants(site))


def test_an_old_exporters_model_stays_valid_and_keeps_what_others_use():
    model = onnx.parser.parse_model("""
        <ir_version: 3, opset_import: ["": 9]>
        g (float[2] x, float[2] shared, float[2] own) => (float[2] y)
        <float[2] shared = {2, 3}, float[2] own = {4, 5}> {
            a_fix_c0 = Identity(own)
            a = Pow(shared, x)
            b = Pow(a_fix_c0, a)
            y = Mul(b, shared)
        }""")
    changed = model
    for index in (1, 2):
        changed = offered(pow_as_exp, model, index)[0].apply(changed)
    onnx.checker.check_model(changed, full_check=True)
    assert [value.name for value in changed.graph.input] == ["x", "shared"]
    assert [node.op_type for node in changed.graph.node] == ["Mul", "Exp", "Mul", "Exp", "Mul"]
    inputs = {"x": np.array([0.5, -1], "float32")}
    np.testing.assert_allclose(run(changed, inputs), run(model, inputs), rtol=1e-5)
