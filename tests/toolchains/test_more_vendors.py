"""Qualcomm, Sophgo, Canaan and Arm, for real, in the newest version of each."""

import json
import os
import re
import subprocess
import sys
import zipfile

import onnx
import pytest

from opmatrix import Observation, Unavailable
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from support import zoo
from support.needs import require

# One worker installs all four, while the other goes on.
pytestmark = pytest.mark.xdist_group("more-vendors")
VENDORS = ["qnn", "tpu-mlir", "nncase", "vela"]


@pytest.fixture
def run(opmatrix, home_of_more_vendors):
    return lambda *args: opmatrix(*args, env=home_of_more_vendors)


@pytest.fixture
def result_of(run):
    def evaluate(cell, *flags):
        done = run("run", "-k", cell, "-n", 0, "--no-baseline", "--json", *flags)
        (result,) = json.loads(done.stdout)["results"]
        return result

    return evaluate


QNN, QNN8 = "qnn-2.7.0-sm8550-fp16", "qnn-2.7.0-sm8550-int8"
TPU, NNCASE = "tpu-mlir-1.30.2-bm1684x-fp16", "nncase-2.11.0-k230-int8"
VELA = "vela-5.2.0-ethos-u55-128-int8"


@pytest.mark.parametrize(
    ("case", "column", "status", "words"),
    [
        ("binary_constant.op_Pow.side_left.form_channel", QNN8, "mismatch", "differs by"),
        ("avg_pool_stride1", TPU, "mismatch", "has shape [1, 8, 16, 8]"),
        ("conv_dilation.dilation40", TPU, "error", "dh < 16"),
        ("pool_kernel.op_AveragePool.kernel32.padded1", TPU, "error", "pad->left <= 15"),
        ("activation.op_Celu", TPU, "unsupported", "Celu"),
        ("einsum.form_implicit", TPU, "unsupported", "attribute 'mode'"),
        ("avg_pool_window.side316", NNCASE, "crash", "DivideByZeroException"),
        ("recurrent_bias.op_GRU.bias1", NNCASE, "unsupported", "Not Supported Onnx op: GRU"),
        ("pool_dilation.op_MaxPool.dilation2", VELA, "unavailable", "converter failed (onnx2tf)"),
        ("activation.op_LeakyRelu", VELA, "unavailable", "left LEAKY_RELU in float"),
        ("arg_max_classes.classes257", VELA, "unavailable", "left ARGMAX in float"),
        ("recurrent_stack.op_LSTM.direction_bidirectional", VELA, "fallback", "LSTM"),
        ("max_pool_negative.kernel3.stride2", VELA, "pass", "right on the CPU"),
        ("global_avg_pool.hw128", VELA, "unavailable", "already wrong on the CPU"),
    ],
)
def test_a_known_fault_is_found_and_is_whose_it_is(result_of, case, column, status, words):
    result = result_of(f"{case}.opset13-{column}")
    assert (result["status"], words in result["message"]) == (status, True), result["message"]


@pytest.mark.parametrize(
    ("cell", "node", "reason"),
    [
        (f"pool_dilation.op_MaxPool.dilation2.opset13-{QNN8}", "MaxPool_0", "dilations"),
        (f"math_function.op_Erf.opset13-{NNCASE}", "Erf_0", ""),
        (f"avg_pool_window.side316.opset13-{VELA}", "AveragePool_0", "kernel height"),
    ],
)
def test_a_node_on_the_cpu_has_the_users_name_and_the_vendors_reason(result_of, cell, node, reason):
    result = result_of(cell)
    assert (result["status"], result["cpu_nodes"]) == ("fallback", [node])
    assert reason in result["cpu_reasons"].get(node, "")


def test_two_chips_of_sophgo_run_at_once_and_leave_the_install_alone(run, home_of_more_vendors):
    chips = ("--target", "bm1684x", "--target", "bm1688", "--precision", "all")
    flags = ("-t", "tpu-mlir@latest", *chips, "-n", 2, "--no-cache", "--no-baseline", "--json")
    results = json.loads(run("run", "-k", "conv_relu.opset13", *flags).stdout)["results"]
    assert [(each["status"], each["depth"]) for each in results] == [("pass", "emulated")] * 4
    installed = home_of_more_vendors["OPMATRIX_HOME"].glob("environments/tpu-mlir/*/*/lib/*/*")
    links = [path for site in installed for path in site.glob("tpu_mlir/lib/libcmodel.so")]
    assert links
    assert not any(path.is_symlink() for path in links)


