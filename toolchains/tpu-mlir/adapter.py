"""Reads TPU-MLIR's errors and failed assertions, its operators on the CPU, and its estimates."""

import re

import onnx

from opmatrix import CpuNode, Observation, Reading, node_finder, node_label

_UNSUPPORTED = re.compile(
    "unsupport|not? support|only support|not implement|unimplemented|to be impl|cannot handle"
    "|does not test the case|attribute '\\w+' failed to satisfy",
    re.IGNORECASE,
)
_ABORTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"(?P<why>.*)\nUNREACHABLE executed at \S*?(?P<file>\w+\.\w+):\d+",
        r"(?P<file>\w+\.\w+):\d+: .*Assertion [`\"](?P<why>.*)['\"] failed",
        r"^ASSERT executed at \S*?(?P<file>\w+\.\w+):\d+!?\n(?P<why>.*)",
        r"ASSERT.*?(?P<file>\w+\.(?:c|cpp|h))\b[:\s\d]*(?P<why>.*)",
        r"^LLVM ERROR: (?P<why>.*)(?P<file>)",
        r"what\(\): +(?P<why>.*)(?P<file>)",
    )
]
_ERROR = re.compile(r"error: (.+)")


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    last_program = seen.log.rpartition("[Running]: ")[2]
    if seen.ending == "signal" or seen.ending == "exited":
        cause = _abort_cause(last_program)
        return Reading(abort_cause=cause, unsupported=bool(_UNSUPPORTED.search(cause)))
    if seen.ending != "finished":
        said = ""
        if seen.ending == "refused":
            said = next(iter(_ERROR.findall(last_program)), "") or _abort_cause(last_program)
        elif seen.ending == "raised":
            said = f"{seen.exception}: {' '.join(seen.message.split())[:300]} (in {seen.raised_in})"
        return Reading(refusal=said, unsupported=bool(_UNSUPPORTED.search(said)))
    find_node, placed = node_finder(model), []
    for operator, name in seen.notes.get("on_cpu", ()):
        if operator != "quant":
            node = find_node(name)
            placed.append(CpuNode(node_label(node) if node else name, operator))
    estimates = {"cycles": seen.notes.get("cycles"), "memory_bytes": seen.notes.get("memory")}
    return Reading(cpu_nodes=tuple(placed), estimates={k: v for k, v in estimates.items() if v})


def _abort_cause(log: str) -> str:
    found = next(filter(None, (pattern.search(log[-20000:]) for pattern in _ABORTS)), None)
    if not found:
        return ""
    return found["why"].strip()[:200] + f" (in {found['file']})" * bool(found["file"])


def on_cpu(log: str, operators: "list[str]") -> "set[str]":
    """For a bundle's script. On a cv18xx, `quant` only converts an input or an output."""
    listed = re.findall(r"\['(\w+)', ", log.partition("on_cpu:\n")[2].partition("\n")[0])
    return set(listed) - {"quant"}
