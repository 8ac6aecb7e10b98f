import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from opmatrix.catalog.cases import node_tests
from opmatrix.catalog.cases.node_tests import node_cases
from opmatrix.graphs.reading.nodes import fed_inputs, type_of
from opmatrix.records.errors import BadInput, HarnessError, Unavailable

# One worker makes the module's fixture, which takes most of a minute.
pytestmark = pytest.mark.xdist_group("node-tests")
COUNT_CASES = "from opmatrix.catalog.cases.node_tests import node_cases; print(len(node_cases()))"


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    """A home that three processes filled at once, and the number of cases that each saw."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPMATRIX_HOME", str(home))
        command = [sys.executable, "-c", COUNT_CASES]
        racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
        yield home, [int(racer.communicate()[0]) for racer in racers]


@pytest.fixture(scope="module")
def cases(race):
    return {case.name: case for case in node_cases()}


@pytest.fixture
def copy(race, tmp_path, monkeypatch):
    """An archive of the test's own, and the list of times that it was made again."""
    (original,) = race[0].rglob("*.zip")
    archive = shutil.copytree(race[0], tmp_path / "home") / original.relative_to(race[0])
    monkeypatch.setenv("OPMATRIX_HOME", str(tmp_path / "home"))
    made = []
    monkeypatch.setattr(node_tests, "_make", lambda path: made.append(shutil.copy(original, path)))
    return archive, made


def model_of(case):
    return onnx.load_from_string(case.load().model)


def test_processes_that_start_together_share_one_archive(race, cases):
    home, counts = race
    assert counts == [len(cases)] * 3
    assert len(cases) > 2000
    kept = [path.name for path in home.rglob("*.*") if path.suffix != ".lock"]
    assert len(kept) == 1
    assert onnx.__version__ in kept[0]


def test_a_case_carries_the_test_s_own_outputs(cases):
    case = cases["test_abs"]
    sample = case.load()
    assert (case.family, case.opset, case.suites) == ("Abs", 13, {"onnx-node"})
    assert np.array_equal(sample.expected, [abs(sample.inputs["x"])])


def test_an_expanded_test_belongs_to_the_operator_that_it_spells_out(cases):
    assert cases["test_softmax_example_expanded"].family == "Softmax"


def test_another_domain_counts_as_the_opset_released_with_it(cases):
    assert cases["test_ai_onnx_ml_tree_ensemble_single_tree"].opset == 21


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("test_sequence_insert_at_back", "input sequence is of type sequence"),
        ("test_identity_opt", "input opt_in is of type optional"),
        ("test_string_concat", "input x is of type string"),
        ("test_cast_FLOAT_to_BFLOAT16", "output output is of type bfloat16"),
        ("test_cast_FLOAT8E5M2_to_FLOAT", "input input is of type float8e5m2"),
        ("test_cast_INT4_to_FLOAT", "input input is of type int4"),
    ],
)
def test_what_a_driver_cannot_exchange_is_unavailable(cases, name, reason):
    with pytest.raises(Unavailable, match=reason):
        cases[name].load()


@pytest.mark.parametrize(
    ("name", "fed", "constant"),
    [
        ("test_reshape_reduced_dims", ["data"], ["shape"]),
        ("test_slice", ["x"], ["starts", "ends", "axes", "steps"]),
        ("test_constant_pad", ["x", "value"], ["pads"]),
        ("test_gather_0", ["data", "indices"], []),
        ("test_nonzero_example", ["condition"], []),
        ("test_constantofshape_float_ones", ["x"], []),
    ],
)
def test_only_inputs_that_decide_a_shape_become_constants(cases, name, fed, constant):
    sample = cases[name].load()
    assert list(sample.inputs) == fed
    assert [tensor.name for tensor in model_of(cases[name]).graph.initializer] == constant
    assert all(each in cases[name].about for each in constant)
    outputs = ReferenceEvaluator(sample.model).run(None, dict(sample.inputs))
    assert np.array_equal(outputs, sample.expected)


def test_every_sample_is_valid_and_has_the_lowest_ir_version(cases):
    loaded = 0
    for name, case in cases.items():
        try:
            sample = case.load()
        except Unavailable:
            continue
        loaded += 1
        model = onnx.load_from_string(sample.model)
        onnx.checker.check_model(model)
        declared = {value.name: type_of(value.type).shape for value in fed_inputs(model.graph)}
        assert declared == {key: array.shape for key, array in sample.inputs.items()}, name
        assert len(sample.expected) == len(model.graph.output), name
        lowest = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        assert model.ir_version == max(lowest, 4 if model.graph.initializer else 3), name
    assert loaded > 1700


def test_a_sound_archive_is_not_made_again(copy):
    node_cases()[0].load()
    assert copy[1] == []


@pytest.mark.parametrize("kept", [0, 0.5])
def test_an_archive_cut_short_is_made_again(copy, cases, kept):
    archive, made = copy
    archive.write_bytes(archive.read_bytes()[: int(kept * archive.stat().st_size)])
    assert len(node_cases()) == len(cases)
    assert len(made) == 1


def test_one_changed_bit_of_a_tensor_is_never_served(copy):
    archive, made = copy
    case = next(case for case in node_cases() if case.name == "test_abs")
    (expected,) = case.load().expected
    content = bytearray(archive.read_bytes())
    with zipfile.ZipFile(archive) as opened:
        content[content.index(expected.tobytes(), opened.getinfo(case.name).header_offset)] ^= 1
    archive.write_bytes(content)
    assert np.array_equal(case.load().expected, [expected])
    assert len(made) == 1


def test_a_home_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPMATRIX_HOME", str(tmp_path / "file"))
    with pytest.raises(BadInput, match="file"):
        node_cases()


def test_a_failure_to_make_them_says_why_and_keeps_nothing(tmp_path, monkeypatch):
    (tmp_path / "onnx.py").write_text("raise ImportError('this onnx is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OPMATRIX_HOME", str(tmp_path / "home"))
    with pytest.raises(HarnessError, match="this onnx is broken"):
        node_cases()
    assert list(tmp_path.rglob("*.zip")) == []
