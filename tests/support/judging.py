"""Asks the judge about outputs that a test has made."""

from types import SimpleNamespace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.outputs import compare
from opmatrix.engine.judge.several import Inputs, judge_inputs
from opmatrix.engine.judge.verdict import Subject, judge
from opmatrix.engine.references import References
from opmatrix.graphs.reading.nodes import type_of
from opmatrix.graphs.reading.origins import Origins
from opmatrix.graphs.reading.wiring import Wiring
from opmatrix.records.observation import Limits, Observation, Reading


def verdict_on(runtime, sample, outputs, precision="fp32", reading=None, tolerances=None):
    seen = Observation(ending="finished", stage="run", depth="executed", outputs=tuple(outputs))
    criteria = Criteria(precision, tolerances or {})
    references = References(runtime, sample)
    return judge(seen, reading or Reading(), Subject(), references, criteria, Limits(60, 1 << 30))


def verdict_on_all(runtime, sample, change, precision="int8"):
    """`change` makes the toolchain's outputs from the number of a set and the right ones."""
    references = References(runtime, sample)

    def load(number):
        expectations = references.of_set(number)
        outputs = change(number, *(each.copy() for each in expectations.outputs))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return Observation(ending="finished", depth="executed", outputs=outputs), expectations

    def of_one(seen, expectations, criteria):
        return judge(seen, Reading(), Subject(), expectations, criteria, Limits(60, 1 << 30))

    inputs = Inputs(sample.given_sets.names, load, of_one)
    return judge_inputs(inputs, Criteria(precision, sample.tolerances), references.task)


def saved_model(folder, text, metadata=None, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def saved_sets(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for number, array in enumerate(arrays):
        np.save(folder / f"{number:03}.npy", np.float32(array))
    return folder


def plainly(actual, expected, precision):
    """By the plain limit alone, on each output as a whole."""
    expectations = SimpleNamespace(
        output_names=list(map(str, range(len(expected)))),
        outputs=tuple(expected),
        undecided={},
        sizes_over_inputs=None,
        yardsticks=[],
        input_magnitude=0,
        is_users_data=False,
        origins=[Origins(np.array(0), saturating=np.array(True))] * len(expected),
        is_residue=lambda index: False,
        rounded_runs=lambda number_format, on_judged_inputs=False: iter([]),
    )
    return compare(actual, expectations, Criteria(precision))


def halved(array):
    return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array


def in_fp16(model):
    """The model with each constant and each result rounded to fp16."""
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = model.graph
    for tensor in graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(halved(numpy_helper.to_array(tensor)), tensor.name))
    typed = (*graph.value_info, *graph.output)
    floats = {value.name for value in typed if type_of(value.type).element == TensorProto.FLOAT}
    # Arithmetic on shapes is folded by any compiler, and stays exact.
    floats -= {name for index in Wiring(graph).static for name in graph.node[index].output}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in floats:
                node.output[index] = f"{name}/32"
                down = helper.make_node(
                    "Cast", [f"{name}/32"], [f"{name}/16"], to=TensorProto.FLOAT16
                )
                nodes += [down, helper.make_node("Cast", down.output, [name], to=TensorProto.FLOAT)]
    rounded = helper.make_graph(nodes, "fp16", graph.input, graph.output, graph.initializer)
    return helper.make_model(rounded, opset_imports=model.opset_import, ir_version=model.ir_version)
