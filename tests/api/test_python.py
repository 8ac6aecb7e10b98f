"""`opmatrix.check`, `opmatrix.fix` and `opmatrix.reduce`, as a user's script calls them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import opmatrix as library
from opmatrix.graphs.builder import Graph, finish
from support.fixing import FAKE, large_pool

SIZES = {"toolchain_dirs": [FAKE[1]], "toolchains": ["sizes@1"]}
RNG = np.random.default_rng(0)
PHOTOS = [
    RNG.random((1, 2, 41, 41), "f4") + np.float32(np.eye(2)[n % 2, :, None, None]) for n in range(6)
]
LABELS = [0, 1, 0, 1, 0, 0]


def model_of(build):
    g = Graph(13)
    return onnx.load_from_string(finish(g, build(g)).model)


def classifier(g):
    return g.Flatten(large_pool(g))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_in_memory_is_checked_fixed_and_saved_with_its_task(opmatrix, tmp_path, capfd):
    model, data = model_of(classifier), {"inputs": PHOTOS, "labels": LABELS, "task": "classify"}
    report = library.check(model, **data, **SIZES)
    assert (report.ok, report.findings[0].culprits[0].operators) == (False, ("AveragePool",))
    fixed = library.fix(model, **data, **SIZES)
    assert (fixed.ok, [change.operator for change in fixed.changes]) == (True, ["AveragePool"])
    again = library.check(fixed.model, **data, **SIZES)
    assert (again.ok, again.results[0].task.score) == (True, 83.33)
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])

    assert fixed.save("fixed.onnx")[0] == Path("fixed.onnx")
    done = opmatrix("check", "fixed.onnx", *FAKE, "-t", "sizes@1", "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (result["status"], result["task"]["score"]) == ("pass", 83.33)


def test_a_task_is_a_plain_function_and_a_set_may_be_a_dict():
    def never_the_first(outputs):
        return 1 + 0 * int(outputs[0].argmax())

    model = model_of(lambda g: g.Relu(g.input(1, 2)))
    inputs = [{"x0": each[:, :, 0, 0]} for each in PHOTOS]
    report = library.check(model, inputs=inputs, labels=LABELS, task=never_the_first, **SIZES)
    assert (report.results[0].task.name, report.results[0].task.score) == ("never_the_first", 33.33)


def test_a_reduced_model_is_returned_and_a_healthy_one_has_none():
    small = library.reduce(model_of(lambda g: g.Tanh(g.Relu(large_pool(g)))), **SIZES)
    assert (small.ok, [node.op_type for node in small.model.graph.node]) == (True, ["AveragePool"])
    assert small.save("small.onnx") == [Path("small.onnx"), Path("small.npz")]
    healthy = library.reduce(model_of(lambda g: g.Relu(g.input(4))), **SIZES)
    assert (healthy.ok, healthy.model) == (False, None)
    with pytest.raises(library.BadInput, match="doesn't fail"):
        healthy.save("other.onnx")


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"precision": "int8"}, "no keyword precision; is it precisions?"),
        ({"precisions": ["int9"]}, "precisions: "),
        ({"timeout": object()}, "timeout: it can't be"),
        ({"memory": "lots"}, "not a size"),
        ({"options": {"sizes": {"speed": 1}}}, "'speed' is no option"),
        ({"tolerance": {"z": 0.1}}, "a tolerance names 'z'"),
        ({"inputs": []}, "the list is empty"),
        ({"inputs": {"x0": PHOTOS[0]}}, "give a path, or a list"),
        (
            {"inputs": [PHOTOS[0], PHOTOS[0].astype("f8")]},
            "inputs/set-00001.npz has 'x0' as float64",
        ),
        ({"inputs": [object()]}, "inputs[0] is no array"),
        ({"inputs": PHOTOS, "labels": [0]}, "1 labels for 6 sets"),
        ({"task": len}, "made-up inputs have no task"),
        ({"model": b"bytes"}, "a path or an onnx.ModelProto"),
        ({"model": "absent.onnx"}, "No such file"),
    ],
)
def test_bad_input_raises_one_error_that_names_it(keywords, cause):
    with pytest.raises(library.BadInput) as raised:
        library.check(**{"model": model_of(classifier), **SIZES, **keywords})
    assert cause in str(raised.value)
    assert "opmatrix-given" not in str(raised.value)


WARM = """
import sys, opmatrix
from pathlib import Path

def children():
    lists = Path("/proc/self/task").glob("*/children")
    return sorted(pid for each in lists for pid in each.read_text().split())

for choice in ("sizes@1", ["sizes@1", "sizes@1"]):
    assert opmatrix.check("m.onnx", toolchain_dirs=sys.argv[1], toolchains=choice, no_cache=True).ok
    print(*children())
"""


def test_workers_stay_warm_and_end_with_the_process(tmp_path):
    onnx.save(model_of(lambda g: g.Relu(g.input(4))), tmp_path / "m.onnx")
    printed = subprocess.check_output([sys.executable, "-c", WARM, FAKE[1]], text=True)
    first, second = map(str.split, printed.splitlines())
    assert (len(first), first) == (2, second)  # The toolchain's worker, and the reference's.
    assert [pid for pid in first if Path("/proc", pid).exists()] == []


TYPED = """
import onnx, opmatrix

fixed = opmatrix.fix(onnx.ModelProto(), toolchains=["acme"], split=True)
reveal_type(fixed.changes[0].rewrite)
reveal_type(opmatrix.check("m.onnx").results[0].status)
opmatrix.reduce(3)
"""


@pytest.mark.slow
def test_a_users_script_sees_the_types():
    command = [sys.executable, "-m", "mypy", "--strict", "-c", TYPED]
    first, second, wrong, _ = subprocess.run(
        command, capture_output=True, text=True
    ).stdout.splitlines()
    assert first.endswith('str"')
    assert second.endswith('.Status"')
    assert 'Argument 1 to "reduce" has incompatible type "int"' in wrong
