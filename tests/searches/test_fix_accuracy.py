"""`fix` wins back what a number format loses, at the fewest cycles."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.operators.windows import conv_forms, conv_phases
from opmatrix.graphs.rewrites.view import ModelView
from opmatrix.graphs.storage.files import load_sample, save_sample
from opmatrix.records.case import Case, Cell
from opmatrix.searches.fix.accuracy.harm import ErrorSource, HarmEstimate
from opmatrix.searches.fix.accuracy.meter import AccuracyMeter
from opmatrix.searches.fix.accuracy.plans import PrecisionPlan, plans
from opmatrix.searches.fix.passes.against_loss.precise_layers import climb
from opmatrix.searches.fix.search import fix
from support.rewriting import reference

ON_RKNN = ("-t", "rknn@2.3.2", "--target", "rk3588")
IN_INT8 = (*ON_RKNN, "--precision", "int8")
GAINS = np.float32([400, 1, 1, 1, 1, 1, 1, 1])


def layer(g, x, gains=1, undone=1):
    weights = g.rng.normal(0, 0.5, (8, x.shape[1])) * np.reshape(gains, (-1, 1)) / undone
    return g.Conv(x, g.const(weights[..., None, None], "float32"), kernel_shape=[1, 1])


def with_outlier(g, activation="Softplus"):
    """One channel of the second layer takes all of int8's steps."""
    x = g.Tanh(layer(g, g.input(1, 4, 8, 8)))
    x = layer(g, g[activation](layer(g, x, GAINS)), undone=GAINS)
    return layer(g, g.Relu(layer(g, g.Relu(x))))


def with_outlier_in_activations_only(g):
    """Each channel of a depthwise layer's weights has its own scale, so they lose nothing."""
    x = layer(g, g.input(1, 4, 8, 8), GAINS)
    x = g.Clip(x, min=-2000, max=2000)
    undoing = g.const(np.ones((8, 1, 3, 3)) / GAINS[:, None, None, None], "float32")
    return layer(g, g.Conv(x, undoing, group=8, kernel_shape=[3, 3]))


def with_offset(g, side=8):
    return g.Sub(g.MaxPool(g.Add(g.input(1, 4, side, side), 300), kernel_shape=[2, 2]), 300)


def classifier(g):
    picked = g.Slice(with_outlier(g, "HardSwish"), starts=[0, 0], ends=[1, 1], axes=[2, 3])
    return g.Flatten(picked)


@pytest.fixture
def fixed(opmatrix, tmp_path):
    def run(build, *flags, sets=0, env=None):
        g = Graph(14)
        sample = replace(finish(g, build(g)), inputs_from="given")
        save_sample(sample, tmp_path / "m.onnx")
        (tmp_path / "data").mkdir(exist_ok=True)
        for number, (x,) in enumerate([sample.inputs.values()] * sets):
            values = np.random.default_rng(number).uniform(-1, 1, x.shape)
            np.save(tmp_path / f"data/{number}.npy", values.astype("f4"))
        data = ("--inputs", "data") * bool(sets)
        done = opmatrix("fix", "m.onnx", "-o", "fixed.onnx", *data, *flags, env=env)
        return json.loads(done.stdout) if "--json" in flags else done

    return run


@pytest.mark.parametrize(
    ("precision", "right_sets", "said"),
    [
        pytest.param("fp32", 0, "1 build could not be judged: no values", marks=pytest.mark.slow),
        ("int8", 0, "2 builds could not be judged: no values were compared"),
        ("int8", 1, "2 builds could not be judged: only 1 of the inputs"),
        ("int8", 4, "Now: pass (emulated)"),
    ],
)
def test_a_build_that_was_not_compared_is_no_cure(fixed, tmp_path, precision, right_sets, said):
    slow = ("--toolchain-dir", Path(__file__).parents[1] / "fakes/slow", "-t", "slow")
    flags = (*slow, "--precision", precision, "--timeout", 2)
    done = fixed(lambda g: with_offset(g, 256), *flags, sets=4, env={"RIGHT_SETS": right_sets})
    assert said in done.stdout
    is_cured = right_sets == 4
    assert (done.returncode, (tmp_path / "fixed.onnx").exists()) == (1 - is_cured, is_cured)


