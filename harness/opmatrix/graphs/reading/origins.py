"""Which values of an output were computed together, and which were only joined at the end.

A Concat of boxes and scores may be transposed, reshaped or gathered before it is an output. So the
tail of the model is run once more with a label in place of each value.
"""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from opmatrix.graphs.editing.intermediates import Runner
from opmatrix.graphs.editing.steps import allow_initializers_alone, editable_copy
from opmatrix.graphs.reading.nodes import (
    STANDARD_DOMAINS,
    all_nodes,
    attributes,
    fed_inputs,
    small_constants,
)
from opmatrix.records.case import Array, Sample
from opmatrix.records.magnitudes import magnitude, size_classes

_MOVING = {"DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Reshape"}
_MOVING |= {"Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
_KEEPING_SIZE = {"Abs", "Cast", "Clip", "Dropout", "Identity", "LeakyRelu", "Neg", "Relu"}
# Their results are tiny for ordinary inputs, and chips compute them to an absolute error only.
_SATURATING = {"Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LogSoftmax", "Mish"}
_SATURATING |= {"Sigmoid", "Softmax", "Softplus", "Swish", "Tanh"}
_SCORING = {"HardSigmoid", "Sigmoid", "Softmax"}
_PASSING_ON = _MOVING | _KEEPING_SIZE | {"AveragePool", "Div", "MaxPool", "Mul", "Pow", "Resize"}
_PASSING_ON |= {"ReduceMax", "ReduceMean", "Sqrt"}
# The least change of an input can move a result of these by a whole step.
_JUMPING = {"ArgMax", "ArgMin", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Hardmax"}
_JUMPING |= {"Less", "LessOrEqual", "Mod", "NonMaxSuppression", "NonZero", "Round", "Shrink"}
_JUMPING |= {"Sign", "ThresholdedRelu", "TopK", "Unique"}
_FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16}
# A label is a source's number, plus a multiple of this for each size of factor that it has met.
_MOST_SOURCES = 4096


@dataclass(frozen=True)
class Origins:
    """Of one output. Each array has the output's shape, or is one value for all of it."""

    labels: Array
    # Where a value near zero is an ordinary result, as is the score of an absent class.
    saturating: Array
    # Whether it comes after a choice or a step, which a near tie may tip.
    jumps: bool = False


def trace_origins(sample: Sample, model: onnx.ModelProto, run: Runner) -> list[Origins]:
    """For each output. The reference runs only if the model ends in a join."""
    graph = model.graph
    saturated: set[str] = set()
    for node in graph.node:
        inherits = node.op_type in _PASSING_ON and not saturated.isdisjoint(node.input)
        if inherits or node.op_type in _SATURATING:
            saturated.update(node.output)
    tail, jumped = _Tail(model), _after_jumps(model)
    jumps = [value.name in jumped for value in graph.output]
    if tail.joins and (labels := run(replace(sample, model=tail.probe(), expected=None))):
        numbers = [number for name, number in tail.sources.items() if name in saturated]
        saturating = [np.isin(each % _MOST_SOURCES, numbers) for each in labels]
    else:
        labels = (np.array(0),) * len(graph.output)
        saturating = [np.array(value.name in saturated) for value in graph.output]
    return list(map(Origins, labels, saturating, jumps))


def _after_jumps(model: onnx.ModelProto) -> set[str]:
    """Arithmetic on shapes and constants has no near ties."""
    varying, jumped = {value.name for value in fed_inputs(model.graph)}, set[str]()
    functions = {each.name for each in model.functions if any(map(_jumps, each.node))}
    for node in model.graph.node:
        nodes = list(all_nodes([node]))
        reads = {name for each in nodes for name in each.input}
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(reads):
            varying.update(node.output)
            if jumped & reads or any(_jumps(each) or each.op_type in functions for each in nodes):
                jumped.update(node.output)
    return jumped


def _jumps(node: onnx.NodeProto) -> bool:
    match node.op_type:
        case "Cast":
            return attributes(node)["to"] not in _FLOATS
        case "GridSample":
            return attributes(node).get("mode") in ("nearest", b"nearest")
        case "MaxPool":
            return len(node.output) > 1
    return node.op_type in _JUMPING


class _Tail:
    """The nodes before the outputs that only move, join or scale values."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._constants = small_constants(model.graph)
        self._nodes: list[tuple[onnx.NodeProto, list[int]]] = []
        self._wanted = dict.fromkeys(value.name for value in model.graph.output)
        # For each product, a number for each factor, which is equal for factors of like size.
        self._factor_kinds: dict[str, Array] = {}
        self._kinds: dict[tuple[str, float, int], int] = {}
        self.sources: dict[str, int] = {}
        self.joins = False
        for node in reversed(model.graph.node):
            if self._wanted.keys() & set(node.output) and (carried := self._carried(node)):
                self._nodes.insert(0, (node, carried))
                self._wanted |= dict.fromkeys(node.input[position] for position in carried)

    def _carried(self, node: onnx.NodeProto) -> list[int]:
        """The positions of the inputs whose labels the node's outputs get."""
        if node.domain not in STANDARD_DOMAINS:
            return []
        if node.op_type == "Concat":
            self.joins = True
            return list(range(len(node.input)))
        if node.op_type in ("Mul", "Div"):
            for position in (1, 0)[: 1 + (node.op_type == "Mul")]:
                if (factors := self._constants.get(node.input[position])) is not None:
                    self._note_factors(node, np.abs(numpy_helper.to_array(factors)))
                    return [1 - position]
        return [0] if node.op_type in _MOVING | _KEEPING_SIZE else []

    def _note_factors(self, node: onnx.NodeProto, sizes: Array) -> None:
        """One factor for all values counts too: it tells boxes from scores after two Sigmoids."""
        classes, largest = size_classes(sizes), magnitude(sizes)
        kinds = [
            self._kinds.setdefault((node.op_type, largest, each), len(self._kinds) + 1)
            for each in range(int(classes.max(initial=0)) + 1)
        ]
        self._factor_kinds[node.output[0]] = np.array(kinds)[classes]
        self.joins |= bool(classes.any())

    def probe(self) -> bytes:
        model = editable_copy(self._model)
        allow_initializers_alone(model)
        graph = model.graph
        made = {name for node, _ in self._nodes for name in node.output}
        operators = {name: node.op_type for node in graph.node for name in node.output}
        numbers: dict[str, int] = {}
        for name in (name for name in self._wanted if name not in made):
            # The scores of a detector's levels are one part, though a level may hold no object.
            kind = operators[name] if operators.get(name) in _SCORING else _label(name)
            self.sources[name] = numbers.setdefault(kind, len(numbers) % _MOST_SOURCES)
            number = _add_constant(graph, np.array(self.sources[name]))
            graph.node.append(helper.make_node("Shape", [name], [f"{number}.shape"]))
            graph.node.append(
                helper.make_node("Expand", [number, f"{number}.shape"], [_label(name)])
            )
        for node, carried in self._nodes:
            inputs = [_label(name) if i in carried else name for i, name in enumerate(node.input)]
            outputs = list(map(_label, node.output))
            if (kinds := self._factor_kinds.get(node.output[0])) is not None:
                offsets = _add_constant(graph, kinds * _MOST_SOURCES)
                graph.node.append(helper.make_node("Add", [inputs[carried[0]], offsets], outputs))
            elif node.op_type in _KEEPING_SIZE:
                graph.node.append(helper.make_node("Identity", inputs[:1], outputs[:1]))
            else:
                graph.node.add(
                    op_type=node.op_type, input=inputs, output=outputs, attribute=node.attribute
                )
        labels = [onnx.ValueInfoProto(name=_label(value.name)) for value in graph.output]
        del graph.output[:]
        graph.output.extend(labels)
        return bytes(model.SerializeToString())


def _label(name: str) -> str:
    return f"opmatrix.label.{name}"


def _add_constant(graph: onnx.GraphProto, value: Array) -> str:
    name = f"opmatrix.constant.{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
    return name
