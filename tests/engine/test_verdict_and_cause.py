"""The verdict follows only what was seen, and the rounded runs give only the cause."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.engine.judge.limits import CEILING
from opmatrix.executors.runtime import Runtime
from opmatrix.graphs.storage.files import load_sample
from opmatrix.records.task import TaskRequest
from support.judging import saved_model, saved_sets, verdict_on_all

CLASSIFY = TaskRequest("classify")
LOGITS = "g (float[1, 16] x) => (float[1, 10] y) { y = MatMul(x, w) }"
SOFTMAX = "g (float[1, 16] x) => (float[1, 10] y) { t = MatMul(x, w)  y = Softmax(t) }"
SIGMOID = "g (float[1, 3, 8, 8] x) => (float[1, 4, 8, 8] y) { t = Conv(x, w)  y = Sigmoid(t) }"
CHOICE = (
    "g (float[1, 16] x) => (int64[1] y) { t = MatMul(x, w)  y = ArgMax<axis=1, keepdims=0>(t) }"
)


def classifier(folder, text=LOGITS, count=40, outlier=0, **more):
    """An `outlier` that the model ignores takes most of int8's steps, and so makes it noisy."""
    rng = np.random.default_rng(0)
    weights, inputs = rng.normal(0, 1, (16, 10)), rng.normal(0, 1, (count, 1, 16))
    weights[0], inputs[:, 0, 0] = 0, outlier
    model, sets = saved_model(folder, text, w=weights), saved_sets(folder / "inputs", inputs)
    return load_sample(model, inputs=sets, **more)


def off_by(share, on=None):
    """Lowers the least score, which changes no class."""

    def change(number, y):
        if on in (None, number):
            y.flat[y.argmin()] -= share * max(np.abs(y).max(), 1e-9)
        return y

    return change


@pytest.fixture(scope="module")
def scorers(tmp_path_factory):
    """Conv then Sigmoid on eight inputs, by the size of the one input that calibrates it."""
    folder, rng = tmp_path_factory.mktemp("scorer"), np.random.default_rng(0)
    model = saved_model(folder, SIGMOID, w=rng.normal(0, 3, (4, 3, 1, 1)))
    inputs = rng.uniform(-1, 1, (8, 1, 3, 8, 8))
    sets = saved_sets(folder / "inputs", inputs)
    return {
        size: load_sample(
            model, inputs=sets, calibration=saved_sets(folder / str(size), inputs[:1] * size)
        )
        for size in (0.05, 0.3, 1, 30)
    }


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return {
        (text, outlier): classifier(tmp_path_factory.mktemp("noisy"), text, 6, outlier)
        for text in (LOGITS, SOFTMAX)
        for outlier in (0, 40, 300)
    }


@settings(max_examples=30)
@given(
    st.sampled_from([LOGITS, SOFTMAX]),
    st.sampled_from([0, 40, 300]),
    st.sampled_from(["fp32", "fp16", "int8"]),
    st.lists(st.tuples(st.floats(0, 1.5), st.integers(0, 9)), min_size=3, max_size=3),
)
def test_a_larger_error_never_passes_where_a_smaller_one_fails(
    runtime, noisy, text, outlier, precision, errors
):
    """Whether it is at one value or spread over all, and on whichever input."""

    def verdict(share, seed):
        def change(number, y):
            noise = np.random.default_rng(seed).normal(0, 1, y.shape) ** (1 + 8 * (seed % 2))
            size = share * CEILING[precision] * np.abs(y).max() * (number == seed % 6)
            return np.float32(y + size * noise / np.abs(noise).max())

        return verdict_on_all(runtime, noisy[text, outlier], change, precision)

    verdicts = [verdict(*each) for each in errors]
    passed = [each.error for each in verdicts if each.status == "pass"]
    failed = [each.error for each in verdicts if each.status != "pass" and not each.task]
    failed += [each.error for each in verdicts if each.outputs[0].difference]
    assert max(passed, default=0) <= min([*failed, CEILING[precision]])


@settings(max_examples=12)
@given(st.floats(0, 0.6), st.integers(0, 7))
def test_no_calibration_changes_the_verdict_on_the_same_outputs(runtime, scorers, share, on):
    verdicts = [verdict_on_all(runtime, each, off_by(share, on)) for each in scorers.values()]
    assert len({(each.status, each.error, each.outputs[0].limit) for each in verdicts}) == 1


