"""The rewrites and the limit search against real compilers."""

import json

import pytest

from opmatrix.catalog.cases.finding import find_families
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.storage.files import save_sample
from opmatrix.records.case import Case, Cell
from opmatrix.records.result import Status
from opmatrix.searches.fix.order import works
from opmatrix.searches.fix.search import fix
from opmatrix.searches.limits.question import find_limits, read_question
from support.needs import require


def pools(g):
    sizes = [(640, 360), (317, 317)]
    return [g.AveragePool(g.input(1, 1, *size), kernel_shape=size) for size in sizes]


def crashes_of_the_latest(g):
    return [
        g.ConvTranspose(g.input(1, 8, 12, 12), g.weight(8, 2, 3, 3), pads=[4] * 4),
        g.MaxPool(g.input(1, 2, 4, 6, 6), kernel_shape=[2] * 3, strides=[2] * 3),
        g.Resize(g.input(1, 4, 6, 6), g.const([]), [1, 1, 2, 2], mode="cubic"),
    ]


def crashes_of_an_older_one(g):
    return [
        g.GRU(g.input(3, 1, 5), g.weight(1, 12, 5), g.weight(1, 12, 4), hidden_size=4),
        g.Pow(g.const(g.rng.uniform(1.1, 2, (1, 4, 1, 1)), "float32"), g.input(1, 4, 6, 5)),
    ]


@pytest.mark.parametrize(
    ("toolchain", "build", "operators"),
    [
        ("tensorrt-rtx@1.7.1.116", pools, ["AveragePool", "AveragePool"]),
        pytest.param(
            "rknn@2.5.0",
            crashes_of_the_latest,
            ["ConvTranspose", "MaxPool", "Resize"],
            marks=pytest.mark.slow,
        ),
        ("rknn@2.3.0", crashes_of_an_older_one, ["GRU", "Pow"]),
    ],
)
def test_several_faults_in_one_model_are_cleared(evaluator_for, toolchain, build, operators):
    evaluator = evaluator_for(toolchains=(toolchain,), no_simulate=True)
    (column,) = evaluator.columns()
    g = Graph(13)
    case = Case.of("model", finish(g, build(g)))
    before = evaluator.evaluate(Cell(case, column))
    require(before.status is not Status.UNAVAILABLE, before.message)
    repair = fix(evaluator, case, [before])
    assert not works(before)
    assert works(repair.fixed.result)
    assert sorted(change.operator for change in repair.fixed.changes if change.node) == operators


def test_the_largest_pooling_window(evaluator_for):
    evaluator = evaluator_for(toolchains=("tensorrt-rtx@1.7.1.116",), no_simulate=True)
    question = read_question(find_families()["avg_pool_window"], ["side=1..1000"])
    finding = find_limits(evaluator, question, *evaluator.columns())
    require(finding.results[1].status is not Status.UNAVAILABLE, finding.results[1].message)
    assert [(span.low, span.high) for span in finding.spans] == [(1, 316), (317, 1000)]
    assert len(finding.results) <= 40


def attention_with_a_constant_query(g):
    x = g.input(1, 2, 32, 16)
    return g.MatMul(
        g.Softmax(g.MatMul(g.weight(1, 2, 1, 16), g.Transpose(x, perm=[0, 1, 3, 2]))), x
    )


def mean_then_norm(g):
    x = g.ReduceMean(g.Conv(g.input(1, 3, 16, 16), g.weight(16, 3, 3, 3)), axes=[2, 3], keepdims=0)
    return g.LayerNormalization(x, g.weight(16), g.weight(16))


@pytest.mark.parametrize(
    ("flags", "build"),
    [
        ("-t rknn@2.5.0 --target rk3588", attention_with_a_constant_query),
        ("-t rknn@2.3.2 --target rk3588", mean_then_norm),
        ("-t rknn@2.3.2 --target rk3566 --target rk3588", lambda g: g.Softmax(g.input(1, 2))),
        ("-t rknn@2.5.0", lambda g: g.ReduceL1(g.input(1, 8, 6, 12), axes=[3])),
        ("-t tvm@0.26", lambda g: g.PRelu(g.input(1, 3, 5, 5), g.weight(3, 1, 1))),
    ],
)
def test_a_pattern_is_fixed_to_a_pass(opmatrix, tmp_path, flags, build):
    g = Graph(18)
    save_sample(finish(g, build(g)), tmp_path / "model.onnx")
    done = opmatrix("fix", "model.onnx", "-o", "fixed.onnx", *flags.split())
    assert done.returncode == 0, done.stdout + done.stderr
    checked = json.loads(opmatrix("check", "fixed.onnx", *flags.split(), "--json").stdout)
    assert {each["status"] for each in checked["results"]} == {"pass"}


def test_the_rule_that_a_traceback_names_is_turned_off(evaluator_for, monkeypatch):
    monkeypatch.setattr(listing, "OF_A_PLACE", ())
    monkeypatch.setattr(listing, "OF_THE_MODEL", ())
    evaluator, g = evaluator_for(toolchains=("rknn@2.5.0",), targets=("rk3588",)), Graph(13)
    case = Case.of("model", finish(g, attention_with_a_constant_query(g)))
    fixed = fix(evaluator, case, [evaluator.evaluate(Cell(case, *evaluator.columns()))]).fixed
    assert works(fixed.result)
    assert [rule[:14] for rule in fixed.result.options["disable_rules"]] == ["fuse_exmatmul_"]
