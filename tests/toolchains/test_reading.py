"""What the adapters make of the real toolchains' words, and whom they blame."""

import ctypes.util
from functools import cache

import pytest

from opmatrix.catalog.cases.finding import find_cases
from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.judge.signatures import crash_trace
from opmatrix.records.case import Cell


@cache
def suite(name):
    return {case.name: case for case in find_cases(suite=name)}


def named(name):
    return suite("onnx-node" if name.startswith("test_") else "nightly")[name]


def evaluating(choice):
    with Evaluator(Options(toolchains=(choice,), no_cache=True)) as evaluator:
        (column,) = evaluator.columns()
        yield lambda name: evaluator.evaluate(Cell(named(name), column))


@pytest.fixture(scope="module")
def rknn():
    yield from evaluating("rknn@2.5.0")


@pytest.fixture(scope="module")
def rtx():
    yield from evaluating("tensorrt-rtx@1.7.1.116")


@pytest.fixture(scope="module")
def tvm():
    yield from evaluating("tvm@0.27.0.post1")


def test_rknn_is_fed_the_float32_that_it_made_of_float64(rknn):
    result = rknn("binary_type.op_Add.dtype_float64.opset14")
    assert (result.status, result.depth) == ("pass", "emulated")


def test_a_kernel_missing_from_our_onnxruntime_is_not_rknns_fault(rknn):
    result = rknn("binary_type.op_Add.dtype_int8.opset14")
    assert result.status == "unavailable"
    assert "Add(14) in onnxruntime" in result.message


def test_numpys_not_supported_is_no_refusal_but_rknns_own_is(rknn):
    assert rknn("squeeze_excite.hw7.channels16.gate_HardSigmoid.opset13").status == "error"
    assert rknn("data_dependent_shape.op_Unique.opset13").status == "unsupported"


def test_a_bare_exception_says_where_rknn_raised_it(rknn):
    padded = rknn("conv_transpose_auto_pad.mode_SAME_UPPER.kernel3.opset13")
    assert padded.message == "IndexError: list index out of range (in correct_ops)"
    scalar = rknn("activation_shape.op_Relu.shape_empty.opset13")
    assert (scalar.status, scalar.stage) == ("error", "run")
    assert scalar.message.startswith("it builds, but the host simulator can't be fed a scalar")


def test_rknns_message_gets_to_the_point_of_its_onnxruntime(rknn):
    assert rknn("split.parts4.axis1.opset18").message.startswith("onnxruntime: Cannot split")


def test_a_wild_read_has_one_signature_wherever_in_its_loop_it_strikes():
    first, neighbour, elsewhere = (
        crash_trace([f"lib.so+{offset}", "lib.so+0x36d76c"], "", None)
        for offset in ("0x19cefc1", "0x19cefb2", "0x19cf1c1")
    )
    assert first == neighbour != elsewhere


def test_tvms_message_holds_none_of_the_models_ir(tvm):
    assert tvm("power.exponent2.dtype_int64.opset12").message.endswith(
        "R.power uses datatype T.float32 on the LHS, and datatype T.int64 on the RHS. "
        "(converting Pow)"
    )


def test_tvm_losing_an_input_is_an_error_though_it_says_unsupported(tvm):
    assert tvm("upsample.scale2.opset10").status == "error"
    assert tvm("determinant.side2.opset13").status == "unsupported"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("determinant.side2.opset13", "UNSUPPORTED_NODE: In function checkDet"),
        (
            "lp_pool.p3.opset11",
            "UNSUPPORTED_NODE: In function checkLpPool: "
            "Only L1 and L2 normalization are supported.",
        ),
        (
            "conv_rank.op_ConvTranspose.dims3.stride2.dilation2.group2.opset13",
            "Myelin (MyelinCheckException: Strided & Dilated Deconv are currently not supported)",
        ),
        (
            "softmax_size.shape7.opset13",
            "API Usage Error (Softmax_0: at least 2 dimensions are required for input.)",
        ),
    ],
)
def test_rtx_refuses_in_few_words(rtx, name, message):
    result = rtx(name)
    assert (result.status, result.message) == ("unsupported", message)


def test_rtx_tripping_over_its_own_reshape_is_an_error(rtx):
    assert rtx("matmul.left6.right2x6x5.constant_right.opset13").status == "error"


@pytest.mark.parametrize(
    "name", ["roi_align.samples0.opset10", "non_max_suppression.centred0.opset11"]
)
def test_only_a_missing_gpu_makes_rtx_unavailable(rtx, name):
    assert (rtx(name).status == "unavailable") == (not ctypes.util.find_library("cuda"))


def test_an_older_rtx_that_asks_for_the_missing_gpu_is_not_at_fault(evaluator_for):
    evaluator = evaluator_for(toolchains=("tensorrt-rtx@1.4",), no_cache=True)
    cell = Cell(named("cast.source_float32.to_int8.opset13"), *evaluator.columns())
    is_unavailable = evaluator.evaluate(cell).status == "unavailable"
    assert is_unavailable == (not ctypes.util.find_library("cuda"))


def test_rtx_is_told_the_values_of_an_input_that_is_a_shape(rtx):
    assert rtx("test_constantofshape_float_ones").status == "pass"


def test_a_node_with_no_name_goes_by_ours_and_stays_out_of_the_signature(rtx):
    result = rtx("test_add_uint8")
    assert result.message.startswith("API Usage Error (Add:sum: ElementWiseOperation")
    assert result.signature.startswith("unsupported:load:API Usage Error (Add:_: Element")


def test_rknns_garbled_name_is_dropped(rknn):
    assert rknn("test_scan9_sum").signature.endswith("attribute kind: N")


def test_an_operator_that_onnxruntime_lacks_is_unsupported(evaluator_for):
    evaluator = evaluator_for(toolchains=("onnxruntime@1.32.0",), no_cache=True)
    result = evaluator.evaluate(Cell(named("test_adam"), *evaluator.columns()))
    assert result.status == "unsupported"
    assert "model.onnx" not in result.message


def test_a_transpose_that_rknn_adds_is_not_put_down_to_the_users_node(rknn):
    result = rknn("reduce_opset.op_ReduceMean.opset17")
    assert result.cpu_nodes == ("Transpose added at ReduceMean_0",)
    assert "ReduceMean_0" in result.cpu_places


def test_real_torch_is_installed_when_rknn_calls_it(evaluator_for):
    evaluator = evaluator_for(toolchains=("rknn@2.3.0",), no_cache=True)
    result = evaluator.evaluate(Cell(named("einsum.form_implicit.opset13"), *evaluator.columns()))
    assert (result.status.is_verdict, result.extra) == (True, "torch"), result.message
