from opmatrix import CpuNode, Reading, node_label


def read(seen, model):
    details = {"seconds": seen.notes.get("seconds", 0)}
    if seen.ending in ("refused", "raised"):
        unsupported = "not supported" in seen.message
        return Reading(refusal=seen.message, unsupported=unsupported, details=details)
    on_cpu = [node for node in model.graph.node if node.op_type in ("Erf", "Atan")]
    placed = tuple(CpuNode(node_label(node), node.op_type) for node in on_cpu)
    return Reading(cpu_nodes=placed if seen.ending == "finished" else (), details=details)


def rules(seen):
    return seen.notes.get("operators", ())
