from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.graphs.editing import intermediates
from opmatrix.graphs.editing.cut import Cutter
from support.patterns import graph_of, network, parsed

NETWORK = network(40)


def run(sample):
    session = onnxruntime.InferenceSession(sample.model)
    return tuple(session.run(None, dict(sample.inputs)))


def outputs(sample):
    return dict(zip((value.name for value in graph_of(sample).output), run(sample), strict=True))


@pytest.fixture(scope="module")
def truth():
    model = onnx.load_model_from_string(NETWORK.model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=n.output[0]) for n in model.graph.node)
    return outputs(replace(NETWORK, model=model.SerializeToString()))


@settings(max_examples=25)
@given(st.lists(st.sets(st.integers(0, 39), min_size=1), min_size=1, max_size=3))
def test_any_part_is_valid_and_computes_what_it_does_in_the_whole(truth, parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intermediates, "BATCH_BYTES", 6000)
        cutter = Cutter(NETWORK, run)
        for part in map(cutter.cut, parts):
            onnx.checker.check_model(part.model, full_check=True)
            for name, value in outputs(part).items():
                np.testing.assert_allclose(value, truth[name], atol=1e-5)


def test_a_walk_along_a_model_too_large_for_one_batch_runs_no_node_twice(monkeypatch):
    monkeypatch.setattr(intermediates, "BATCH_BYTES", 40_000)
    ran = []

    def noting(sample):
        ran.append([node.name for node in graph_of(sample).node])
        return run(sample)

    cutter = Cutter(network(200), noting)
    for index in range(200):
        cutter.cut([index])
    names = [name for batch in ran for name in batch]
    assert len(ran) > 4
    assert len(names) == len(set(names))


def test_an_old_model_lists_a_new_constant_as_an_input_too():
    sample = parsed("g (float[2] x) => (float[2] y) { s = Shape(x) y = Reshape(x, s) }", 8)
    model = onnx.load_model_from_string(sample.model)
    model.ir_version = 3
    part = Cutter(replace(sample, model=model.SerializeToString()), run).cut([1])
    onnx.checker.check_model(part.model, full_check=True)
    assert list(part.inputs) == ["x"]
