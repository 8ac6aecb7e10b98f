import json

import numpy as np
import onnx
import pytest

from opmatrix.graphs.storage.files import save_sample
from support.patterns import CRASH, FAKE, network

PATTERNS = ("--toolchain-dir", str(FAKE), "-t")


@pytest.fixture(autouse=True)
def model(tmp_path):
    save_sample(network(10, {3: CRASH}), tmp_path / "m.onnx")


def test_of_several_versions_it_takes_the_newest_with_the_fault(opmatrix, tmp_path):
    done = opmatrix(
        "reduce",
        "m.onnx",
        *PATTERNS,
        "patterns@2",
        "-t",
        "patterns@3",
        "-o",
        "out/s.onnx",
        "--json",
    )
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["nodes"]) == (0, {"before": 12, "after": 2})
    assert [(each["version"], each["status"]) for each in answer["results"]] == [("2", "crash")]
    assert "taking patterns-2-chip-fp32" in done.stderr
    [fed] = onnx.load(tmp_path / "out/s.onnx").graph.input
    assert list(np.load(tmp_path / "out/s.npz")) == [fed.name]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["patterns@3", "-o", "s.onnx"], 1, "doesn't fail"),
        (["patterns@0", "--no-simulate", "-o", "s.onnx"], 3, "Nothing was written"),
        (["patterns@2", "-o", "link.onnx"], 2, "would overwrite m.onnx"),
    ],
)
def test_what_it_refuses_changes_no_file(opmatrix, tmp_path, flags, status, words):
    def files():
        return {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()}

    (tmp_path / "link.onnx").hardlink_to(tmp_path / "m.onnx")
    before = files()
    done = opmatrix("reduce", "m.onnx", *PATTERNS, *flags)
    assert (done.returncode, files()) == (status, before)
    assert words in done.stderr
