"""The tensorrt driver and adapter, in Python 3.6, against a fake of each release's API."""

import shutil
import subprocess

import numpy as np
import pytest
from onnx import parser

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case, Cell, InputSets, Sample, form_of
from support.needs import require
from support.old_python import old_python
from support.vendors import FAKES, evaluate, with_versions

# One for each mix of the old and the new API.
RELEASES = ["7.1.3", "8.2.1", "8.6.1", "10.7.0"]
MACHINES = {
    **{release: {"FAKE_TENSORRT": release, "FAKE_CAPABILITY": 75} for release in RELEASES},
    "no-gpu": {"FAKE_TENSORRT": "8.6.1"},
    "new-gpu": {"FAKE_TENSORRT": "7.1.3", "FAKE_CAPABILITY": 86},
    "old-gpu": {"FAKE_TENSORRT": "10.7.0", "FAKE_CAPABILITY": 61},
    "old-driver": {"FAKE_TENSORRT": "8.6.1", "FAKE_CAPABILITY": 75, "FAKE_OLD_DRIVER": 1},
}


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    require(shutil.which("cc"), "the fake CUDA needs a C compiler")
    place = tmp_path_factory.mktemp("tensorrt")
    build = ["cc", "-shared", "-fPIC", "-o", place / "libcuda.so.1", FAKES / "tensorrt" / "cuda.c"]
    subprocess.run(build, check=True)
    paths = {"PYTHONPATH": FAKES / "tensorrt", "LD_LIBRARY_PATH": place}
    machines = {name: variables | paths for name, variables in MACHINES.items()}
    folder = with_versions("tensorrt", place, old_python(), machines)
    with Evaluator(Options(toolchain_dirs=(folder,), no_cache=True)) as evaluator:
        yield evaluator


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def on(evaluator):
    def result_of(version, build, precision="fp32"):
        return evaluate(evaluator, build, "tensorrt", version, "default", precision)

    return result_of


def relu(g):
    return g.Relu(g.input(2, 3))


def two_of_each(g):
    return [g.Add(g.input(2, 3), g.input(3)), g.Relu(g.input(5))]


def pool(g):
    return g.AveragePool(g.input(1, 1, 640, 360), kernel_shape=[640, 360])


@pytest.mark.parametrize(
    "build",
    [
        two_of_each,
        lambda g: g.Relu(g.input()),
        lambda g: g.Relu(g.input(0, 3)),
        lambda g: g.Add(g.input(4, dtype="int64", high=99), g.input(4, dtype="int64")),
        lambda g: g.Add(g.input(4, dtype="float64"), g.input(4, dtype="float64")),
    ],
    ids=["several", "scalar", "empty", "int64", "double"],
)
def test_a_good_model_is_executed_and_agrees(on, release, build):
    result = on(release, build)
    assert (result.status, result.depth, result.executor) == ("pass", "executed", "local")


def test_only_fp16_loses_precision(on, release):
    single, half = on(release, relu), on(release, relu, "fp16")
    assert (single.status, half.status) == ("pass", "pass")
    assert single.error == 0 < half.error


def test_an_input_that_gives_a_shape(evaluator, release):
    model = parser.parse_model(
        '<ir_version: 7, opset_import: ["": 11]> '
        "g (float[6] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }"
    )
    inputs = {"x": np.arange(6, dtype="float32"), "s": np.array([3, 2])}
    both = [inputs, inputs | {"s": np.array([2, 3])}]
    sets = InputSets(("tall", "wide"), both.__getitem__, "both", form_of(inputs))
    case = Case.of("reshape", Sample(model.SerializeToString(), inputs).judged_on(sets))
    column = evaluator.column("tensorrt", release, "default", "fp32")
    evidence = evaluator.examine(Cell(case, column))
    assert evidence.result.status == "pass"
    assert evidence.observation.outputs[0].shape == (3, 2)
    assert evidence.answer.outputs_of(1)[0].shape == (2, 3)


def test_wrong_values_are_a_mismatch(on, release):
    assert on(release, lambda g: g.Neg(g.input(4))).signature == "mismatch:compare:values"


