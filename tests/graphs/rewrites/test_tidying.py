"""Tidying keeps a model's outputs, and takes out what it says."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.reading.nodes import opset_of
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.operators.arithmetic import pow_as_exp
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.graphs.rewrites.tidying import (
    constants,
    idle_node,
    ir_version,
    known_value,
    schema_function,
)
from opmatrix.graphs.rewrites.tidying import opset as opset_change
from opmatrix.graphs.rewrites.view import ModelView
from support.rewriting import (
    OPSETS,
    assert_same,
    built,
    ints,
    offered,
    operators,
    rewritten,
    run,
    seeded,
)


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


IDLE = [
    lambda g, x: g.Transpose(x, perm=[0, 1]),
    lambda g, x: g.Mul(g.const([1.0]), x),
    lambda g, x: g.Max(g.const(-np.inf), x),
    lambda g, x: g.Sum(x),
    lambda g, x: g.Dropout(x),
    lambda g, x: g.Expand(x, [1, 3]),
    lambda g, x: g.Slice(x, starts=[0], ends=[99], axes=[1]),
    lambda g, x: g.Pad(x, pads=[0] * 4),
    lambda g, x: g.Concat(g.const(np.zeros((0, 3), "float32")), x, axis=0),
]


@seeded
@given(OPSETS, st.sampled_from(IDLE))
def test_a_node_that_does_nothing_goes(opset, idle):
    g = Graph(opset)
    assert operators(*rewritten(idle_node, g, idle(g, g.Relu(g.input(2, 3))))) == ["Relu"]


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.Size(g.input(2, 3)),
        lambda g: g.Shape(g.input(2, 3, 4), start=1),
        lambda g: g.EyeLike(g.input(2, 3), k=1),
        lambda g: g.MatMul(g.input(2, 0), g.input(0, 3)),
    ],
)
def test_what_the_shapes_decide_is_a_constant(build):
    g = Graph(15)
    assert operators(*rewritten(known_value, g, build(g))) == ["Identity"]


def test_shapes_a_known_if_and_a_function_are_worked_out():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 16, "own": 1]>
        g (float[2, 3] x) => (float[6] y) {
            size = Size(x)
            five = Constant<value_int = 5>()
            is_large = Greater(size, five)
            z = If(is_large) <
                then_branch = a () => (float[2, 3] t) { t = own.Twice(x) },
                else_branch = b () => (float[2, 3] e) { e = Neg(x) }>
            first = Constant<value_ints = [0]>()
            flat = Unsqueeze(size, first)
            y = Reshape(z, flat)
        }
        <domain: "own", opset_import: ["": 16]>
        Twice (a) => (b) { b = Add(a, a) }""")
    changed = constants.tidied(model)
    assert (operators(changed), len(changed.functions)) == (["Add", "Reshape"], 0)
    assert_same(changed, model, {"x": np.arange(6, dtype="float32").reshape(2, 3)})


@pytest.mark.parametrize("operator", ["Mish", "Softsign", "ReduceSumSquare"])
def test_an_operator_as_the_standard_spells_it_out(operator):
    g = Graph(18)
    assert operator not in operators(*rewritten(schema_function, g, g[operator](g.input(2, 3))))


def test_a_custom_operator_with_a_standard_name_is_left_alone():
    g = Graph(13)
    model = built(g, g.GlobalAveragePool(g.input(1, 1, 64, 64)))
    view = ModelView(model)
    assert view.types
    model.graph.node[0].domain = "com.example"
    assert not [
        v for rewrite in listing.OF_A_PLACE for v in rewrite(Site(view, model.graph.node[0]))
    ]


def test_a_cut_does_not_make_the_data_a_constant():
    g = Graph(13)
    whole = built(g, g.Gather(g.input(4, 2), g.ArgMax(g.input(4))))
    part = onnx.ModelProto.FromString(whole.SerializeToString())
    index = part.graph.node.pop(0).output[0]
    part.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), index))
    assert ModelView(part).constant(index) == [1]
    assert ModelView(part, whole=ModelView(whole)).constant(index) is None


def test_every_rewrite_is_listed_and_has_a_test():
    files = {path.stem for path in Path(listing.__file__).parent.glob("*/**/[a-z]*.py")}
    listed = {
        each.__module__.rpartition(".")[2] for each in listing.OF_A_PLACE + listing.OF_THE_MODEL
    }
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    assert files == listed
    assert [name for name in files if not re.search(rf"\b{name}(, |\.| if| as )", tests)] == []


def test_a_cut_does_not_fix_a_size_that_the_data_decides():
    g = Graph(13)
    x = g.input(4)
    places = g.Cast(g.NonZero(x), to=1)
    sample = finish(g, [g.Softmax(places), g.Div(x, g.Cast(g.Size(places), to=1))])
    cutter = Cutter(sample, lambda part: tuple(run(onnx.load_from_string(part.model), part.inputs)))
    softmax, quotient = (onnx.load_from_string(cutter.cut([index]).model) for index in (2, 5))
    whole = ModelView(cutter.model)
    assert ModelView(softmax).types[places.name].shape == (1, 4)
    assert ModelView(softmax, whole=whole).types[places.name].shape is None
    assert ModelView(quotient, whole=whole).constant(quotient.graph.node[0].input[1]) is None
