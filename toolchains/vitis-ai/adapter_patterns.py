"""Joins a spelled-out hard-sigmoid or hard-swish, so that it is rebuilt in the quantizer's form.

Node by node, its constants would become BatchNormalizations, and the quantizer would not know it.
"""

import math

import onnx
from onnx import helper, numpy_helper


def with_hard_activations(model: onnx.ModelProto) -> onnx.ModelProto:
    """The last node of each takes the place of all. The others stay, with nothing to read them."""
    graph = _Producers(model.graph)
    joined = onnx.ModelProto()
    joined.CopyFrom(model)
    for node in joined.graph.node:
        if whole := graph.sixth_of(node):
            if x := graph.shifted_relu6_of(whole):
                node.CopyFrom(
                    helper.make_node("HardSigmoid", [x], node.output, node.name, alpha=1 / 6)
                )
            elif x := graph.gated_by_relu6(whole):
                node.CopyFrom(helper.make_node("HardSwish", [x], node.output, node.name))
    return joined


class _Producers:
    """Each method gives the name of the tensor that a pattern starts from, or else ""."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = {node.output[0]: node for node in graph.node if node.output}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for name, node in self._nodes.items():
            if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
                constants[name] = node.attribute[0].t
        self._numbers = {
            name: float(numpy_helper.to_array(tensor).item())
            for name, tensor in constants.items()
            if math.prod(tensor.dims) == 1 and tensor.data_type == onnx.TensorProto.FLOAT
        }

    def sixth_of(self, node: onnx.NodeProto) -> str:
        if node.op_type == "Div" and self._is(node.input[-1], 6):
            return node.input[0]
        return self._beside(node, "Mul", 1 / 6)

    def shifted_relu6_of(self, name: str) -> str:
        clip = self._nodes.get(name, onnx.NodeProto())
        bounds = [self._numbers.get(each) for each in clip.input[1:]]
        bounds = bounds or [*sorted(attribute.f for attribute in clip.attribute)]
        if clip.op_type != "Clip" or bounds != [0, 6]:
            return ""
        return self._beside(self._nodes.get(clip.input[0], onnx.NodeProto()), "Add", 3)

    def gated_by_relu6(self, name: str) -> str:
        product = self._nodes.get(name, onnx.NodeProto())
        pairs = zip(product.input, product.input[::-1], strict=True)
        found = (x for x, gate in pairs if self.shifted_relu6_of(gate) == x)
        return next(found, "") if product.op_type == "Mul" else ""

    def _beside(self, node: onnx.NodeProto, operator: str, number: float) -> str:
        pairs = zip(node.input, node.input[::-1], strict=True)
        found = (x for x, other in pairs if self._is(other, number))
        return next(found, "") if node.op_type == operator else ""

    def _is(self, name: str, number: float) -> bool:
        return math.isclose(self._numbers.get(name, math.nan), number, rel_tol=1e-4)
