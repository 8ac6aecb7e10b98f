"""Comparison, references and signatures."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.engine.judge.signatures import crash_trace, general_form, native_frames, signature
from opmatrix.executors.runtime import ReferenceFailure, Runtime
from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.observation import CpuNode, Limits, Reading
from support import judging

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("actual", "expected", "precision", "kind"),
    [
        ([100.0, 1.9], [100.0, 0.0], "fp16", None),
        ([100.0, 2.1], [100.0, 0.0], "fp16", "values"),
        ([100.0, 1.9], [100.0, 0.0], "fp32", "values"),
        ([NAN, INF, 1.0], [NAN, INF, 1.0], "fp32", None),
        ([NAN, -INF, 1.0], [NAN, INF, 1.0], "fp32", "values"),
        ([NAN, INF, 2.0], [NAN, INF, 1.0], "fp32", "values"),
        ([NAN, 1.0], [1.0, 1.0], "int8", "values"),
        ([0.5], [0.0], "int8", "values"),
        ([1000001], [1000000], "int8", "values"),
        ([[1.0]], [1.0], "fp32", "shape"),
        ([1], [1.0], "fp32", "type"),
        ([], [], "fp32", None),
    ],
)
def test_comparison(actual, expected, precision, kind):
    wrong = judging.plainly([np.array(actual)], [np.array(expected)], precision).worst
    assert (wrong and wrong.difference) == kind


def verdict_on(runtime, sample, output, precision="fp32", reading=None):
    return judging.verdict_on(runtime, sample, [output], precision, reading)


def unary(operator, values, **attributes):
    g = Graph(13)
    return finish(g, getattr(g, operator)(g.input(values=values), **attributes))


def test_agreeing_with_the_second_reference_alone_is_disputed():
    class Quarrel:
        def run(self, name, sample):
            return (np.float32([1 if name == "onnxruntime" else 2]),)

    statuses = [verdict_on(Quarrel(), unary("Abs", [1]), np.float32([n])).status for n in (1, 2, 3)]
    assert statuses == ["pass", "disputed", "mismatch"]


def test_with_no_reference_a_pass_is_only_compiled(runtime):
    sample = unary("Abs", [1])
    model = onnx.load_from_string(sample.model)
    model.graph.node[0].domain = "vendor"
    model.opset_import.add(domain="vendor", version=1)
    custom = type(sample)(model.SerializeToString(), sample.inputs)
    verdict = verdict_on(runtime, custom, np.float32([7]))
    assert (verdict.status, verdict.depth) == ("pass", "compiled")
    assert "no reference" in verdict.message


def test_random_values_are_not_judged_but_their_shape_is(runtime):
    sample = unary("RandomUniformLike", [1, 2])
    assert verdict_on(runtime, sample, np.float32([9, 9])).depth == "compiled"
    assert verdict_on(runtime, sample, np.float32([9])).status == "mismatch"


def test_an_input_that_fp16_rounds_over_a_step_is_no_fault(runtime):
    sample = unary("Floor", [0.99999, 0.5])
    assert verdict_on(runtime, sample, np.float32([1, 0]), "fp16").status == "pass"
    assert verdict_on(runtime, sample, np.float32([1, 0]), "fp32").status == "mismatch"
    assert verdict_on(runtime, sample, np.float32([1, 1]), "fp16").status == "mismatch"


def test_wrong_numbers_outrank_a_fallback(runtime):
    reading = Reading(cpu_nodes=(CpuNode("mine", "Abs"),))
    for value, status in ((1, "fallback"), (5, "mismatch")):
        verdict = verdict_on(runtime, unary("Abs", [1]), np.float32([value]), reading=reading)
        assert (verdict.status, verdict.cpu_nodes) == (status, ("mine",))


def test_the_reference_comes_back_after_it_is_killed(runtime):
    runtime.start().kill()
    assert runtime.run("onnxruntime", unary("Abs", [-2]))[0] == 2


def test_the_reference_is_held_to_the_memory_limit():
    g = Graph(13)
    huge = finish(g, g.ReduceSum(g.Exp(g.Expand(g.input(1, 1), [1 << 14, 1 << 14]))))
    runtime = Runtime(Limits(60, 300 << 20))
    with pytest.raises(ReferenceFailure, match="--memory"):
        runtime.run("onnxruntime", huge)
    runtime.close()


def test_a_signature_names_the_fault_and_not_the_model():
    def sign(node, tensor, shape, path):
        message = f"input of '{node}' ({tensor}_rs#1) has shape {shape}: int64 fails, see {path}"
        return general_form(message, [node, tensor, "input"])

    one = sign("/block.1/conv;a b", "x", "[1, 3, 224, 224]", "/home/ann/env/ops.py")
    assert one == sign("input", "feature_17", "[8, -1]", "/opt/toolchain/lib/ops.py")
    assert one == "input of '_' (_) has shape [N]: int64 fails, see PATH"


def test_frames_are_the_toolchains_alone():
    lines = [
        "/usr/lib/x86_64-linux-gnu/libffi.so.8(+0x6f7a)[0x7f01]",
        "/lib/x86_64-linux-gnu/libc.so.6(abort+0xd3)[0x7f02]",
        "/home/ann/env/libvendor.so(+0x5816ab)[0x7f03]",
        "[0x7f04]",
        "/env/libvendor.so(build+0x1c)[0x7f05]",
        "/usr/bin/python3.11(_PyEval_EvalFrameDefault+0x2a1)[0x7f06]",
    ]
    frames = native_frames(lines)
    assert frames == ("libvendor.so+0x5816ab", "libvendor.so(build)+0x1c")
    assert crash_trace(frames, "free(): invalid next size (fast)\n", None) == "damaged heap"


@given(st.text(), st.lists(st.text(max_size=5), max_size=4))
def test_any_message_gives_a_signature_that_a_baseline_can_hold(message, names):
    signed = signature("error", "load", general_form(message, names))
    assert signed.isprintable()
    assert "#" not in signed
    assert len(signed) <= 150
