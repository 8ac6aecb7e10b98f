"""The rewrites and the limit search against real compilers."""

import pytest

from opmatrix.catalog.cases import find_families
from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.case import Case, Cell
from opmatrix.records.result import Status
from opmatrix.searches.fix.checks import works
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
        ("rknn@2.5.0", crashes_of_the_latest, ["ConvTranspose", "MaxPool", "Resize"]),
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
    repair = fix(evaluator, case, column, before)
    assert not works(before)
    assert works(repair.fixed.result)
    assert sorted(change.operator for change in repair.fixed.changes) == operators


def test_the_largest_pooling_window(evaluator_for):
    evaluator = evaluator_for(toolchains=("tensorrt-rtx@1.7.1.116",), no_simulate=True)
    question = read_question(find_families()["avg_pool_window"], ["side=1..1000"])
    finding = find_limits(evaluator, question, *evaluator.columns())
    require(finding.results[1].status is not Status.UNAVAILABLE, finding.results[1].message)
    assert [(span.low, span.high) for span in finding.spans] == [(1, 316), (317, 1000)]
    assert len(finding.results) <= 40
