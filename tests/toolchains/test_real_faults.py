"""Faults that the real toolchains are known to have, each seen by calling them directly too."""

import re

import numpy as np
import onnx
import pytest

from opmatrix.catalog.cases.finding import find_families
from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.case import Case, Cell, Sample

FAMILIES = find_families()


def case(name, opset=13, **params):
    return FAMILIES[name].case({**params, "opset": opset})


def built(build, opset=13):
    g = Graph(opset)
    return Case.of("built", finish(g, build(g)))


@pytest.fixture
def on(evaluator_for):
    def on(choice, **options):
        evaluator = evaluator_for(toolchains=(choice,), no_cache=True, **options)
        (column,) = evaluator.columns()
        return lambda case, **how: evaluator.evaluate(Cell(case, column), **how)

    return on


def test_rknn_fails_in_four_ways(on):
    old = on("rknn@2.2.0")
    raised = old(case("conv_relu", opset=21))
    assert (raised.status, raised.stage) == ("unsupported", "load")
    assert raised.message == "ValueError: Unsupport onnx opset 21, need <= 19!"
    logged = old(case("conv_dilation", dilation=40))
    assert (logged.status, logged.stage) == ("error", "compile")
    assert "only logged" in logged.message
    crashed = old(case("landmark", opset=11))
    assert (crashed.status, crashed.signal, crashed.compiler_pass) == ("crash", "SIGSEGV", "OpEmit")


def test_a_fallback_that_rknn_logs_as_an_error_is_a_fallback(evaluator_for):
    long = built(lambda g: g.InstanceNormalization(g.input(1, 2, 32770), [1.0, 1.0], [0.0, 0.0]))
    evaluator = evaluator_for(no_cache=True)
    evidence = evaluator.examine(Cell(long, evaluator.column("rknn", "2.5.0", "rk3588", "fp16")))
    assert re.search("^E RKNN: .*fallback to cpu", evidence.observation.log, re.MULTILINE)
    assert evidence.result.status == "fallback"


def test_rknn_means_to_refuse_a_model_that_ignores_its_input(on):
    idle = built(lambda g: g.Neg(g.Where(g.const(True, "bool"), g.weight(1, 2, 3, 2), g.input(2))))
    refused = on("rknn@2.5.0")(idle)
    assert (refused.status, "are constants" in refused.message) == ("unsupported", True)


def test_rknn_refusing_by_its_return_value(evaluator_for):
    evaluator = evaluator_for(no_cache=True)
    column = evaluator.column("rknn", "2.3.2", "rv1103", "fp16")  # The chip is int8 only.
    evidence = evaluator.examine(Cell(case("conv_relu"), column))
    assert evidence.observation.message == "build returned -1"
    assert evidence.result.status in ("error", "unsupported")
    assert evidence.result.message != evidence.observation.message


def test_crashes_keep_their_own_signatures(on):
    old = on("rknn@2.2.0")
    crashes = [
        case("resize_double", mode="cubic"),
        case("recurrent_bias", op="GRU", bias=False),
        case("max_of_two", shape=(1, 1), opset=11),
    ]
    signatures = [old(each).signature for each in crashes]
    assert len(set(signatures)) == 3
    assert all("librknnc.so+0x" in signature for signature in signatures)
    assert [old(each, fresh=each is crashes[0]).signature for each in crashes] == signatures
    assert old(case("landmark", opset=11)).signature == signatures[2]


@pytest.mark.parametrize(("name", "label"), [("/head/Max;1 a:b", "/head/Max;1 a:b"), ("", "Max:")])
def test_a_fallback_names_the_users_node(on, name, label):
    sample = case("max_of_two", shape=(1, 1), opset=11).load()
    model = onnx.load_from_string(sample.model)
    model.graph.node[0].name = name
    result = on("rknn@2.3.2")(Case.of("mine", Sample(model.SerializeToString(), sample.inputs)))
    assert (result.status, result.depth) == ("fallback", "emulated")
    assert result.cpu_nodes == (name or label + model.graph.node[0].output[0],)


def test_rknn_quantizes_with_seeded_calibration(on):
    quantized = on("rknn@latest", targets=("rv1106",))
    first, second = (quantized(case("conv_relu")) for _ in range(2))
    assert (first.status, first.precision) == ("pass", "int8")
    assert 1e-3 < first.error == second.error


