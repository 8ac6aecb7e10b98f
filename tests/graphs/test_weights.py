"""Large weights stay out of the model that is edited, and come back whole."""

import numpy as np
import onnx
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.storage import external, weights
from opmatrix.graphs.storage.files import load_sample, save_model


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(external, "LARGE_MODEL_BYTES", 0)
    g = Graph(13)
    hidden = g.Relu(g.Add(g.MatMul(g.input(1, 128), g.weight(128, 128)), g.weight(128)))
    whole = finish(g, g.MatMul(hidden, g.weight(128, 64)))
    (tmp_path / "m.onnx").write_bytes(whole.model)
    return onnx.load_from_string(whole.model), load_sample(tmp_path / "m.onnx")


def test_the_model_that_comes_back_is_the_users(large, tmp_path):
    original, sample = large
    assert (len(sample.model) < 2000, sample.checker_complaint) == (True, "")
    assert save_model(sample, tmp_path / "copy.onnx") == [tmp_path / "copy.onnx"]
    assert onnx.load(tmp_path / "copy.onnx") == original


def test_weights_past_protobufs_limit_get_a_file_of_their_own(large, tmp_path, monkeypatch):
    original, sample = large
    monkeypatch.setattr(weights, "MAX_GRAPH_BYTES", 0)
    assert len(save_model(sample, tmp_path / "copy.onnx")) == 2
    stored = (model.graph.initializer for model in (original, onnx.load(tmp_path / "copy.onnx")))
    for own, copy in zip(*stored, strict=True):
        np.testing.assert_array_equal(*map(onnx.numpy_helper.to_array, (own, copy)))


def test_a_cut_ships_only_its_own_weights(large, runtime):
    cutter = Cutter(large[1], lambda sample: runtime.run("onnxruntime", sample))
    relu, last = cutter.cut([2]), cutter.cut([3])
    assert not weights.checker_complaint(last)
    sizes = [weights.as_files(each, "m")["m"].size for each in (relu, last)]
    assert (sizes[0] < 500, 0 < sizes[1] - 128 * 64 * 4 < 500) == (True, True)
