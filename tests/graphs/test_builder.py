import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.reading.nodes import attributes, type_of
from opmatrix.records.errors import BadInput


def model_of(graph, outputs):
    return onnx.load_from_string(finish(graph, outputs).model)


def constants(model):
    return [numpy_helper.to_array(tensor) for tensor in model.graph.initializer]


def test_the_model_computes_what_was_written():
    g = Graph(13)
    sample = finish(g, g["Relu"](g.Sub(1, g.input(values=[[0.25, 3]]))))
    (y,) = ReferenceEvaluator(sample.model).run(None, sample.inputs)
    assert y.tolist() == [[0.75, 0]]


@pytest.mark.parametrize(("opset", "as_input"), [(11, False), (13, True)])
def test_a_keyword_is_an_attribute_or_an_input_by_opset(opset, as_input):
    g = Graph(opset)
    y = g.Squeeze(g.input(1, 3), axes=[0])
    (node,) = model_of(g, y).graph.node
    assert y.shape == (3,)
    assert len(node.input) == 1 + as_input
    assert attributes(node) == ({} if as_input else {"axes": [0]})


def test_an_input_left_out_keeps_its_place_unless_it_is_last():
    g = Graph(13)
    x = g.input(4)
    upper, lower = model_of(g, [g.Clip(x, max=1), g.Clip(x, 0, None)]).graph.node
    assert [bool(name) for name in upper.input] == [True, False, True]
    assert len(lower.input) == 2


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "uint8"])
def test_a_plain_number_takes_the_type_of_its_partner(dtype):
    g = Graph(14)
    y = g.Add(2, g.input(3, dtype=dtype))
    assert y.dtype == dtype
    assert [each.dtype for each in constants(model_of(g, y))] == [dtype]


def test_a_whole_number_serves_as_a_float_attribute():
    g = Graph(13)
    (node,) = model_of(g, g.LeakyRelu(g.input(3), alpha=2)).graph.node
    assert node.attribute[0].type == onnx.AttributeProto.FLOAT


def test_asking_for_outputs_always_gives_a_tuple():
    g = Graph(13)
    assert [part.shape for part in g.Split(g.input(6), outputs=3)] == [(2,)] * 3
    assert [part.shape for part in g.Split(g.input(6), outputs=1)] == [(6,)]


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 4), (9, 4), (11, 6), (13, 7), (21, 10)])
def test_the_ir_version_is_the_lowest_that_fits(opset, ir_version):
    g = Graph(opset)
    assert model_of(g, g.Add(g.input(2), 1)).ir_version == ir_version


def test_a_shape_computed_in_the_graph_is_known():
    g = Graph(14)
    assert g.Reshape(g.input(6), g.Shape(g.input(2, 3))).shape == (2, 3)


def test_an_operator_defined_as_a_function_feeds_the_next():
    g = Graph(12)
    x = g.input(2, 3)
    assert g.Not(g.GreaterOrEqual(x, 0)).shape == (2, 3)


def test_an_output_that_inference_misses_still_states_its_rank():
    g = Graph(11)
    y = g.Reshape(g.input(6), g.Shape(g.input(2, 3)))
    with pytest.raises(ValueError, match="not known until"):
        _ = y.shape
    assert type_of(model_of(g, y).graph.output[0].type).shape == (None, None)


def test_data_follows_the_seed():
    def build(seed):
        g = Graph(13, seed)
        sample = finish(g, g.Add(g.input(8), g.weight(8)))
        return sample.model, sample.inputs["x0"].tobytes()

    assert build(1) == build(1)
    assert all(a != b for a, b in zip(build(1), build(2), strict=True))


@pytest.mark.parametrize(("dtype", "low"), [("float32", -3), ("int64", -3), ("uint8", 0)])
def test_inputs_fill_their_range(dtype, low):
    g = Graph(13)
    (data,) = finish(g, g.Identity(g.input(999, dtype=dtype, low=-3, high=5))).inputs.values()
    assert data.dtype == dtype
    assert low <= data.min() < low + 0.1
    assert 4.9 < data.max() <= 5


def test_weights_keep_a_wide_layer_near_one():
    g = Graph(13)
    sample = finish(g, g.Gemm(g.input(4, 2000), g.weight(8, 2000), transB=1))
    (y,) = ReferenceEvaluator(sample.model).run(None, sample.inputs)
    assert 0.3 < np.std(y) < 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g: g.Gelu(g.input(3)), "opset 13 has no operator Gelu"),
        (lambda g: g.relu(g.input(3)), "no attribute 'relu'"),
        (lambda g: g.Relu(g.input(3), slope=1), "no attribute or input 'slope'"),
        (lambda g: g.Relu(g.input(3), g.input(3)), "Relu takes at most 1"),
        (lambda g: g.Add(g.input(3), g.input(4)), "Incompatible dimensions"),
        (lambda g: g.Sqrt(g.input(3, dtype="int32")), "unsupported type"),
        (lambda g: g.input((1, 3)), r"whole numbers .* not \(1, 3\)"),
        (lambda g: g.weight(4, -1), "whole numbers .* not 4, -1"),
        (lambda g: g.input(2, values=[1, 2]), "not both"),
        (lambda g: None, "must return a Value"),
        (lambda g: [], "no outputs"),
    ],
)
def test_a_mistake_is_named(build, cause):
    g = Graph(13)
    with pytest.raises(Exception, match=cause):
        finish(g, build(g))


def test_a_huge_input_is_refused_before_it_is_made():
    with pytest.raises(BadInput, match="GiB"):
        Graph(13).input(1, 64, 100_000, 100_000)
