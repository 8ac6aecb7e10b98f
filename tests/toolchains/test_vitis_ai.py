"""The vitis-ai driver and adapter, in real TensorFlow, against fakes of AMD's tools."""

import os

import pytest

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.manifests import Target
from opmatrix.engine.evaluator import Evaluator
from support.tensorflow_env import tensorflow_python
from support.vendors import FAKES, evaluate, with_versions

DPU = "DPUCZDX8G_ISA1_B4096"
OLD, NEW = "2.5.fake", "3.5.fake"
ARCH_FILES = {
    "myboard": '{"fingerprint": "0x101000016010407"}',
    "unknown": '{"target": "DPU_OF_NEXT_YEAR"}',
    "not-json": "fingerprint = 1",
    "a-list": "[]",
    "code": '{"fingerprint": "print(1)"}',
}


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    place = tmp_path_factory.mktemp("vitis")
    paths = {"PYTHONPATH": FAKES / "vitis", "PATH": f"{FAKES / 'vitis' / 'bin'}:{os.defpath}"}
    versions = {name: {"FAKE_VITIS": name[:3], **paths} for name in (OLD, NEW)}
    folder = with_versions("vitis-ai", place, tensorflow_python(), versions)
    targets = {}
    for name, text in ARCH_FILES.items():
        (place / f"{name}.json").write_text(text)
        targets[name] = Target(("int8",), files={"arch": str(place / f"{name}.json")})
    options = Options(toolchain_dirs=(folder,), no_cache=True, added_targets={"vitis-ai": targets})
    with Evaluator(options) as evaluator:
        yield evaluator


@pytest.fixture
def on(evaluator):
    def result_of(version, build, target=DPU):
        return evaluate(evaluator, build, "vitis-ai", version, target, "int8")

    return result_of


def conv(g, channels=3, size=3):
    return g.Conv(g.input(1, channels, 20, 20), g.weight(4, channels, size, size))


def average(g):
    return g.AveragePool(g.input(1, 8, 32, 16), kernel_shape=[2, 2])


def depthwise(g):
    return g.Conv(g.input(1, 3, 96, 96), g.weight(3, 1, 3, 3), group=3, pads=[1] * 4)


def devices(result):
    tools = ("inspector", "compiler")
    return [{node: at["device"] for node, at in result.details[t].items()} for t in tools]


def test_the_inspector_and_the_compiler_are_recorded_apart(on):
    result = on(OLD, lambda g: g.AveragePool(conv(g), kernel_shape=[2, 2]))
    assert (result.status, result.cpu_nodes) == ("fallback", ("AveragePool_1",))
    assert devices(result) == [
        {"Conv_0": "DPU", "AveragePool_1": "CPU"},
        {"Conv_0": "DPU", "AveragePool_1": "DPU"},
    ]
    notes = result.details["inspector"]["AveragePool_1"]["notes"]
    assert notes == ["`AveragePooling2D` is not supported by target"]


def test_an_inspector_of_one_input_is_passed_over(on):
    result = on(OLD, lambda g: g.Add(conv(g), conv(g)))
    assert result.status == "pass"
    assert "inspector" not in result.details
    assert "one input" in result.details["not_inspected"]


def test_a_model_wholly_on_the_dpu_passes_as_compiled(on):
    result = on(NEW, lambda g: g.Relu(depthwise(g)))
    assert (result.status, result.depth) == ("pass", "compiled")
    assert devices(result) == [{"Conv_0": "DPU", "Relu_1": "DPU"}] * 2
    assert result.details["inspector"]["Relu_1"]["notes"] == ["Folded into previous layer Conv_0."]


def test_the_compiler_alone_can_leave_nodes_on_the_cpu(on):
    result = on(NEW, lambda g: g.Softmax(conv(g, size=17), axis=1))
    assert result.signature == "fallback:compile:Conv+Softmax"
    assert devices(result)[0]["Conv_0"] == "DPU"
    reason = '["kernel"(17) is not in DPU supported range [1, 16]].'
    assert result.details["compiler"]["Conv_0"]["notes"] == [reason]


