"""The shared steps of an edit, and the parsed model that no edit may touch."""

import subprocess
import sys
from dataclasses import replace

import onnx.parser
import pytest

from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.steps import drop_unused, editable_copy
from opmatrix.records import case
from opmatrix.records.case import Sample

MODEL = """<ir_version: 8, opset_import: ["" : 13]>
g (float[2] x, float[2] spare, bool flag) => (float[1] y)
<float[2] w = {1, 2}, float[1] inner = {3}> {
    scaled = Mul(spare, w)
    dead = Neg(scaled)
    left, right = Split(x)
    y = If(flag) <
        then_branch = a () => (float[1] sum) { sum = Add(left, inner) },
        else_branch = b () => (float[1] same) { same = Identity(left) }
    >
}"""


@pytest.fixture
def sample():
    return Sample(onnx.parser.parse_model(MODEL).SerializeToString(), {})


@pytest.mark.parametrize(
    ("kept", "inputs"), [((), ["x", "flag"]), (["spare"], ["x", "spare", "flag"])]
)
def test_what_only_an_unused_tensor_needed_goes_with_it(sample, kept, inputs):
    graph = editable_copy(sample).graph
    drop_unused(graph, ["dead", "right", "inner", "y"], kept)
    assert [node.op_type for node in graph.node] == ["Split", "If"]
    assert [tensor.name for tensor in graph.initializer] == ["inner"]
    assert [value.name for value in graph.input] == inputs


def test_samples_of_one_model_share_a_parse_that_edits_leave_alone(sample):
    twins = editable_copy(sample.proto)
    for node in twins.graph.node:
        node.name = "twin"
    assert sample.proto.SerializeToString() == sample.model
    sample = replace(sample, model=twins.SerializeToString())
    assert sample.proto is replace(sample, inputs={}).proto
    assert Cutter(sample, lambda _: None).model.graph.node[1].name == "twin__1"
    assert (sample.proto, sample.output_names) == (twins, ("y",))


def test_a_large_model_does_not_stay_parsed(sample, monkeypatch):
    monkeypatch.setattr(case, "_LARGEST_CACHED_MODEL", len(sample.model) - 1)
    assert sample.proto is not sample.proto


@pytest.mark.parametrize(
    ("module", "spared"),
    [
        ("records.case", "onnx"),
        ("graphs.editing.unjoin", "onnx_ir"),
        ("graphs.editing.cut", "onnx_ir"),
    ],
)
def test_slow_imports_wait_until_they_are_needed(module, spared):
    code = f"import sys, opmatrix.{module}; assert {spared!r} not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
