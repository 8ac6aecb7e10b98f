"""Sophgo's and Arm's tools are called as they say, so that none of our calls reads as a fault."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest

from opmatrix.catalog.toolchains.finding import CONVERTER
from opmatrix.executors.installs.environments import interpreter
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_sample
from opmatrix.records.case import Case, Cell
from support import zoo

pytestmark = pytest.mark.xdist_group("more-vendors")
SOPHGO = ("-t", "tpu-mlir@latest", "--precision", "int8")
OWN_TARGET = """
[target.vela.myboard]
precisions = ["int8"]
options = { accelerator = "ethos-u55-256"%s }
files = { config = "myboard.ini" }
"""
OWN_CONFIGURATION = """
[System_Config.Mine]
core_clock=200e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.125
[Memory_Mode.Small]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


@pytest.fixture
def run(opmatrix, home_of_more_vendors):
    return lambda *args: opmatrix(*args, env=home_of_more_vendors)


@pytest.fixture
def check(run, tmp_path):
    def results(build, *flags):
        g = Graph(13)
        save_sample(finish(g, build(g)), tmp_path / "m.onnx")
        done = run("check", "m.onnx", "--no-locate", "--json", *flags)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["results"]

    return results


def conv(g, x=None, dilation=1):
    sizes = {"kernel_shape": [3, 3], "pads": [dilation] * 4, "dilations": [dilation] * 2}
    return g.Conv(x or g.input(1, 8, 32, 32), g.weight(8, 8, 3, 3), **sizes)


def test_an_input_that_nothing_reads_is_not_calibrated(check):
    (result,) = check(lambda g: g.input(1, 2) and conv(g), *SOPHGO)
    assert result["status"] == "pass", result["message"]


def detector(g):
    """Sophgo knows YOLO by three pools, and keeps all that follows its last Convs in floats."""
    pooled = [conv(g)]
    for _ in range(3):
        pooled.append(g.MaxPool(pooled[-1], kernel_shape=[5, 5], pads=[2] * 4, strides=[1, 1]))
    x = g.Conv(g.Concat(*pooled, axis=1), g.weight(8, 32, 1, 1), kernel_shape=[1, 1])
    x = g.Reshape(conv(g, g.LeakyRelu(x, alpha=0.1)), [1, 8, 1024])
    return g.Concat(g.Mul(x, 300), g.Sigmoid(x), axis=1)


@pytest.mark.parametrize("chip", ["bm1684x", "cv181x"])
def test_the_layers_that_calibration_keeps_in_floats_stay_so(check, chip):
    (result,) = check(detector, *SOPHGO, "--target", chip)
    assert result["status"] == "pass", result["message"]


def test_a_chip_that_is_only_symmetric_is_not_built_otherwise(check):
    chips = ("--target", "bm1684x", "--target", "cv181x")
    results = check(conv, *SOPHGO, *chips, "--option", "asymmetric=true")
    assert [each["status"] for each in results] == ["pass", "unavailable"]


def test_a_crash_on_a_new_ir_version_shows_its_last_words_and_the_way_out(run):
    model = zoo.model("yolov8n")
    assert onnx.load(model).ir_version == 10
    done = run("check", model, "--inputs", zoo.inputs_file("yolov8n"), *SOPHGO, "--no-locate")
    assert re.search(r"could not create a primitive.*ir_version = 9", done.stdout, re.DOTALL)


def test_the_table_of_chips_says_how_much_of_an_artifact_is_not_the_model(run):
    run("cases", "-k", "conv_relu.opset13", "--save", ".")
    done = run("check", "conv_relu.opset13.onnx", "-t", "tpu-mlir@latest", "-t", "vela@latest")
    assert "5.60 MB of the artifact is the vendor's code" in done.stdout


def test_an_old_vela_takes_a_gemm(check):
    (result,) = check(lambda g: g.Gemm(g.input(1, 32), g.weight(32, 16)), "-t", "vela@3.12.0")
    assert result["status"] == "pass", result["message"]


def test_cycles_and_fallbacks_go_to_the_node_that_has_them(check):
    def chain(g):
        return conv(g, g.Relu(conv(g, conv(g), dilation=40)))

    (result,) = check(chain, "-t", "vela@3.12.0")
    assert (result["cpu_nodes"], set(result["slowest_nodes"])) == (["Conv_1"], {"Conv_0", "Conv_3"})


