"""`opmatrix fix`, as a user runs it."""

import json

import numpy as np
import onnx
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.searches.fix.order import gains
from support.fixing import FAKE, assert_same_model, large_pool, on, power
from support.results import result


def test_four_kinds_of_fault_are_cleared_and_no_other_node_is_touched(fix, tmp_path):
    def build(g):
        x = g.ConvTranspose(g.input(1, 2, 43, 43), g.weight(2, 2, 3, 3), pads=[2] * 4)
        small = g.AveragePool(g.Relu(x), kernel_shape=[36, 36])
        wide = g.Resize(g.Tanh(g.input(1, 1, 5, 5)), scales=[1, 1, 2, 2], mode="cubic")
        return [g.Pow(g.const(3.0), large_pool(g, x)), small, wide]

    done = fix(build, *on(1), "--json")
    answer = json.loads(done.stdout)
    assert done.returncode == 0
    assert [each["status"] for each in answer["results"]] == ["crash", "pass"]
    changed = sorted(change["node"] for change in answer["changes"])
    assert changed == ["AveragePool_5", "ConvTranspose_0", "Pow_6", "Resize_4"]
    assert (answer["remaining"], answer["input_sets"]) == ([], 3)
    assert_same_model(tmp_path)


@pytest.mark.parametrize(("version", "outcome"), [(2, "crash (SIGSEGV)"), (3, "mismatch")])
def test_a_fallback_is_never_traded_for_a_failure(fix, tmp_path, version, outcome):
    done = fix(power, *on(version))
    assert done.returncode == 1
    assert f"logarithm of the base: {outcome}" in done.stdout
    assert not list(tmp_path.glob("fixed*"))


def test_a_refusal_is_never_traded_for_wrong_numbers_that_it_hid(fix, tmp_path):
    done = fix(lambda g: [large_pool(g), g.Exp(g.input(4))], *on(3))
    assert done.returncode == 1
    assert "Nothing was written" in done.stdout
    assert not list(tmp_path.glob("fixed*"))


def test_a_fault_that_remains_is_named_and_the_exit_is_1(fix, tmp_path):
    done = fix(lambda g: g.Atan(large_pool(g)), *on(1))
    assert done.returncode == 1
    assert "AveragePool_0 → " in done.stdout
    assert "STILL FAILS. What remains:\n  Atan_1: error" in done.stdout
    assert_same_model(tmp_path)


def test_a_fallback_behind_a_fault_that_remains_is_no_fix(fix, tmp_path):
    done = fix(lambda g: g.Atan(power(g)), *on(1))
    assert done.returncode == 1
    assert "Atan_1 → opset 17 in place of 13: error" in done.stdout
    assert not list(tmp_path.glob("fixed*"))


def test_an_opset_is_changed_when_no_node_is_to_blame(fix, tmp_path):
    done = fix(lambda g: g.Relu(g.input(4)), *on(1), opset=19)
    assert done.returncode == 0
    assert "the whole model → opset 17 in place of 19" in done.stdout
    assert_same_model(tmp_path)


def test_the_newest_faulty_version_is_taken_and_a_fixed_batch_is_told(fix):
    g = Graph(13)
    model = onnx.load_model_from_string(finish(g, large_pool(g)).model)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    done = fix(model.SerializeToString(), *FAKE, "-t", "sizes")
    assert done.returncode == 0
    assert "sizes 3, chip, fp32: error" in done.stdout
    assert "Of 3 columns this is the newest" in done.stdout
    assert "x0 is now fixed at 1×2×41×41" in done.stdout


def test_a_healthy_model_is_left_alone(fix, tmp_path):
    done = fix(lambda g: g.Relu(g.input(4)), *on(1))
    assert done.returncode == 1
    assert "no fault" in done.stdout
    assert not list(tmp_path.glob("fixed*"))


@pytest.mark.parametrize("output", ["model.onnx", "link.onnx", "model.v2", "stray.onnx"])
def test_the_model_and_its_inputs_are_never_overwritten(fix, tmp_path, output):
    (tmp_path / "link.onnx").symlink_to("model.onnx")
    np.savez(tmp_path / "model.npz", x0=np.ones((1, 4), "float32"))
    (tmp_path / "stray.npz").write_bytes(b"mine")
    inputs = (tmp_path / "model.npz").read_bytes()
    assert fix(power, *on(1), output=output).returncode == 2
    assert (tmp_path / "model.npz").read_bytes() == inputs


def test_every_pool_of_squeeze_and_excite_blocks_is_cleared_in_simulation(fix, tmp_path):
    def build(g):
        x = g.input(1, 2, 457, 457)
        for _ in range(3):
            x = g.Conv(x, g.weight(2, 2, 3, 3), strides=[2, 2], pads=[1] * 4)
            x = g.Mul(x, g.Sigmoid(g.GlobalAveragePool(x)))
            x = g.Mul(x, g.Sigmoid(g.GlobalAveragePool(x)))
        return x

    done = fix(build, "-t", "rknn@1.x", opset=11)
    assert done.returncode == 0
    assert done.stdout.count("a chain of pools") == 2
    assert "No real toolchain has seen this model" in done.stdout
    assert_same_model(tmp_path)


def test_a_width_off_a_multiple_is_cleared_in_simulation(fix, tmp_path):
    def build(g):
        x = g.Conv(g.input(1, 3, 300, 300), g.weight(4, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
        return g.Conv(g.Relu(x), g.weight(4, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")

    done = fix(build, "-t", "tvm@nnvm", "--target", "mali", opset=9)
    assert done.returncode == 0
    assert "width of 152" in done.stdout
    assert "width of 76" in done.stdout
    assert_same_model(tmp_path)


def test_only_a_model_that_works_is_better():
    one, two = (result(status="fallback", cpu_nodes=nodes) for nodes in (("a",), ("b", "c")))
    failures = [result(status=s) for s in ("error", "crash", "mismatch", "timeout", "unsupported")]
    blanks = [result(status=s) for s in ("unavailable", "harness-error")]
    assert gains(one, result())
    assert gains(two, one)
    assert not gains(one, one)
    assert all(gains(old, two) for old in failures)
    assert not any(gains(old, new) for new in failures + blanks for old in [two, *failures])


def test_an_input_that_decides_a_shape_keeps_its_given_value(fix, tmp_path):
    def build(g):
        return g.Reshape(power(g), g.input(values=[2, 2], dtype="int64"))

    g = Graph(13)
    np.savez(tmp_path / "given.npz", **finish(g, build(g)).inputs)
    assert fix(build, *on("1"), "--inputs", "given.npz").returncode == 0
