"""The outputs that chance decides, of which no particular values can be demanded."""

from collections.abc import Iterable, Mapping

import onnx

from opmatrix.graphs.reading.nodes import all_nodes, small_constants
from opmatrix.graphs.reading.wiring import reads
from opmatrix.records.case import Array

_RANDOM = ("Random", "Bernoulli", "Multinomial")


def random_outputs(model: onnx.ModelProto, inputs: Mapping[str, Array]) -> dict[str, str]:
    """By output name, the random operator that reaches it, also from a subgraph or a function."""
    functions = {(each.domain, each.name): each for each in model.functions}

    def trains(dropout: onnx.NodeProto) -> bool:
        stored = small_constants(model.graph).get(dropout.input[2])
        flag = onnx.numpy_helper.to_array(stored) if stored else inputs.get(dropout.input[2])
        return flag is None or bool(flag.any())

    def random_in(nodes: Iterable[onnx.NodeProto], called: frozenset[object]) -> str:
        for node in all_nodes(nodes):
            drops = node.op_type == "Dropout" and any(node.input[2:]) and trains(node)
            if drops or node.op_type.startswith(_RANDOM):
                return str(node.op_type)
            key = node.domain, node.op_type
            is_call = key in functions and key not in called
            if is_call and (inner := random_in(functions[key].node, called | {key})):
                return inner
        return ""

    if not random_in(model.graph.node, frozenset()):
        return {}
    reached: dict[str, str] = {}
    for node in model.graph.node:
        upstream = (reached[name] for name in reads(node) if name in reached)
        if operator := random_in([node], frozenset()) or next(upstream, ""):
            reached |= dict.fromkeys(node.output, operator)
    return {
        value.name: reached[value.name] for value in model.graph.output if value.name in reached
    }