@pytest.mark.parametrize(
    ("more_sections", "options"),
    [("", ""), ("[Memory_Mode.Other]\n", ', memory_mode = "Small"')],
)
def test_a_target_with_a_configuration_of_its_own(check, tmp_path, more_sections, options):
    (tmp_path / "myboard.ini").write_text(more_sections + OWN_CONFIGURATION)
    (tmp_path / "opmatrix.toml").write_text(OWN_TARGET % options)
    (result,) = check(conv, "-t", "vela@latest", "--target", "myboard")
    assert result["status"] == "pass", result["message"]


def test_a_configuration_that_leaves_out_a_memory_is_the_users_mistake(run, tmp_path):
    (tmp_path / "myboard.ini").write_text(re.sub(r".*_clock_scale.*", "", OWN_CONFIGURATION))
    (tmp_path / "opmatrix.toml").write_text(OWN_TARGET % "")
    done = run(
        "run", "-k", "conv_relu.opset13", "-n", 0, "-t", "vela@latest", "--target", "myboard"
    )
    assert (done.returncode, "memory not configured" in done.stderr) == (2, True)


def test_an_option_that_an_old_vela_refuses_is_the_users_mistake(run):
    cell = "conv_relu.opset13-vela-3.12.0-ethos-u55-128-int8"
    done = run("run", "-k", cell, "-n", 0, "--option", "system_config=Typo")
    assert (done.returncode, "refuses these options" in done.stderr) == (2, True), done.stdout


@pytest.mark.parametrize(("size", "status"), [(4096, "unsupported"), (65536, "pass")])
def test_a_model_must_fit_the_arena(check, size, status):
    (result,) = check(conv, "-t", "vela@latest", "--option", f"arena_cache_size={size}")
    assert (result["status"], "doesn't fit" in result["message"]) == (status, status != "pass")


@pytest.mark.parametrize("option", ["force_symmetric_int_weights=true", "max_block_dependency=0"])
def test_an_option_that_would_do_nothing_is_not_accepted(check, option):
    results = check(conv, "-t", "vela@3.12.0", "-t", "vela@latest", "--option", option)
    assert [each["status"] for each in results] == ["pass", "unavailable"]


IN_REFERENCE_KERNELS = """
import sys, numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
model = Interpreter(sys.argv[1], experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
model.allocate_tensors()
(x,), (y,) = model.get_input_details(), model.get_output_details()
(scale, zero), (y_scale, y_zero) = x["quantization"], y["quantization"]
steps = np.clip(np.round(np.load("x.npy") / scale) + zero, -128, 127)
model.set_tensor(x["index"], steps.astype("i1"))
model.invoke()
np.save("y.npy", (model.get_tensor(y["index"]).astype("f4") - y_zero) * np.float32(y_scale))
"""


def test_the_converted_model_is_run_on_the_reference_kernels(
    evaluator_for, home_of_more_vendors, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPMATRIX_HOME", str(home_of_more_vendors["OPMATRIX_HOME"]))
    evaluator, g = evaluator_for(toolchains=("vela@latest",)), Graph(13)
    sample = finish(g, conv(g, conv(g)))
    answer = evaluator.examine(Cell(Case.of("m", sample), *evaluator.columns())).answer
    np.save(tmp_path / "x.npy", np.moveaxis(*sample.inputs.values(), 1, -1))
    python = interpreter(evaluator.toolchains["vela"].converter, CONVERTER)
    subprocess.run([python, "-c", IN_REFERENCE_KERNELS, answer.converted], cwd=tmp_path, check=True)
    (judged,) = answer.converted_outputs[0]()
    np.testing.assert_array_equal(judged, np.moveaxis(np.load(tmp_path / "y.npy"), -1, 1))


def test_a_sum_is_not_lost_to_its_reference_kernel(run):
    cell = "reduce.op_ReduceSum.axes-1.keep0.opset13-vela-5.2.0-ethos-u55-128-int8"
    (result,) = json.loads(run("run", "-k", cell, "-n", 0, "--json").stdout)["results"]
    assert result["status"] == "pass", result["message"]
