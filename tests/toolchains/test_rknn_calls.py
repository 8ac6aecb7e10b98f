"""rknn-toolkit2 is called as Rockchip says, so that none of our calls reads as its fault."""

import json

import numpy as np
import onnx
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_sample


@pytest.fixture
def check(opmatrix, tmp_path):
    def run(*flags, gain=1.0):
        g = Graph(13)
        first, second = g.rng.uniform(0.5, 1, (2, 4, 4, 1, 1)).astype("f4")
        x = g.Relu(g.Conv(g.input(1, 4, 8, 8), g.const(first * gain)))
        y = g.Conv(x, g.const(second / 64))
        save_sample(finish(g, y), tmp_path / "m.onnx")
        return opmatrix("check", "m.onnx", "--no-locate", "--json", *flags)

    return run


def statuses(done):
    return [each["status"] for each in json.loads(done.stdout)["results"]]


@pytest.mark.parametrize("target", ["rv1106", "rv1103b"])
def test_a_precise_layer_is_int16_on_a_chip_with_no_fp16(check, target):
    done = check(
        "-t", "rknn@2.5.0", "--target", target, "--option", 'float16_tensors=["Relu_1_out0"]'
    )
    assert statuses(done) == ["pass"]


def test_only_a_layers_result_is_listed_as_precise(opmatrix, tmp_path):
    """The toolkit turns the Div into a Mul, by a constant that it names `even_2mul_i1`."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        g (float[1, 3, 8, 8] x) => (float[1, 3] y) <float[3, 1, 1] gains = {1, 30, 900}> {
            wide = Mul(x, gains)
            top = GlobalMaxPool(wide)
            even = Div(top, gains)
            y = Flatten(even)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    flags = ("--precision", "int8", "--option", 'float16_tensors=["x", "wide", "top", "even", "y"]')
    done = opmatrix("check", "m.onnx", "--no-locate", "--json", "-t", "rknn@2.3.2", *flags)
    assert statuses(done) == ["pass"]


def test_auto_hybrid_in_fp16_is_given_the_users_data(check, tmp_path):
    """Only large inputs show the toolkit the layer that overflows."""
    values = np.random.default_rng(0).uniform(0.5, 1, (1, 4, 8, 8)).astype("f4")
    np.save(tmp_path / "small.npy", values)
    np.save(tmp_path / "large.npy", values * 5000)
    flags = ("-t", "rknn@2.5.0", "--option", "auto_hybrid=true", "--inputs", "large.npy")
    assert statuses(check(*flags, gain=10)) == ["pass"]
    assert statuses(check(*flags, "--calibration", "small.npy", gain=10)) != ["pass"]


def test_an_option_for_image_files_is_not_accepted(check):
    done = check("-t", "rknn@2.5.0", "--option", "quant_img_RGB2BGR=true")
    assert (done.returncode, "is no option" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ('disable_rules=["fuse_conv_gather"]', ["unavailable", "pass"]),
        ("quantized_dtype=w16a16i", ["pass", "unavailable"]),
    ],
)
def test_what_only_one_version_refuses_costs_only_that_version(check, option, expected):
    assert statuses(check("-t", "rknn@2.2.0", "-t", "rknn@2.5.0", "--option", option)) == expected


def test_what_every_version_refuses_is_the_users_mistake(check):
    done = check("-t", "rknn@2.2.0", "-t", "rknn@2.5.0", "--option", "quantized_dtype=typo")
    assert (done.returncode, "refuses these options" in done.stderr) == (2, True)