def test_check_leads_with_a_row_for_each_chip(run):
    run("cases", "-k", "activation.op_Celu.opset13", "--save", ".")
    chosen = [f"--toolchain={name}@latest" for name in VENDORS]
    printed = run("check", "activation.op_Celu.opset13.onnx", *chosen, "--no-locate").stdout
    rows = [re.split(r"  +", line)[:4] for line in printed.splitlines()[1:5]]
    assert rows == [
        ["qnn 2.7.0, sm8550, fp16", "fallback", "emulated", "1"],
        ["tpu-mlir 1.30.2, bm1684x, fp16", "unsupported", "-", "-"],
        ["nncase 2.11.0, k230, int8", "fallback", "emulated", "1"],
        ["vela 5.2.0, ethos-u55-128, int8", "unavailable", "-", "-"],
    ]


@pytest.mark.parametrize("vendor", ["qnn", "vela"])
def test_the_converter_leaves_no_node_of_yolo_on_the_cpu(run, vendor):
    """Its file has metadata and arithmetic on sizes, and onnx2tf declares its fixed sizes open."""
    model = (zoo.model("yolov8n"), "--shape", "images=1x3x96x96", "--precision", "int8")
    done = run("check", *model, "-t", f"{vendor}@latest", "--no-locate", "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert result["status"] in ("pass", "mismatch"), result["message"]
    assert not result.get("cpu_nodes")


def test_a_back_end_that_does_not_load_is_no_fallback():
    log = "[E:onnxruntime:] QNN SetupBackend failed Unable to load backend, error:  libatomic.so.1"
    seen = Observation(ending="finished", log=log, notes={"on_cpu": [["Relu", "relu"]]})
    with pytest.raises(Unavailable, match=r"doesn't load on this system: libatomic\.so\.1"):
        find_toolchains(Options())["qnn"].adapter.read(seen, onnx.ModelProto())


def test_an_option_reaches_the_vendor(result_of):
    def size(*flags):
        return result_of(f"conv_relu.opset13-{VELA}", *flags)["costs"]["memory_bytes"]

    assert size() < size("--option", "cpu_tensor_alignment=4096")


@pytest.mark.parametrize("option", ["system_config=Typo", "cpu_tensor_alignment=10"])
def test_a_bad_option_is_the_users_and_no_fault(run, option):
    done = run("run", "-k", f"conv_relu.opset13-{VELA}", "-n", 0, "--option", option)
    assert (done.returncode, "refuses these options" in done.stderr) == (2, True), done.stdout


@pytest.mark.slow
def test_an_old_vela_gives_the_cycles_of_a_model_in_several_parts(result_of):
    result = result_of("squeeze_excite.hw129.opset11-vela-4.5.0-ethos-u55-128-int8")
    assert (result["status"], bool(result["slowest_nodes"])) == ("fallback", True)


FAULTS = [
    f"activation.op_Celu.opset13-{QNN}",
    f"avg_pool_stride1.opset13-{TPU}",
    f"avg_pool_window.side316.opset13-{NNCASE}",
    f"avg_pool_window.side316.opset13-{VELA}",
]


@pytest.mark.slow
@pytest.mark.parametrize("cell", FAULTS)
def test_a_bundle_reproduces_in_an_environment_made_by_its_own_instructions(run, cell, tmp_path):
    done = run("bundle", cell, "--no-reduce", "-o", "report.zip")
    assert done.returncode == 0, done.stdout + done.stderr
    zipfile.ZipFile(tmp_path / "report.zip").extractall(tmp_path / "unpacked")
    blocks = re.findall(r"```sh\n(.*?)```", (tmp_path / "unpacked/ISSUE.md").read_text(), re.S)
    (steps,) = [block for block in blocks if "repro.py" in block]
    require(sys.version_info[:2] == (3, 11), "the instructions call python3.11")
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    followed = subprocess.run(
        ["sh", "-ec", steps], cwd=tmp_path / "unpacked", env=env, capture_output=True, text=True
    )
    is_there = "repro: FAULT" in followed.stdout or "DivideByZeroException" in followed.stderr
    assert is_there, followed.stdout[-2000:] + followed.stderr[-2000:]
