"""VeriSilicon's Acuity. What needs its install of 3 GB is slow."""

import json
import struct

import numpy as np
import onnx
import pytest
from PIL import Image

from opmatrix import Observation
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains

pytestmark = pytest.mark.xdist_group("more-vendors")
ACUITY = find_toolchains(Options())["acuity"]
CONV = "g(float[1,3,8,10] x) => (float[1,4,6,8] y) { y = Conv(x, w) }"


def model_of(text, channels=3):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
    if any("w" in node.input for node in model.graph.node):
        weights = np.random.default_rng(0).normal(size=(4, channels, 3, 3)).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


@pytest.fixture
def results_of(opmatrix, home_of_more_vendors, tmp_path):
    """One run, as starting Acuity takes longer than a model."""

    def run(models, *flags, env=None, version="latest"):
        for name, model in models.items():
            onnx.save(model, tmp_path / f"{name}.onnx")
        files = [f"{name}.onnx" for name in models]
        chosen = ("-t", f"acuity@{version}", "-n", 0, "--no-baseline", "--no-cache", "--json")
        done = opmatrix("run", *files, *chosen, *flags, env=home_of_more_vendors | (env or {}))
        return json.loads(done.stdout)["results"]

    return run


def cards(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


@pytest.mark.parametrize(
    ("log", "refusal", "unsupported"),
    [
        ("W 10:27:46 Not match tensor a_b:out0 \n", "no rule for this Asin", True),
        ("W 10:47:20 Can NOT handle none-const data.\n", "Can NOT handle none-const data.", True),
        ("E 10:47:05 Error: Couldn't support padding_mode 'WRAP'", "padding_mode", True),
        ("E [op.c:op_check:9]illegal inputs shape\nE 10:47:05 Fatal", "illegal inputs", False),
        ("vnn_model.c:9:5: error: 'j' undeclared\nE 10:47:05 Fatal", "'j' undeclared", False),
        ("I 10:27:46 import custom folder fail.\n", "KeyError: 'axis' (in match)", False),
    ],
)
def test_the_first_cause_in_the_log_is_the_refusal(log, refusal, unsupported):
    model = model_of("g(float[2] x) => (float[2] y) { y = Asin(x) }")
    model.graph.node[0].output[0] = "/a:b"
    raised = {"exception": "KeyError", "message": "'axis'", "raised_in": "match"}
    reading = ACUITY.adapter.read(Observation(ending="raised", log=log, **raised), model)
    assert (refusal in reading.refusal, reading.unsupported) == (True, unsupported), reading


@pytest.mark.slow
def test_a_known_fault_is_found_and_is_whose_it_is(results_of):
    known = {
        "activation_alpha.op_Selu.alpha2.opset13": ("mismatch", "differs by"),
        "math_function.op_Asin.opset13": ("unsupported", "no rule for this Asin"),
        # In the program that Acuity starts through a shell.
        "matmul.left6.right1x2x6x5.constant_none.opset13": ("crash", "SIGSEGV"),
        # Integers are the stored values if the model is quantised, and else the real ones.
        "dequantize.dtype_uint8.axis_none.opset13": ("pass", ""),
        "unary_type.op_Relu.dtype_int8.opset14": ("pass", ""),
        "einsum.form_outer.opset13": ("error", "undeclared"),
    }
    results = results_of({}, "--suite", "nightly", "-k", " or ".join(known))
    found = {r["case"]: (r["status"], known[r["case"]][1] in r["message"]) for r in results}
    assert found == {case: (status, True) for case, (status, _) in known.items()}


@pytest.mark.slow
def test_each_chip_gets_a_file_of_its_own_that_its_example_runs(results_of, tmp_path):
    np.savez(tmp_path / "m.npz", x=np.random.default_rng(1).random((1, 3, 8, 10), "f4"))
    results = results_of({"m": model_of(CONV)}, "--target", "all", "--artifacts", "built")
    depths = dict.fromkeys(ACUITY.targets, "emulated") | {"stm32mp25": "compiled"}
    assert {each["target"]: each["depth"] for each in results if each["status"] == "pass"} == depths
    assert all(each["costs"]["cycles"] for each in results)
    for card in cards(tmp_path / "built"):
        npu = ACUITY.targets[card["result"]["target"]].options["npu"]
        header = (tmp_path / "built" / card["artifact"]).read_bytes()
        assert struct.unpack_from("<4s4xI", header) == (b"VPMN", int(npu.split("PID")[1], 16))
        assert card["inputs"][0]["type"] == "uint8"
        assert card["example"]["tried"] == (card["result"]["depth"] == "emulated"), card
    assert len(results) == len(cards(tmp_path / "built")) == len(ACUITY.targets)


@pytest.mark.slow
def test_the_cycles_count_the_layers_on_the_shaders(results_of):
    """An Add of two tensors runs there."""
    text = "g(float[1,8,N,N] a, float[1,8,N,N] b) => (float[1,8,N,N] y) { y = Add(a, b) }"
    sides = {"large": "128", "small": "8"}
    models = {name: model_of(text.replace("N", side)) for name, side in sides.items()}
    large, small = (each["costs"]["cycles"] for each in results_of(models, "--precision", "fp16"))
    assert large > 20 * small


@pytest.mark.slow
def test_inputs_are_known_by_their_names_and_no_text_of_a_model_is_run(results_of, tmp_path):
    mark = tmp_path / "mark"
    named = model_of(
        "g(float[1,4] idle, float[1,4] b, float[1,4] a) => (float[1,4] y) { y = Sub(a, b) }"
    )
    named.graph.input[1].name = named.graph.node[0].input[1] = f"b:0 $(touch {mark}) >{mark}"
    coded = model_of('g(float[2] a) => (float[2] y) {t = Constant<value_string="">() y = Abs(a)}')
    coded.graph.node[0].attribute[0].s = f'system("touch {mark}")'.encode()
    results = results_of({"coded": coded, "named": named})
    assert [each["status"] for each in results] == ["unavailable", "pass"], results
    assert "compile and run" in results[0]["message"]
    assert not list(tmp_path.glob("mark*"))


@pytest.mark.slow
def test_a_scratch_path_with_a_space_is_refused_before_acuity_deletes_by_it(results_of, tmp_path):
    for name in ("my", "my files"):
        (tmp_path / name).mkdir()
    (result,) = results_of({"m": model_of(CONV)}, env={"TMPDIR": tmp_path / "my files"})
    assert (result["status"], "has a space" in result["message"]) == ("unavailable", True)
    assert (tmp_path / "my").exists()


@pytest.mark.slow
def test_pixels_are_taken_whatever_the_models_layout(results_of, tmp_path):
    last = """g(float[1,16,20,3] x) => (float[1,4,14,18] y) {
        t = Transpose<perm = [0,3,1,2]>(x)
        y = Conv(t, w) }"""
    pixels = np.random.default_rng(0).integers(0, 256, (16, 20, 3), "u1")
    Image.fromarray(pixels).save(tmp_path / "p.png")
    gray = model_of(CONV.replace("1,3,8", "1,1,8"), channels=1)
    models = {"first": model_of(CONV), "gray": gray, "last": model_of(last)}
    flags = ("--inputs", "p.png", "--mean", 100, "--std", 50, "--pixels", "--artifacts", "built")
    assert [each["status"] for each in results_of(models, *flags)] == ["pass"] * 3
    assert [
        (card["inputs"][0]["shape"], card["inputs"][0]["type"], card["example"]["tried"])
        for card in cards(tmp_path / "built")
    ] == [(shape, "uint8", True) for shape in ([1, 8, 10, 3], [1, 1, 8, 10], [1, 16, 20, 3])]


@pytest.mark.slow
def test_a_tensor_kept_in_int16_keeps_its_small_values(results_of, tmp_path):
    """Nearly all of the range of `wide` is clipped away."""
    text = """g(float[1,3,8,10] x) => (float[1,4,6,8] y) <float low = {0}, float high = {0.5}> {
        wide = Conv(x, w)
        same = Mul(wide, wide)
        y = Clip(same, low, high) }"""
    models = {"m": model_of(text)}
    (plain,) = results_of(models)
    (precise,) = results_of(models, "--option", 'int16_tensors=["wide", "same", "y", "gone"]')
    assert precise["outputs"][0]["error"] < plain["outputs"][0]["error"] * 0.6


@pytest.mark.slow
@pytest.mark.parametrize("version", ACUITY.manifest.versions)
def test_a_conv_between_precise_layers_gets_precise_weights(results_of, version):
    text = """g(float[1,3,8,10] x) => (float[1,4,6,8] y) {
        before = Sigmoid(x)
        wide = Conv<kernel_shape = [3, 3], dilations = [1, 1]>(before, w)
        y = Tanh(wide) }"""
    option = ("--option", 'int16_tensors=["before", "wide", "y"]')
    (plain,) = results_of({"m": model_of(text)}, version=version)
    (precise,) = results_of({"m": model_of(text)}, *option, version=version)
    assert precise["status"] == "pass", precise["message"]
    assert precise["error"] < plain["error"] * 0.6


@pytest.mark.slow
def test_a_quantised_model_keeps_its_own_scales(results_of, tmp_path):
    text = """g(float[1,3,8,10] x) => (float[1,3,8,10] y)
        <float s = {0.03}, float t = {0.02}, int8 z = {0}> {
        q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z)
        r = Relu(d)
        o = QuantizeLinear(r, t, z)
        y = DequantizeLinear(o, t, z) }"""
    (result,) = results_of({"m": model_of(text)}, "--artifacts", "built")
    (card,) = cards(tmp_path / "built")
    assert (result["status"], result["calibration"]) == ("pass", "model")
    scales = [each["scale"] for each in card["inputs"] + card["outputs"]]
    assert scales == pytest.approx([0.03, 0.02])
