"""The built-in toolchains' bundles: on the real toolchain wherever it installs."""

import ast
import os
import shutil
import signal
import subprocess

import pytest

from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from opmatrix.records.case import Case
from opmatrix.searches.bundle import write_bundle
from opmatrix.searches.bundle.faults import NOISE, ScriptFault
from opmatrix.searches.bundle.rendering import render
from opmatrix.searches.bundle.script import script_parts
from support.acme import unpack
from support.needs import require
from support.old_python import old_python
from support.tensorflow_env import tensorflow_python
from support.vendors import FAKES, sample_of, with_versions

FAULTS = [
    ScriptFault("signal", "run", signal="SIGSEGV"),
    ScriptFault("refusal", "load", words='it\'s "not" on\n'),
    ScriptFault("refusal", "compile", exited=True),
    ScriptFault("mismatch", "compare", difference="values", tolerance=0.1),
    ScriptFault("fallback", "compile", operators=("Max",)),
    ScriptFault("timeout", "run", limit=1),
    ScriptFault("oom", "compile", limit=1),
]


@pytest.fixture
def bundle(tmp_path, evaluator_for):
    def write(build, *place, opset=13, **options):
        evaluator = evaluator_for(**options)
        column = evaluator.column(*place)
        require(column.executor == "local" and not column.obstacle, f"{column.id} can't run here")
        case, out = Case.of("model", sample_of(build, opset)), tmp_path / "report.zip"
        outcome = write_bundle(evaluator, case, column, out, reduce=False, other_versions=False)
        assert outcome.reproduced is True, outcome.how
        return outcome.how, unpack(out), evaluator

    return write


def status_with(evaluator, folder, *place):
    command = [evaluator.interpreter(evaluator.column(*place)), folder / "repro.py"]
    return subprocess.run(command, capture_output=True).returncode


def relu(g):
    return g.Relu(g.input(4))


def gram(g):
    x = g.input(4, 4)
    return g.MatMul(x, g.Transpose(x, perm=[1, 0]))


def big_pool(g):
    return g.AveragePool(g.input(1, 1, 317, 317), kernel_shape=[317, 317])


def test_an_rknn_crash_ends_with_the_version_that_fixed_it(bundle):
    _, folder, evaluator = bundle(gram, "rknn", "2.3.2", "rk3566", "fp16")
    assert status_with(evaluator, folder, "rknn", "2.3.2", "rk3566", "fp16") == -signal.SIGSEGV
    assert status_with(evaluator, folder, "rknn", "2.5.0", "rk3566", "fp16") == 0
    issue = (folder / "ISSUE.md").read_text()
    assert "librknnc version: 2.3.2 (e045de294f" in issue
    assert "placeholder" in issue
    assert "rknn-toolkit2==2.3.2" in (folder / "requirements.txt").read_text()
    assert "librknnc.so+0x" in (folder / "frames.txt").read_text()


def test_an_rknn_fallback_is_read_from_its_table_in_int8(bundle):
    how, _, _ = bundle(lambda g: g.Sin(g.input(1, 4, 4, 4)), "rknn", "2.3.2", "rk3566", "int8")
    assert how.endswith("on the CPU: Sin")


def test_tvm_gives_a_wrong_type(bundle):
    def top(g):
        return g.TopK(g.input(2, 5), [2], outputs=2)

    how, folder, _ = bundle(top, "tvm", "0.25.0.post1", "host", "fp32")
    assert "int32 instead of int64" in how
    assert (folder / "ISSUE.md").read_text().startswith("# [Bug] TopK: wrong output type")
    assert (folder / "actual.npz").exists()


def test_tensorrt_rtx_refuses_a_window(bundle):
    _, folder, _ = bundle(big_pool, "tensorrt-rtx", "1.7.1.116", "sm86", "fp32")
    assert "maxKernelDimsProduct" in (folder / "repro.py").read_text()
    assert "onnxruntime, unoptimised, runs the model" in (folder / "ISSUE.md").read_text()


def test_onnxruntime_refuses_an_opset_from_after_its_time(bundle):
    _, folder, evaluator = bundle(relu, "onnxruntime", "1.23.2", "cpu", "fp32", opset=25)
    assert status_with(evaluator, folder, "onnxruntime", "1.32.0", "cpu", "fp32") == 0


@pytest.mark.parametrize(
    ("release", "build", "ending"),
    [
        ("7.1.3", big_pool, "SIGSEGV in load"),
        ("7.1.3", lambda g: g.Neg(g.input(4)), "wrong values"),
        ("10.7.0", big_pool, "failed with the message"),
        ("10.7.0", lambda g: g.Neg(g.input(4)), "wrong values"),
    ],
)
def test_tensorrt_in_its_old_and_its_new_api(bundle, tmp_path, release, build, ending):
    require(shutil.which("cc"), "the fake CUDA needs a C compiler")
    source = FAKES / "tensorrt"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1", source / "cuda.c"]
    )
    machine = {"FAKE_TENSORRT": release, "FAKE_CAPABILITY": 75}
    machine |= {"PYTHONPATH": source, "LD_LIBRARY_PATH": tmp_path}
    dirs = (with_versions("tensorrt", tmp_path, old_python(), {release: machine}),)
    how, _, _ = bundle(build, "tensorrt", release, "default", "fp32", toolchain_dirs=dirs)
    assert ending in how


def test_vitis_ai_ships_its_keras_rebuild(bundle, tmp_path):
    def average(g):
        return g.AveragePool(g.input(1, 8, 32, 16), kernel_shape=[2, 2])

    fakes = {"PYTHONPATH": FAKES / "vitis", "PATH": f"{FAKES / 'vitis' / 'bin'}:{os.defpath}"}
    versions = {"2.5.fake": {"FAKE_VITIS": "2.5", **fakes}}
    dirs = (with_versions("vitis-ai", tmp_path, tensorflow_python(), versions),)
    place = "vitis-ai", "2.5.fake", "DPUCZDX8G_ISA1_B4096", "int8"
    how, folder, _ = bundle(average, *place, toolchain_dirs=dirs)
    assert how.endswith("on the CPU: AveragePool")
    assert "- compiler: nothing on the CPU" in (folder / "ISSUE.md").read_text()


@pytest.mark.parametrize(
    "folder", sorted(builtin_folder("toolchains").glob("*/")), ids=lambda p: p.name
)
def test_every_script_is_short_python_3_6_with_nothing_of_opmatrix(folder):
    toolchain = find_toolchains(Options())[folder.name]
    manifest = toolchain.manifest
    for name, target in manifest.targets.items():
        settings = {"target": name, "options": target.options, "output_names": ["'\n"]}
        facts = {"manifest": manifest, "settings": settings, "noise": NOISE, "headline": "a\nb"}
        facts |= {"calibration": ["0.npz"], "has_prepared": True}
        facts |= {"on_device": None, "operators": ["Max"]}
        for fault in FAULTS if name == manifest.default_target else FAULTS[:1]:
            runs = fault.stage in ("run", "compare")
            if fault.kind == "fallback" and not hasattr(toolchain.adapter, "on_cpu"):
                continue
            calls = script_parts(
                toolchain, ["execute"] if runs else [], is_fallback=fault.kind == "fallback"
            )
            facts |= {"fault": fault, "runs": runs, "driver": calls}
            script = render(folder, "repro.py.j2", facts)
            for text in (script, *calls.files.values()):
                ast.parse(text, feature_version=(3, 6))
                assert "opmatrix" not in text
            # Of which the driver's own calls are the larger part.
            assert script.count("\n") - calls.source.count("\n") < 150
            assert script.count("\n") < 280
