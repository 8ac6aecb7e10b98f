"""`fix` on models that people ship, with the real toolkit."""

import json

import pytest

from support import zoo

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "flags", "most_on_cpu"),
    [
        ("ocr_cls", [], 0),
        pytest.param("silero", ["--freeze", "sr=16000"], 2, marks=slow),
        pytest.param("magika", [], 4, marks=slow),
        pytest.param("ocr_rec", [], 5, marks=slow),
        pytest.param("minilm", ["--split"], 4, marks=slow),
    ],
)
def test_a_real_model_is_fixed_for_the_rk3566(opmatrix, name, flags, most_on_cpu):
    data = zoo.model(name), "--inputs", zoo.inputs_file(name)
    done = opmatrix("fix", *data, "-t", "rknn@2.3.2", "-o", "fixed.onnx", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    checked = opmatrix("check", "fixed.onnx", "-t", "rknn@2.3.2", "--json")
    (result,) = json.loads(checked.stdout)["results"]
    assert result["status"] in ("pass", "fallback")
    assert len(result["cpu_nodes"]) <= most_on_cpu
