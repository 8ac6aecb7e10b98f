"""The vitis-ai driver against AMD's own inspector and quantizer. The compiler is still a fake.

VITIS_AI_CHECKOUT names a checkout of Xilinx/Vitis-AI 3.5, which the nightly workflow fetches.
"""

import os
import shutil
from pathlib import Path

import pytest

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from support.needs import require
from support.tensorflow_env import tensorflow_python
from support.vendors import FAKES, evaluate, with_versions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def on_source(tmp_path_factory):
    checkout = Path(os.environ.get("VITIS_AI_CHECKOUT", "."))
    source = checkout / "src/vai_quantizer/vai_q_tensorflow2.x"
    require(source.is_dir(), "VITIS_AI_CHECKOUT must name a checkout of Xilinx/Vitis-AI")
    place = tmp_path_factory.mktemp("vitis")
    package = "tensorflow_model_optimization"
    copy = shutil.copytree(source / package, place / "source" / package)
    # With this on, the inspector asks AMD's compiler, which only the images have.
    (strategy,) = copy.rglob("vitis_pof2s_quantize_strategy.json")
    strategy.write_text(strategy.read_text().replace('xcompiler": true', 'xcompiler": false'))
    paths = {
        "PYTHONPATH": f"{copy.parent}:{FAKES / 'vitis_source'}:{FAKES / 'vitis'}",
        "PATH": f"{FAKES / 'vitis' / 'bin'}:{os.defpath}",
    }
    folder = with_versions("vitis-ai", place, tensorflow_python(), {"3.5.source": paths})
    column = "vitis-ai", "3.5.source", "DPUCZDX8G_ISA1_B4096", "int8"
    with Evaluator(Options(toolchain_dirs=(folder,), no_cache=True)) as evaluator:
        yield lambda build: evaluate(evaluator, build, *column)


def conv(g):
    return g.Conv(g.input(1, 3, 12, 12), g.weight(4, 3, 3, 3), g.weight(4))


def hard_swish(g):
    x = conv(g)
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3), 0, 6)), 6)


@pytest.mark.parametrize(
    ("build", "devices"),
    [
        (lambda g: g.Relu(conv(g)), {"Conv_0": "DPU", "Relu_1": "DPU"}),
        (lambda g: g.Softmax(conv(g), axis=1), {"Conv_0": "DPU", "Softmax_1": "CPU"}),
        (hard_swish, {"Conv_0": "DPU", "Div_4": "DPU"}),
    ],
)
def test_the_inspectors_own_results_are_read(on_source, build, devices):
    result = on_source(build)
    assert "not_inspected" not in result.details
    assert result.status == ("fallback" if "CPU" in devices.values() else "pass"), result.message
    assert {node: at["device"] for node, at in result.details["inspector"].items()} == devices
