"""Nodes of constants or of shapes, which an importer works out itself."""

import numpy as np
from onnx import TensorProto

from opmatrix import Graph, Value, family


@family()
def constant_as_output(g: Graph) -> list[Value]:
    """An output that folds to a constant, beside one that doesn't."""
    return [g.Relu(g.input(1, 4, 6, 5)), g.Neg(g.weight(4, 4, 1, 1))]


@family()
def max_of_two_constants(g: Graph) -> Value:
    """A Max of constants of different shapes, which an importer works out itself."""
    return g.Add(g.input(1, 4, 5, 1), g.Max(g.const([[[[-0.25]]]]), g.weight(1, 4, 5, 1)))


@family()
def choice_by_constant(g: Graph) -> Value:
    """A Where that a constant mask of one value turns into a constant."""
    return g.Sigmoid(g.Where(g.const([False], "bool"), g.input(1), g.const([-0.9])))


@family(then=["Sqrt", "Neg"])
def arithmetic_on_a_shape(g: Graph, then: str) -> Value:
    """Sizes that are used as numbers, as attention divides by the root of its width."""
    x = g.input(1, 12, 9)
    sizes = g.Shape(x)
    if then == "Neg":
        return g.Mul(x, g.Cast(g.Gather(g.Neg(sizes), -1), to=TensorProto.FLOAT))
    return g.Div(x, g.Sqrt(g.Cast(g.Gather(sizes, -1), to=TensorProto.FLOAT)))


@family(opset=[14])
def pads_as_torch_works_them_out(g: Graph) -> Value:
    """PyTorch's export of `pad`, which fills up, reverses and transposes its list of widths."""
    widths = g.const([1, 2, 0, 1])
    missing = g.Sub(g.const([8]), g.Gather(g.Shape(widths), [0], axis=0))
    zeros = g.ConstantOfShape(missing, value=np.zeros(1, np.int64))
    pairs = g.Slice(g.Reshape(g.Concat(widths, zeros, axis=0), [-1, 2]), [-1], [-9], [0], [-1])
    return g.Pad(g.input(1, 3, 5, 4), g.Reshape(g.Transpose(pairs, perm=[1, 0]), [-1]))
