"""`opmatrix limits`, as a user runs it."""

import json
from pathlib import Path

import pytest

from opmatrix import family
from opmatrix.catalog.cases.finding import find_families
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput
from opmatrix.reports.searches.limits import as_json
from opmatrix.searches.limits.question import find_limits, read_question
from support.results import result

FAKE = ["--toolchain-dir", str(Path(__file__).parents[1] / "fakes" / "sizes"), "-t", "sizes@1"]


@family(n=[4, 8], mode=["edge"], window=[(3, 3)], opset=[11, 13])
def probe(g, n, mode, window, scale=1.0):
    return g.Relu(g.input(n))


def test_a_simulated_threshold_is_exact_and_marked(opmatrix):
    done = opmatrix("limits", "global_avg_pool", "hw=1..512", "-t", "rknn@1.x")
    assert done.returncode == 0
    assert "(simulated): threshold. The result changes between 128 and 129." in done.stdout


def test_the_width_rule_is_periodic_with_its_exceptions(opmatrix, tmp_path):
    flags = ["-t", "tvm@nnvm", "--target", "mali", "--json", "--plot", "width.svg"]
    done = opmatrix("limits", "conv_stride2", "hw=1..320", *flags)
    answer = json.loads(done.stdout)
    (found,) = answer["limits"]
    assert (done.returncode, found["kinds"], found["simulated"]) == (0, ["periodic"], True)
    passes = [row for row in found["rows"] if row["status"] == "pass"]
    assert (passes[0]["period"], passes[0]["remainders"]) == (8, [0, 7])
    assert passes[1]["tried"] == [13, 14, 27, 28]
    assert sum(len(row["tried"]) + row["inferred"] for row in found["rows"]) == 320
    assert found["evaluations"] == len(answer["results"])
    assert "mali, fp32 (simulated)" in (tmp_path / "width.svg").read_text()


def test_a_users_family_with_no_model_at_some_values(opmatrix, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from opmatrix import family\n"
        "@family(side=[9], height=[2])\n"
        "def strip(g, side, height):\n"
        "    return g.AveragePool(g.input(1, 1, height, side), kernel_shape=[height, side - 5])\n"
    )
    done = opmatrix("limits", "strip", "side=1..100", "height=40", "--cases", "mine.py", *FAKE)
    assert done.returncode == 0
    assert "threshold. The result changes between 44 and 45." in done.stdout
    assert "6..44" in done.stdout
    assert "The family has no model at" in done.stdout


def test_nothing_that_can_run_is_no_verdict(opmatrix):
    done = opmatrix("limits", "global_avg_pool", "hw=1..200", "-t", "rknn@1.x", "--no-simulate")
    assert done.returncode == 3
    assert ": no verdict." in done.stdout


class Answers:
    def __init__(self, status_at):
        self.evaluate = lambda cell: result(status=status_at(cell.case.params["n"]))


@pytest.mark.parametrize(
    ("status_at", "kinds"),
    [
        (lambda n: "harness-error" if n > 100 else "pass", ["uniform"]),
        (lambda n: "unavailable" if n < 100 else "crash", ["uniform"]),
        (lambda n: "disputed" if n % 2 else "pass", ["uniform"]),
        (lambda n: "crash" if n == 128 else "pass", ["scattered"]),
        (lambda n: "crash" if n > 100 else "error", ["threshold"]),
        (lambda n: "crash" if n > 100 else "error" if n % 4 else "pass", ["threshold", "periodic"]),
    ],
)
def test_the_kind_of_rule(status_at, kinds):
    question = read_question(probe, ["n=1..200"])
    finding = find_limits(Answers(status_at), question, Column("acme", "1.0", "npu", "fp16"))
    (found,) = as_json(question, [finding])["limits"]
    assert found["kinds"] == kinds
    assert all(status_at(n) in ("harness-error", "unavailable") for n in found["no_verdict"])
    if "scattered" in kinds:
        assert not any(row["inferred"] for row in found["rows"])


def test_other_parameters_keep_their_first_value_unless_given():
    assert read_question(probe, ["n=1..9"]).held == {"mode": "edge", "window": (3, 3), "opset": 11}
    given = read_question(probe, ["opset=9..21", "window=5x1", "mode=wrap", "scale=0.5"])
    assert given.held == {"n": 4, "mode": "wrap", "window": (5, 1), "scale": 0.5}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["n=4"], "exactly one range"),
        (["n=1..4", "opset=9..13"], "exactly one range"),
        (["n=1..4", "n=5"], "given twice"),
        (["m=1..4"], "no parameter m; it has n, mode"),
        (["n"], "neither"),
        (["n=9..1"], "low end first"),
        (["n=1.5..4"], "whole numbers"),
        (["n=1..99999999999999999999"], "within"),
        (["mode=1..4"], "has no range"),
        (["n=1..4", "mode={1:2}"], "must be a number"),
    ],
)
def test_a_bad_question_names_its_cause(settings, message):
    with pytest.raises(BadInput, match=message):
        read_question(probe, settings)


def test_a_range_with_no_model_at_all_is_bad_input():
    question = read_question(find_families()["avg_pool_window"], ["side=-9..-1"])
    with pytest.raises(BadInput, match="no model at any value"):
        find_limits(Answers(lambda n: "pass"), question, Column("acme", "1.0", "npu", "fp16"))
