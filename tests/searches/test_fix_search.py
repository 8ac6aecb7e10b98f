"""`fix` on many places, on several columns, and when it is cut short."""

import json

import numpy as np
import onnx
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.tidying import opset
from opmatrix.records.case import Case, Cell
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.search import fix as search
from support.fixing import FAKE, assert_same_model, large_pool, on, power


def searched(evaluator_for, build, tell=lambda text: None):
    evaluator = evaluator_for(toolchains=("sizes@1",), toolchain_dirs=(FAKE[1],))
    g = Graph(13)
    case = Case.of("model", finish(g, build(g)))
    (column,) = evaluator.columns()
    return search(evaluator, case, [evaluator.evaluate(Cell(case, column))], Budget(None, tell))


def test_a_cure_is_proved_once_and_then_used_at_every_like_place(evaluator_for):
    def build(g):
        x = g.input(1, 4)
        for _ in range(9):
            x = g.Tanh(g.Pow(x, g.const(2.0)))
        return x

    told = []
    repair = searched(evaluator_for, build, told.append)
    assert (repair.fixed.result.status, len(repair.fixed.changes)) == ("pass", 9)
    assert sum(" as " in line for line in told) == 1
    assert sum("whole model" in line for line in told) == 1


def test_a_rewrite_states_its_condition(fix, tmp_path):
    done = fix(lambda g: g.Pow(g.Add(g.Abs(g.input(1, 4)), 1.0), g.input(1, 4)), *on(1))
    assert done.returncode == 0
    assert "(the graph guarantees that its base is above 0)" in done.stdout
    assert_same_model(tmp_path)


def test_a_rewrite_is_not_used_where_only_the_inputs_meet_its_condition(fix, tmp_path):
    np.savez(tmp_path / "model.npz", x0=np.ones((1, 4), "f4"), x1=np.ones((1, 4), "f4"))
    done = fix(lambda g: g.Pow(g.input(1, 4), g.input(1, 4)), *on(1))
    assert done.returncode == 1
    assert "Log" not in done.stdout


@pytest.mark.parametrize("stop", [KeyboardInterrupt, BudgetSpent])
def test_a_search_that_is_cut_short_keeps_the_best_so_far(evaluator_for, stop):
    def tell(text):
        if text.startswith("trying Pow"):
            raise stop

    repair = searched(evaluator_for, lambda g: [large_pool(g), power(g)], tell)
    assert (repair.interrupted, repair.is_out_of_time) == (
        stop is KeyboardInterrupt,
        stop is BudgetSpent,
    )
    assert (repair.original.result.status, repair.fixed.result.status) == ("error", "fallback")


def test_a_budget_of_nothing_tries_nothing(fix, tmp_path):
    done = fix(large_pool, *on(1), "--budget", 0)
    assert done.returncode == 1
    assert "The budget is spent" in done.stdout
    assert not list(tmp_path.glob("fixed*"))


def test_a_change_must_suit_every_version_that_is_named(fix, tmp_path):
    # Version 2 crashes on the Exp that takes this Pow off the CPU in version 1.
    done = fix(lambda g: [large_pool(g), power(g)], *on(1), "-t", "sizes@2", "--json")
    answer = json.loads(done.stdout)
    assert done.returncode == 0
    told = sorted((each["version"], each["status"]) for each in answer["results"][2:])
    assert told == [("1", "fallback"), ("2", "fallback")]
    assert [change["operator"] for change in answer["changes"]] == ["AveragePool"]


BRANCHING = """
<ir_version: 8, opset_import: ["": 13]>
g (float[1, 4] x, int64 rate) => (float[1, 4] y) {
    high = Constant<value_int = 16000>()
    is_high = Equal(rate, high)
    y = If(is_high) <
        then_branch = a () => (float[1, 4] t) { t = Tanh(x) },
        else_branch = b () => (float[1, 4] e) { e = Relu(x) }>
}"""
branching = onnx.parser.parse_model(BRANCHING).SerializeToString()


@pytest.mark.parametrize("held", [{}, {"rate": np.array(8000)}])
def test_a_frozen_input_decides_an_if(fix, opmatrix, tmp_path, held):
    (tmp_path / "data").mkdir()
    for number in range(2):
        np.savez(tmp_path / f"data/{number}.npz", x=np.full((1, 4), number - 2, "f4"), **held)
    done = fix(branching, *on(1), "--freeze", "rate=16000", "--inputs", "data")
    assert done.returncode == 0
    assert "the input rate frozen at 16000" in done.stdout
    graph = onnx.load(tmp_path / "fixed.onnx").graph
    assert ([v.name for v in graph.input], [n.op_type for n in graph.node]) == (["x"], ["Tanh"])
    (result,) = json.loads(opmatrix("check", "fixed.onnx", *on(1), "--json").stdout)["results"]
    assert (result["status"], result["input_sets"]) == ("pass", 2)


def test_a_frozen_model_keeps_its_task_and_its_labels(fix, opmatrix, tmp_path):
    for number, folder in enumerate(("0", "1", "3")):
        (tmp_path / "data" / folder).mkdir(parents=True)
        x = np.eye(4, dtype="f4")[number : number + 1]
        np.savez(tmp_path / f"data/{folder}/a.npz", x=x, rate=np.array(16000))
    data = ("--inputs", "data", "--labels", "data", "--task", "classify")
    assert fix(branching, *on(1), "--freeze", "rate=16000", *data).returncode == 0
    (result,) = json.loads(opmatrix("check", "fixed.onnx", *on(1), "--json").stdout)["results"]
    assert (result["task"]["labelled"], result["task"]["score"]) == (True, 66.67)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["rote=1"], "the inputs are 'x', 'rate'"),
        (["rate=0.5"], "of type int64, which can't hold 0.5"),
        (["rate=1,2"], "the input is scalar, and the value 2"),
        (["rate=fast"], "give a number"),
        (["rate"], "is not NAME=VALUE"),
        (["rate=1", "rate=2"], "two values"),
        (["rate=1", "x=0"], "no input"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(fix, flags, cause):
    done = fix(branching, *on(1), *(word for flag in flags for word in ("--freeze", flag)))
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_change_that_compiles_and_alters_the_outputs_is_refused(evaluator_for, monkeypatch):
    monkeypatch.setattr(listing, "OF_A_PLACE", ())
    monkeypatch.setattr(listing, "OF_THE_MODEL", (opset.variants,))
    # Below opset 13 a Softmax spans every axis from its own on.
    repair = searched(evaluator_for, lambda g: g.Softmax(g.input(2, 3, 4), axis=1))
    outcomes = {each.change.rewrite: each.outcome for each in repair.attempts}
    assert repair.fixed is None
    assert outcomes["opset 12 in place of 13"].startswith("it changes the outputs")


def test_a_frozen_model_that_works_is_written_though_a_node_stays_on_the_cpu(fix, tmp_path):
    done = fix(
        lambda g: g.Pow(g.input(1, 4), g.Add(g.input(1, 4), g.input(1))), *on(1), "--freeze", "x2=1"
    )
    assert done.returncode == 0
    assert len(onnx.load(tmp_path / "fixed.onnx").graph.input) == 2


def test_a_fault_that_remains_beside_any_layer_is_told(fix):
    done = fix(lambda g: g.Atan(g.Einsum(g.input(3, 4), equation="ij->ji")), *on(1))
    assert (done.returncode, "--split may help" in done.stdout) == (1, True)