def test_the_reference_alone_finds_the_harmful_tensor():
    g = Graph(14)
    sample = finish(g, with_outlier(g))
    cutter = Cutter(sample, reference)
    estimate = HarmEstimate(cutter, ModelView(cutter.model), [sample.inputs], reference, len)
    worst = max(estimate.harms, key=estimate.harms.get)
    assert worst.tensors == ("Softplus_3_out0",)
    assert estimate.harms[worst] > sum(estimate.harms.values()) / 3


def test_a_plan_takes_the_most_harm_for_each_cycle_first():
    harms = {(0,): 10, (1,): 6, (1, 2): 3, (3,): 0.1}
    sources = {ErrorSource(frozenset(units), (), ()): harm for units, harm in harms.items()}
    ladder = plans([0.7, 0.1, 0.1, 0.1], sources)
    assert [sorted(each.units) for each in ladder] == [[], [1], [1, 2], [0, 1, 2], [0, 1, 2, 3]]
    assert [each.harm for each in ladder] == pytest.approx([19.1, 13.1, 10.1, 0.1, 0])


@pytest.mark.parametrize("needed", [3, 20, 45, 70, 100])
@pytest.mark.parametrize("truth", [0.5, 1, 2])
def test_a_few_builds_end_near_the_cheapest_plan_that_is_enough(needed, truth):
    """`truth` is how the real harm falls, as a power of the estimate."""
    ladder = [PrecisionPlan(frozenset(range(n)), 0.9**n, n / 100) for n in range(101)]
    built = []

    def headroom(count):
        return min(max(1.3 * 0.9 ** (truth * (needed - count) / 2), 0.06), 4)

    def build(plan):
        built.append(len(plan.units))
        return headroom(built[-1])

    climb(ladder, headroom(0), build)
    assert len(built) <= 5
    assert needed <= min(each for each in built if each >= needed) <= needed + 15


def test_a_task_is_won_back_and_reported_on_other_inputs(fixed, opmatrix, tmp_path):
    flags = (*IN_INT8, "--task", "classify", "--max-drop", 15, "--json")
    answer = fixed(classifier, *flags, "--plot", "p.svg", sets=72)
    first, *_, last = answer["builds"]
    (chosen,) = (each for each in answer["builds"] if each["role"] == "chosen")
    assert (first["role"], last["role"]) == ("int8", "fp16")
    assert first["score"]["task"]["drop"] > 15 >= answer["after"]["task"]["drop"]
    assert 0 < chosen["precise_share"] < 1
    # 32 calibrate, and the others are halved.
    assert (chosen["score"]["inputs"], answer["after"]["inputs"]) == (20, 20)
    assert (answer["reached"], answer["held_out"]) == (True, True)
    assert "<svg" in (tmp_path / "p.svg").read_text()
    (again,) = json.loads(opmatrix("check", "fixed.onnx", *IN_INT8, "--json").stdout)["results"]
    assert (again["status"], again["task"]["count"]) == ("pass", 40)