def test_tvm(on):
    old = on("tvm@0.25")
    assert old(built(lambda g: g.Celu(g.input(4)))).status == "unsupported"
    indices = old(built(lambda g: g.TopK(g.input(6), [2], outputs=2)))
    assert indices.signature == "mismatch:compare:type"
    assert old(case("conv_relu")).depth == "executed"
    assert on("tvm@latest", targets=("mali",))(case("conv_stride2", hw=300)).depth == "compiled"


def test_declared_shapes_are_compared_with_no_gpu(on):
    pool = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    result = on("tensorrt-rtx@latest")(built(lambda g: g.MaxPool(g.input(1, 1, 5, 5), **pool), 22))
    assert (result.signature, result.depth) == ("mismatch:compare:shape", "compiled")


@pytest.mark.parametrize("version", ["1.4.0.76", "1.5.0.114", "1.6.1.120", "1.7.1.116"])
def test_the_window_rule_holds_on_both_sides(on, version):
    def pool(operator, *window):
        return built(lambda g: g[operator](g.input(1, 1, *window), kernel_shape=window))

    real, simulated = (on(f"tensorrt-rtx@{version}", executor=e) for e in ("local", "simulated"))
    for operator in ("AveragePool", "MaxPool"):
        for window, status in (((271, 369), "pass"), ((250, 400), "unsupported")):
            model = pool(operator, *window)
            assert (real(model).status, simulated(model).status) == (status, status)


@pytest.mark.parametrize(
    ("choice", "family", "taken", "refused", "status"),
    [
        ("rknn@1.x", "global_avg_pool", {"hw": 128}, {"hw": 129}, "unsupported"),
        ("tvm@nnvm", "conv_stride2", {"hw": 224}, {"hw": 300}, "error"),
    ],
)
def test_versions_that_cannot_be_installed_are_simulated(
    on, choice, family, taken, refused, status
):
    good, bad = (on(choice)(case(family, **params)) for params in (taken, refused))
    assert (good.status, bad.status) == ("pass", status)
    assert {good.executor, bad.executor} == {"simulated"}
    assert bad.message.startswith("simulated: ")
    assert on(choice, no_simulate=True)(case(family, **taken)).status == "unavailable"


def parsed(text, *names):
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["": 13]> g {text}')
    rng = np.random.default_rng(0)
    inputs = {name: rng.uniform(-1, 1, (1, 4, 6, 6)).astype("f4") for name in names}
    return Case.of("parsed", Sample(model.SerializeToString(), inputs))


MEASURED = "s = Shape(u)  r = Reshape(x, s)  y = Tanh(r)"


@pytest.mark.parametrize(
    ("body", "names", "precision"),
    [
        ("y = Sigmoid(x)", "ux", "fp16"),
        ("y = Sigmoid(x)", "ux", "int8"),
        (MEASURED, "ux", "fp16"),
    ],
)
def test_rknn_is_fed_by_name_when_it_drops_an_input(on, body, names, precision):
    tensor = "float[1, 4, 6, 6]"
    inputs = ", ".join(f"{tensor} {name}" for name in names)
    model = parsed(f"({inputs}) => ({tensor} y) {{ {body} }}", *names)
    result = on("rknn@2.3.2", precisions=(precision,))(model)
    assert result.status == "pass", result.message


def test_rknn_cannot_calibrate_with_an_input_of_which_only_the_shape_is_read(on):
    """A direct call fails with a data set of one column or of two. The error must be its own."""
    tensor = "float[1, 4, 6, 6]"
    model = parsed(f"({tensor} x, {tensor} u) => ({tensor} y) {{ {MEASURED} }}", *"xu")
    result = on("rknn@2.3.2", precisions=("int8",))(model)
    assert (result.status, result.message.startswith("KeyError: 'u'")) == ("error", True)


def test_the_outputs_that_rknn_drops_are_named(on):
    tensor = "float[1, 4, 6, 6]"
    model = parsed(
        f"""({tensor} x) => (int64[4] size, {tensor} y, {tensor} copy, {tensor} z) {{
        size = Shape(x)  y = Relu(x)  copy = Identity(y)  z = Tanh(x) }}""",
        "x",
    )
    result = on("rknn@2.5.0")(model)
    assert (result.status, result.difference) == ("mismatch", "count")
    assert [each.name for each in result.outputs if each.difference] == ["size", "y"]
    assert [each.name for each in result.outputs if each.compared] == ["copy", "z"]
