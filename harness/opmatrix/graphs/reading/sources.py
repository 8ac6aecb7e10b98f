"""From a compiler's name for a layer back to the user's node."""

from collections.abc import Callable

import onnx


def node_finder(model: onnx.ModelProto) -> Callable[[str], onnx.NodeProto | None]:
    """Compilers name a layer after a node or a tensor, and add suffixes. So the function that this
    returns takes the longest start of a name that the model knows. A tensor stands for the node
    that writes it, or else for the first that reads it."""
    nodes = list(enumerate(model.graph.node))
    owners = {name: node for _, node in reversed(nodes) for name in node.input}
    owners |= {name: node for _, node in nodes for name in node.output}
    owners |= {node.name or f"{node.op_type}_{index}": node for index, node in nodes}

    def find(name: str) -> onnx.NodeProto | None:
        ends = (end for end in range(len(name), 0, -1) if not name[end : end + 1].isalnum())
        return next((owners[name[:end]] for end in ends if name[:end] in owners), None)

    return find
