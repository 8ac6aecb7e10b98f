"""Tries the judge from both sides: on correct runs in fp16 and int8, and on planted faults.

The correct runs share no code with the judge's own model of rounding: fp16 is a cast after every
node, and int8 is onnxruntime's static quantiser. Run it from a checkout; it downloads the zoo.
"""

import argparse
import logging
import random
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization, set_default_logger_severity

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from opmatrix.catalog.cases.finding import find_cases
from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.limits import PLAIN_LIMIT
from opmatrix.engine.judge.outputs import compare
from opmatrix.engine.references import References
from opmatrix.executors.guest.job import calibration_samples
from opmatrix.executors.runtime import ReferenceFailure, Runtime
from opmatrix.graphs.reading.nodes import opset_of, small_constants
from opmatrix.graphs.storage.files import load_sample
from opmatrix.graphs.storage.weights import inline_weights
from opmatrix.records.observation import Limits
from support import zoo
from support.judging import in_fp16

# So small that the plain limit on the whole output would miss half of it.
SMALL_CHANNEL = {"fp16": 1 / 100, "int8": 1 / 16}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, sample):
        self.samples = iter(calibration_samples(dict(sample.inputs)))

    def get_next(self):
        return next(self.samples, None)


def in_int8(model, sample):
    with tempfile.TemporaryDirectory() as folder:
        source, quantized = Path(folder, "source.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        by_channel = opset_of(model) >= 13
        quantization.quantize_static(source, quantized, Samples(sample), per_channel=by_channel)
        return onnx.load(quantized)


def run_in(runtime, precision, sample):
    """None where the tools can't make or run the model in that precision."""
    model = onnx.load_from_string(sample.model)
    try:
        model = in_fp16(model) if precision == "fp16" else in_int8(model, sample)
        return runtime.run("onnxruntime", replace(sample, model=model.SerializeToString()))
    except Exception:
        return None


def channel_axis(array):
    return next((axis for axis in range(1, array.ndim) if array.shape[axis] > 1), None)


def swap_channels(array):
    if (axis := channel_axis(array)) is None:
        return array
    return array.take([1, 0, *range(2, array.shape[axis])], axis)


def shift_one_pixel(array):
    return np.roll(array, 1, -1) if array.ndim else array


def zero_border(array):
    if array.ndim < 3 or min(array.shape[-2:]) < 3:
        return array
    inner = np.zeros_like(array)
    inner[..., 1:-1, 1:-1] = array[..., 1:-1, 1:-1]
    return inner


def without_bias(sample):
    """The sample less its last layer's bias, or None if it has none."""
    model = onnx.load_from_string(sample.model)
    constants = small_constants(model.graph)
    positions = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "Add": 1}
    positions |= dict.fromkeys(["BatchNormalization", "LayerNormalization"], 2)
    for node in reversed(model.graph.node):
        for name in node.input[positions.get(node.op_type, 99) :][:1]:
            if (bias := constants.get(name)) and bias.data_type == TensorProto.FLOAT:
                bias.CopyFrom(numpy_helper.from_array(0 * numpy_helper.to_array(bias), bias.name))
                return replace(sample, model=model.SerializeToString())
    return None


def with_small_channel(sample, output, share):
    """The sample with the first channel of its first output scaled down, and where that is."""
    if output.dtype != np.float32 or (axis := channel_axis(output)) is None:
        return None, None
    factors = np.ones([size if each == axis else 1 for each, size in enumerate(output.shape)], "f")
    factors.flat[0] = share
    model = onnx.load_from_string(sample.model)
    model.ir_version = max(model.ir_version, 4)
    model.graph.initializer.append(numpy_helper.from_array(factors, "factors"))
    model.graph.node.append(helper.make_node("Mul", [model.graph.output[0].name, "factors"], ["s"]))
    model.graph.output[0].name = "s"
    return replace(sample, model=model.SerializeToString()), factors < 1