def test_the_parsers_refusal_names_the_node(on, release):
    result = on(release, lambda g: g.Erf(relu(g)))
    assert (result.status, result.stage) == ("unsupported", "load")
    assert result.message.startswith("Erf: Assertion failed")
    assert result.details == {"node": "Erf_1"}


def test_the_parser_crashes_on_a_large_window_up_to_9(on, release):
    result = on(release, pool)
    assert result.stage == "load"
    if release.startswith("10"):
        assert result.status == "unsupported"
        assert "MAX_KERNEL_DIMS_PRODUCT" in result.message
    else:
        assert (result.status, result.signal) == ("crash", "SIGSEGV")


@pytest.mark.parametrize(
    ("operator", "status", "stage", "words"),
    [
        ("Sin", "unsupported", "compile", "Could not find any implementation for node Sin_0"),
        ("Cos", "error", "compile", "isValidTactic"),
        ("Abs", "error", "run", "illegal memory access"),
        ("Sign", "error", "run", "only logged"),
        ("Tan", "unavailable", None, "the GPU ran out of memory"),
    ],
)
def test_a_later_failure_has_its_cause(on, release, operator, status, stage, words):
    result = on(release, lambda g: getattr(g, operator)(g.input(4)))
    assert (result.status, result.stage) == (status, stage)
    assert words in result.message


def test_int64_beyond_int32_is_unsupported_before_10(on, release):
    result = on(release, lambda g: g.Add(*[g.input(dtype="int64", values=[1 << 40])] * 2))
    assert result.status == ("pass" if release.startswith("10") else "unsupported")


def test_inputs_that_do_not_fit_the_gpu_are_no_fault(on, release):
    result = on(release, lambda g: g.Relu(g.input(1 << 19)))
    assert result.status == "unavailable"
    assert "too little free memory" in result.message


@pytest.mark.parametrize("version", ["8.6.1", "10.7.0"])
@pytest.mark.parametrize("values", [[0, 2, 0, 5], [0, 0]])
def test_an_output_whose_size_depends_on_the_data(on, version, values):
    result = on(version, lambda g: g.NonZero(g.input(values=values)))
    assert (result.status, result.depth) == ("pass", "executed")


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ("no-gpu", "no NVIDIA GPU"),
        ("new-gpu", "TensorRT 7.1.3 is older than this GPU (Fake GPU, compute capability 8.6)"),
        ("old-gpu", "this TensorRT does not support the GPU"),
        ("old-driver", "CUDA did not start"),
    ],
)
def test_a_machine_that_cannot_run_it_is_no_fault(on, machine, words):
    result = on(machine, relu)
    assert result.status == "unavailable"
    assert words in result.message


def test_a_bundle_can_name_the_gpu(evaluator):
    facts = evaluator.environment(evaluator.column("tensorrt", "7.1.3", "default", "fp32"))
    assert facts["python"].startswith("3.6.")
    assert (facts["TensorRT"], facts["GPU"]) == ("7.1.3", "Fake GPU")
    assert (facts["Compute capability"], facts["CUDA of the driver"]) == ("7.5", "12.4")


@pytest.mark.parametrize("version", ["7.1", "7.2", "8.6", "10.3", "10.7"])
def test_the_simulator_knows_the_window_limit(version):
    def window(*sides):
        return lambda g: g.MaxPool(g.input(1, 1, *sides), kernel_shape=sides)

    with Evaluator(Options(executor="simulated", no_cache=True)) as simulator:
        column = "tensorrt", version, "default", "fp32"
        under, over, founding, whole = (
            evaluate(simulator, build, *column)
            for build in (
                window(369, 271),
                window(400, 250),
                pool,
                lambda g: g.GlobalAveragePool(g.input(1, 1, 640, 360)),
            )
        )
    assert (under.status, whole.status) == ("pass", "pass")
    assert (over.status, founding.status) == ("unsupported", "unsupported")
    assert ("reported to segfault" in founding.message) == (not version.startswith("10"))