def test_fp16_is_scored_on_the_same_inputs_once_all_of_them_guide(evaluator_for, tmp_path):
    """int8 is judged on those that are held out of its calibration, and fp16 would be on all."""
    g = Graph(14)
    save_sample(finish(g, with_outlier(g)), tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    for number in range(30):
        np.save(tmp_path / f"data/{number}.npy", g.rng.uniform(-1, 1, (1, 4, 8, 8)).astype("f4"))
    sample, evaluator = load_sample(tmp_path / "m.onnx", inputs=tmp_path / "data"), evaluator_for()
    int8, fp16 = (evaluator.column("rknn", "2.3.2", "rk3588", each) for each in ("int8", "fp16"))
    meter = AccuracyMeter(evaluator, Case.of("m", sample), int8)
    meter.holds_out = False
    score = meter.measure(sample, None, fp16)[1].on_all
    assert (score.inputs, score.wrong) == (15, 0)


def test_an_outlier_that_weights_can_take_costs_no_cycles(fixed):
    answer = fixed(lambda g: with_outlier(g, "Relu"), *IN_INT8, "--json", sets=4)
    assert (answer["reached"], answer["after"]["precise_nodes"]) == (True, [])
    assert "moved into the weights" in answer["changes"][0]["rewrite"]
    assert answer["after"]["costs"]["cycles"] == answer["before"]["costs"]["cycles"]


@pytest.mark.slow
@pytest.mark.xdist_group("more-vendors")
def test_a_range_that_is_ignored_is_clipped(fixed, home_of_more_vendors):
    def build(g):
        return layer(g, g.Tanh(layer(g, g.input(1, 4, 8, 8), GAINS)))

    flags = ("-t", "qnn@2.7.0", "--precision", "int8", "--json")
    answer = fixed(build, *flags, env=home_of_more_vendors)
    assert (answer["reached"], answer["after"]["precise_nodes"]) == (True, [])
    assert "a Clip" in answer["changes"][0]["rewrite"]


def test_plain_fp16_is_named_where_int8_cannot_reach_the_limit_for_less(fixed):
    done = fixed(with_outlier, *IN_INT8, "--tolerance", 0.004, sets=2)
    assert "Plain fp16 is the better buy" in done.stdout
    assert "calibrated the build" in done.stdout


def test_an_overflow_in_a_norm_is_scaled_away(fixed):
    def build(g):
        x = layer(g, g.input(1, 4, 8, 8), 2000)
        variance = g.ReduceMean(g.Pow(x, g.const(2, "float32")), axes=[1])
        return g.Div(x, g.Sqrt(g.Add(variance, 1e-6)))

    answer = fixed(build, "-t", "rknn@2.3.0", "--target", "rk3588", "--json")
    assert (answer["results"][0]["cause"], answer["reached"]) == ("precision", True)
    assert "scaled down to fit fp16" in answer["changes"][0]["rewrite"]
    assert (answer["before"]["error"], answer["after"]["wrong"]) == (None, 0)


def test_the_cure_with_the_fewest_cycles_is_taken(evaluator_for, monkeypatch):
    # The first cure in this order takes 190,400 cycles.
    monkeypatch.setattr(listing, "OF_A_PLACE", (conv_forms.variants, conv_phases.variants))
    evaluator, g = evaluator_for(toolchains=("rknn@2.5.0",), targets=("rk3588",)), Graph(13)
    y = g.Conv(g.input(1, 1, 2000), g.weight(8, 1, 100), kernel_shape=[100], strides=[50])
    case = Case.of("model", finish(g, y))
    found = fix(evaluator, case, [evaluator.evaluate(Cell(case, *evaluator.columns()))]).fixed
    assert (found.result.status, found.cycles < 2000) == ("pass", True)


def test_a_budget_that_runs_out_is_not_told_as_a_lack_of_remedies(fixed):
    answer = fixed(with_outlier, *IN_INT8, "--budget", 0, "--json")
    assert (answer["finished"], "budget ran out" in answer["reason"]) == (False, True)


@pytest.mark.xdist_group("more-vendors")
@pytest.mark.parametrize(
    ("toolchain", "option"),
    [
        ("nncase@2.11.0", "int16_tensors"),
        pytest.param("qnn@2.7.0", "int16_tensors", marks=pytest.mark.slow),
        pytest.param("tpu-mlir@1.30.2", "float16_tensors", marks=pytest.mark.slow),
        pytest.param("vela@5.2.0", "activation_bits", marks=pytest.mark.slow),
        pytest.param("acuity@6.57.1", "int16_tensors", marks=pytest.mark.slow),
    ],
)
def test_every_vendor_can_keep_more_bits(fixed, home_of_more_vendors, toolchain, option):
    flags = ("-t", toolchain, "--precision", "int8", "--json")
    # Vela's converter fails on that depthwise layer.
    build = with_offset if toolchain.startswith("vela") else with_outlier_in_activations_only
    answer = fixed(build, *flags, sets=2, env=home_of_more_vendors)
    assert (answer["reached"], option in answer["after"]["options"]) == (True, True)
