"""Networks with faults of the `patterns` fake planted in them."""

from pathlib import Path

import numpy as np
import onnx

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.inputs.seeded import random_tensor
from opmatrix.graphs.reading.nodes import fed_inputs, type_of
from opmatrix.records.case import Case, Sample

FAKE = Path(__file__).parents[1] / "fakes" / "patterns"
CRASH = ("Sin", "Cos")
BLOCK = 10


def network(nodes, planted=None):
    """Residual blocks of ten nodes with two branches, and harmless lone Sin and Cos among them.

    `planted` maps a node's position to the chain of operators to put right after it.
    """
    g, planted, made = Graph(13), planted or {}, iter(range(nodes))

    def step(value):
        for operator in planted.get(next(made), ()):
            value = getattr(g, operator)(value)
        return value

    x = g.input(1, 4, 8, 8)
    for _ in range(nodes // BLOCK):
        trunk = step(g.Relu(step(g.Conv(x, g.weight(4, 4, 3, 3), g.weight(4), pads=[1] * 4))))
        left = step(g.Neg(step(g.Sin(trunk))))
        right = step(g.Cos(step(g.Conv(trunk, g.weight(4, 4, 1, 1)))))
        joined = step(g.Conv(step(g.Concat(left, right, axis=1)), g.weight(4, 8, 1, 1)))
        x = step(g.Tanh(step(g.Add(joined, x))))
    return finish(g, x)


def parsed(text, opset=13):
    """A sample from a graph in ONNX's text form, which can say what the builder won't."""
    imports = f'"" : {opset}' + ', "acme" : 1' * ("acme." in text)
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]>\n{text}")
    rng, inputs = np.random.default_rng(0), {}
    for value in fed_inputs(model.graph):
        known = type_of(value.type)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(known.element)
        inputs[value.name] = random_tensor(rng, known.shape, dtype, 0.5, 2)
    return Sample(model.SerializeToString(), inputs)


def open_fake(**options):
    return Evaluator(
        Options(toolchains=("patterns@2",), toolchain_dirs=(str(FAKE),), no_cache=True, **options)
    )


def case_of(sample):
    return Case.of("model", sample)


def graph_of(sample):
    return onnx.load_model_from_string(sample.model).graph


def operators_of(sample):
    return [node.op_type for node in graph_of(sample).node]


class Recorder:
    """An evaluator that keeps every sample that it is given, and its result. To save time it
    only notes a wish for a new worker."""

    def __init__(self, evaluator):
        self._evaluator, self.tried = evaluator, []

    def __getattr__(self, name):
        return getattr(self._evaluator, name)

    def evaluate(self, cell, fresh=False):
        result = self._evaluator.evaluate(cell)
        self.tried.append((cell.case.load(), result, fresh))
        return result