def test_a_reshape_of_our_own_on_the_cpu_is_not_the_models_fault(on):
    result = on(NEW, lambda g: g.Conv(g.GlobalAveragePool(conv(g)), g.weight(2, 4, 1, 1)))
    assert result.status == "pass"
    assert devices(result)[1]["quant_layout2"] == "CPU"


@pytest.mark.parametrize(
    ("channels", "status", "words"),
    [
        (101, "error", "[XCOM_DATA_OUTRANGE][Data value is out of range!]"),
        (102, "unsupported", "Unsupported keras activation. Node name: Conv_0."),
        (103, "crash", "SIGSEGV in compile"),
        (104, "error", "no xmodel was written"),
    ],
)
def test_the_compilers_failures(on, channels, status, words):
    result = on(NEW, lambda g: conv(g, channels))
    assert (result.status, result.stage) == (status, "compile")
    assert result.message.endswith(words)


def test_a_tool_that_is_killed_from_outside_is_no_fault(on):
    result = on(NEW, lambda g: conv(g, 105))
    assert (result.status, "(Killed)" in result.message) == ("unavailable", True)


def test_the_inspectors_failure_is_no_verdict_and_names_the_users_node(on):
    result = on(NEW, lambda g: g.Max(conv(g), conv(g)))
    assert (result.status, "compiler" in result.details) == ("pass", True)
    assert "Cannot find layer Max_2's final layer" in result.details["not_inspected"]


def test_a_graph_that_we_cannot_rebuild_is_unavailable(on):
    result = on(NEW, lambda g: g.Erf(conv(g)))
    assert result.status == "unavailable"
    assert "can't rebuild node Erf_1 (Erf) in Keras" in result.message


def test_a_rebuild_that_keras_rejects_is_our_own_failure(on, evaluator, monkeypatch):
    adapter = evaluator.toolchains["vitis-ai"].adapter

    def with_a_slip(model, prepare=adapter.prepare):
        plan = prepare(model)
        plan["layers"][0]["config"]["padding"] = "same"
        return plan

    monkeypatch.setattr(adapter, "prepare", with_a_slip)
    result = on(NEW, conv)
    assert result.status == "harness-error"
    assert "gives [20, 20, 4], not [18, 18, 4]" in result.message


def test_a_users_arch_file(on):
    assert on(NEW, conv, "myboard").status == "pass"


@pytest.mark.parametrize("target", list(ARCH_FILES)[1:])
def test_a_bad_arch_file_is_no_fault(on, target):
    result = on(NEW, conv, target)
    assert result.status == "unavailable"
    assert ("does not take the target" if target == "unknown" else "must be JSON") in result.message


@pytest.mark.parametrize(
    ("build", "on_cpu_in"),
    [
        (average, ["2.5"]),
        (depthwise, ["2.5"]),
        (lambda g: g.MaxPool(g.input(1, 1, 256, 4), kernel_shape=[256, 1]), ["2.5"]),
        (lambda g: g.MaxPool(g.input(1, 1, 257, 4), kernel_shape=[257, 1]), ["2.5", "3.0", "3.5"]),
        (lambda g: conv(g, size=16), []),
        (lambda g: conv(g, channels=1), []),
        (lambda g: conv(g, size=17), ["2.5", "3.0", "3.5"]),
    ],
)
def test_the_simulator_knows_what_leaves_the_dpu(simulator, build, on_cpu_in):
    for version in ("2.5", "3.0", "3.5"):
        result = evaluate(simulator, build, "vitis-ai", version, DPU, "int8")
        assert result.status == ("fallback" if version in on_cpu_in else "pass")


@pytest.fixture(scope="module")
def simulator():
    with Evaluator(Options(executor="simulated", no_cache=True)) as evaluator:
        yield evaluator
