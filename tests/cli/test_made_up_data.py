"""Made-up inputs stay marked as made up, and nothing that may be shipped is calibrated on them."""

import json
import zipfile

import numpy as np
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import load_sample, save_model, save_sample
from support.fixing import large_pool, on

IN_INT8 = ("-t", "rknn@2.3.2", "--precision", "int8")


def joined():
    g = Graph(13)
    x = g.Conv(g.input(1, 4, 8, 8), g.weight(4, 4, 1, 1))
    return finish(g, g.Concat(g.Mul(g.Sigmoid(x), 320), g.Sigmoid(g.Neg(x)), axis=1))


@pytest.mark.parametrize(
    "words", [("fix", "--split", "-o", "out/fixed.onnx"), ("check", "--artifacts", "out")]
)
def test_no_int8_build_is_written_without_data(opmatrix, tmp_path, words):
    save_model(joined(), tmp_path / "m.onnx")
    done = opmatrix(words[0], "m.onnx", *IN_INT8, *words[1:])
    assert (done.returncode, "--calibration" in done.stderr) == (2, True), done.stdout
    assert not (tmp_path / "out").exists()


def test_the_inputs_that_fix_made_up_are_not_given_to_check(opmatrix, tmp_path):
    g = Graph(13)
    save_model(finish(g, large_pool(g)), tmp_path / "m.onnx")
    assert opmatrix("fix", "m.onnx", *on(1), "-o", "fixed.onnx").returncode == 0
    (result,) = json.loads(
        opmatrix("check", "fixed.onnx", *IN_INT8, "--no-locate", "--json").stdout
    )["results"]
    assert (result["inputs"], result["calibration"]) == ("generated", "generated")


def test_the_mark_goes_with_a_copy_and_not_with_a_change(tmp_path):
    save_sample(joined(), model := tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    marked = (tmp_path / "m.npz").rename(tmp_path / "data/a.npz")
    sample = load_sample(model, calibration=tmp_path / "data")
    assert (sample.inputs_from, sample.calibration) == ("generated", None)

    np.savez(own := tmp_path / "own.npz", x0=np.ones((1, 4, 8, 8), "f4"))
    with zipfile.ZipFile(own, "a") as edited, zipfile.ZipFile(marked) as original:
        edited.comment = original.comment
    sample = load_sample(model, inputs=marked, calibration=own)
    assert (sample.inputs_from, len(sample.calibration)) == ("generated", 1)
    assert load_sample(model, inputs=own).inputs_from == "given"