def test_a_narrow_calibration_explains_an_error_but_does_not_excuse_it(runtime, scorers):
    causes = {
        size: verdict_on_all(runtime, scorers[size], off_by(0.43)).cause for size in (0.05, 1)
    }
    assert causes == {0.05: "precision", 1: "toolchain"}


@pytest.mark.parametrize(
    ("share", "status"), [(0.2, "pass"), (0.26, "mismatch"), (0.31, "mismatch")]
)
def test_rounding_raises_a_limit_only_to_the_ceiling(runtime, tmp_path, share, status):
    sample = classifier(tmp_path, count=8, outlier=300)
    verdict = verdict_on_all(runtime, sample, off_by(share))
    assert (verdict.status, verdict.outputs[0].limit) == (status, 0.25)
    assert verdict.cause == (None if status == "pass" else "precision")


def test_one_large_error_fails_no_classifier_that_keeps_its_classes(runtime, tmp_path):
    def verdict(**task):
        sample = classifier(tmp_path, count=100, **task)
        return verdict_on_all(runtime, sample, off_by(0.13, on=7))

    assert (verdict().status, verdict().wrong_inputs) == ("mismatch", 1)
    kept = verdict(task=CLASSIFY)
    assert (kept.status, kept.task.score, kept.outputs[0].by_task) == ("pass", 100, True)


@pytest.mark.parametrize("count", [8, 40])
def test_a_softmax_whose_classes_change_fails_however_noisy_rounding_is(runtime, tmp_path, count):
    sample = classifier(tmp_path, SOFTMAX, count, outlier=300)
    verdict = verdict_on_all(runtime, sample, lambda n, y: y if n % 4 else np.roll(y, 1))
    assert (verdict.status, verdict.task.guessed, verdict.task.drop) == ("mismatch", True, 25)
    assert verdict.message.startswith("top-1 came to 75.0 against the reference's decisions")


@pytest.mark.parametrize(("count", "status"), [(29, "mismatch"), (30, "pass")])
def test_a_guess_excuses_an_error_only_on_enough_inputs(runtime, tmp_path, count, status):
    sample = classifier(tmp_path, SOFTMAX, count, outlier=300)
    verdict = verdict_on_all(
        runtime, sample, lambda n, y: y - (y == y.min()) * np.float32(0.3 * (not n))
    )
    assert verdict.status == status


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda _, y: y * 3, "values"),
        (lambda n, y: np.where((y == y.min()) & (n == 5), np.nan, y), "values"),
        (lambda _, y: y[0], "shape"),
    ],
)
def test_no_task_excuses_what_is_far_worse_than_rounding(runtime, tmp_path, change, difference):
    verdict = verdict_on_all(runtime, classifier(tmp_path, task=CLASSIFY), change, "fp16")
    assert (verdict.status, verdict.cause) == ("mismatch", "toolchain")
    assert verdict.difference == difference


def test_a_lost_task_with_small_errors_is_the_precisions(runtime, tmp_path):
    model = saved_model(tmp_path, LOGITS, w=np.eye(16, 10))
    tied = saved_sets(tmp_path / "in", 1 + np.random.default_rng(0).normal(0, 0.001, (40, 1, 16)))
    sample = load_sample(model, inputs=tied, task=CLASSIFY)
    verdict = verdict_on_all(runtime, sample, lambda _, y: y.round(1))
    assert (verdict.status, verdict.cause) == ("mismatch", "precision")
    assert verdict.error < 0.01 < verdict.task.drop


def test_a_tolerance_stands_beside_the_task(runtime, tmp_path):
    sample = classifier(tmp_path, task=CLASSIFY, tolerances={"": 0.01})
    verdict = verdict_on_all(runtime, sample, off_by(0.02))
    assert (verdict.status, verdict.task.drop, verdict.outputs[0].limit) == ("mismatch", 0, 0.01)


def test_labels_that_the_reference_cannot_match_excuse_nothing(runtime, tmp_path):
    (tmp_path / "labels.csv").write_text("".join(f"{n:03}.npy,{n % 10}\n" for n in range(60)))
    task = TaskRequest("classify", labels=tmp_path / "labels.csv")
    sample = classifier(tmp_path, count=60, outlier=300, task=task)
    verdict = verdict_on_all(runtime, sample, off_by(0.5))
    assert (verdict.status, verdict.task.doubt, verdict.task.drop) == ("mismatch", "chance", 0)