def is_past_limit(wrong, right, precision):
    """Whether the fault, with no rounding at all, is more than the plain limit lets any run be."""
    if right.dtype.kind != "f":
        return bool((wrong != right).any())
    finite = np.isfinite(wrong) & np.isfinite(right)
    off = np.abs(wrong[finite] - right[finite]).max(initial=0)
    return off > PLAIN_LIMIT[precision] * np.abs(right[finite]).max(initial=0)


def cause_of(outputs, references, precision):
    wrong = compare(outputs, references, Criteria(precision)).worst
    return wrong.cause if wrong else "pass"


def planted(runtime, references, precision, outputs):
    """Each fault that changes anything: its name, whether it is past the limit, and the verdict."""
    sample, exact = references.sample, references.outputs
    for fault in (swap_channels, shift_one_pixel, zero_border):
        if not np.array_equal(fault(exact[0]), exact[0], equal_nan=True):
            verdict = cause_of([fault(outputs[0]), *outputs[1:]], references, precision)
            yield fault.__name__, is_past_limit(fault(exact[0]), exact[0], precision), verdict
    if (unbiased := without_bias(sample)) and (wrong := run_in(runtime, precision, unbiased)):
        pairs = list(zip(runtime.run("onnxruntime", unbiased), exact, strict=True))
        if not all(np.array_equal(*pair) for pair in pairs):
            is_past = any(is_past_limit(*pair, precision) for pair in pairs)
            yield "drop_bias", is_past, cause_of(wrong, references, precision)
    scaled, small = with_small_channel(sample, exact[0], SMALL_CHANNEL[precision])
    if scaled and (right := run_in(runtime, precision, scaled)) and (exact[0] * small).any():
        wrong = [np.where(small, right[0] / 2, right[0]), *right[1:]]
        yield "halve_small_channel", True, cause_of(wrong, References(runtime, scaled), precision)


def subjects(args):
    for name in args.models:
        sample = load_sample(zoo.model(name), inputs=zoo.inputs_file(name))
        yield name, inline_weights(sample, 1 << 30)  # The tools here need them in the model.
    cases = find_cases(suite="nightly")
    for case in random.Random(args.seed).sample(cases, args.cases):
        yield case.name, case.load()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", nargs="*", default=zoo.NAMES)
    args = parser.parse_args()
    logging.disable(logging.ERROR)
    set_default_logger_severity(3)
    runtime = Runtime(Limits(600, 16 << 30))
    correct, faults = Counter(), Counter()
    for name, sample in subjects(args):
        references = References(runtime, sample)
        for precision in ("fp16", "int8"):
            outputs = None if references.undecided else run_in(runtime, precision, sample)
            verdict = cause_of(outputs, references, precision) if outputs else "not made"
            correct[precision, verdict] += 1
            if verdict != "pass":
                print(f"{name}, {precision}: {verdict}", file=sys.stderr)
                continue  # A fault planted in it would be caught for the wrong reason.
            try:
                for fault, is_past, verdict in planted(runtime, references, precision, outputs):
                    faults[precision, fault, is_past, verdict != "pass"] += 1
                    if is_past and verdict != "toolchain":
                        print(f"{name}, {precision}, {fault}: {verdict}", file=sys.stderr)
            except ReferenceFailure as failure:
                print(f"{name}, {precision}: {failure}", file=sys.stderr)
    runtime.close()

    for (precision, verdict), count in sorted(correct.items()):
        print(f"correct runs in {precision}, {verdict}: {count}")
    for is_past, words in ((True, "past the plain limit"), (False, "within the plain limit")):
        rows = {key[:2] for key in faults if key[2] == is_past}
        for row in sorted(rows):
            caught, missed = faults[*row, is_past, True], faults[*row, is_past, False]
            print(f"{words}, {', '.join(row)}: caught {caught} of {caught + missed}")
        totals = [sum(faults[*row, is_past, each] for row in rows) for each in (True, False)]
        print(f"{words}, in all: caught {totals[0]} of {sum(totals)}")


if __name__ == "__main__":
    main()