def test_near_ties_on_many_inputs_add_up_to_a_loss(runtime, tmp_path):
    sample = classifier(tmp_path, CHOICE, outlier=3000)
    once = verdict_on_all(runtime, sample, lambda n, y: (y + (n == 3)) % 10)
    often = verdict_on_all(runtime, sample, lambda n, y: (y + (n % 4 == 3)) % 10)
    assert (once.status, often.status, often.wrong_inputs) == ("pass", "mismatch", 10)


def test_int8_itself_is_named_only_where_the_output_does_not_survive_it(runtime, tmp_path):
    inner = verdict_on_all(runtime, classifier(tmp_path, count=4, outlier=300), off_by(0.5))
    assert (inner.cause, "itself loses" in inner.message) == ("precision", False)
    text = "g (float[1, 16] x) => (float[1, 32] y) { b = Mul(x, w)  y = Concat<axis=1>(b, x) }"
    sample = load_sample(saved_model(tmp_path, text, w=[1e4]), inputs=tmp_path / "inputs/001.npy")
    joined = verdict_on_all(runtime, sample, lambda _, y: y * (np.arange(32) < 16))
    assert "int8 itself loses these values" in joined.message


def test_only_probabilities_have_a_top1(runtime, tmp_path):
    def top1(text):
        sample = classifier(tmp_path, text, count=4)
        return verdict_on_all(runtime, sample, off_by(0)).outputs[0].top1

    assert (top1(LOGITS), top1(SOFTMAX)) == (None, 1)


def test_each_input_takes_one_run_of_the_reference(runtime, tmp_path, monkeypatch):
    """The rounded runs are as few on 120 inputs as on 40, though all of them are lost."""

    def more_than_one_each(count):
        calibration = saved_sets(tmp_path / "calibration", np.full((2, 1, 16), 300))
        sample = classifier(tmp_path, count=count, outlier=300, calibration=calibration)
        runs.clear()
        assert verdict_on_all(runtime, sample, lambda _, y: 0 * y).wrong_inputs == count
        return len(runs) - count

    runs, run = [], Runtime.run
    monkeypatch.setattr(Runtime, "run", lambda *given: runs.append(1) or run(*given))
    assert 0 < more_than_one_each(40) <= 50
    assert 0 < more_than_one_each(120) <= 50


def test_nan_on_both_sides_is_no_comparison(opmatrix, tmp_path):
    saved_model(tmp_path, "g (float[4] x) => (float[4] y) { y = Sqrt(x) }")
    np.save(tmp_path / "x.npy", np.float32([-1, -2, -3, -4]))
    command = ("check", "m.onnx", "--inputs", "x.npy", "-t", "onnxruntime@latest")
    printed = opmatrix(*command).stdout
    assert "NaN or infinite everywhere" in printed
    assert "No fault was found" not in printed
    (result,) = json.loads(opmatrix(*command, "--json").stdout)["results"]
    assert (result["unchecked"], result["error"], result["depth"]) == (True, None, "compiled")


def test_an_overflow_is_the_precisions_on_every_version_and_is_named(opmatrix, tmp_path):
    text = """g (float[1, 6, 8, 8] x) => (float[1, 16, 8, 8] y)
        <float two = {2}, float e = {1e-6}> {
        c = Conv(x, w)  mean = ReduceMean<axes=[1]>(c)  d = Sub(c, mean)  square = Pow(d, two)
        v = ReduceMean<axes=[1]>(square)  d2 = Sub(c, mean)  ve = Add(v, e)  s = Sqrt(ve)
        n = Div(d2, s)  scaled = Mul(gain, n)  y = Add(scaled, gain) }"""
    rng = np.random.default_rng(0)
    gain = rng.uniform(0.5, 1, (16, 1, 1))
    saved_model(tmp_path, text, w=rng.normal(0, 70, (16, 6, 1, 1)), gain=gain)
    done = opmatrix("check", "m.onnx", "-t", "rknn", "--target", "rk3588", "--layers", "--json")
    answer = json.loads(done.stdout)
    assert {each["cause"] for each in answer["results"]} - {None} == {"precision"}
    assert answer["overflow"]["tensor"] == "square"
