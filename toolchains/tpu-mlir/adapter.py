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
_NOT_SIMPLIFIED = "onnxsim opt failed"
_NEWEST_IR_VERSION = 9


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    last_program = seen.log.rpartition("[Running]: ")[2]
    if seen.ending == "signal" or seen.ending == "exited":
        cause = _abort_cause(last_program)
        is_refusal = bool(_UNSUPPORTED.search(cause))
        return Reading(abort_cause=_with_way_out(cause, seen, model), unsupported=is_refusal)
    if seen.ending != "finished":
        said = ""
        if seen.ending == "refused":
            said = next(iter(_ERROR.findall(last_program)), "") or _abort_cause(last_program)
        elif seen.ending == "raised":
            said = f"{seen.exception}: {' '.join(seen.message.split())[:300]} (in {seen.raised_in})"
        is_refusal = bool(_UNSUPPORTED.search(said))
        return Reading(refusal=said and _with_way_out(said, seen, model), unsupported=is_refusal)
    find_node, placed = node_finder(model), []
    for operator, name in seen.notes.get("on_cpu", ()):
        if operator != "quant":
            node = find_node(name)
            placed.append(CpuNode(node_label(node) if node else name, operator))
    estimates = {"cycles": seen.notes.get("cycles"), "memory_bytes": seen.notes.get("memory")}
    kernel_bytes = seen.notes.get("kernel_bytes")
    return Reading(
        cpu_nodes=tuple(placed),
        estimates={name: value for name, value in estimates.items() if value},
        details={"runtime_bytes": kernel_bytes} if kernel_bytes else {},
    )


def _with_way_out(cause: str, seen: Observation, model: onnx.ModelProto) -> str:
    """Its pinned onnx can't read a newer IR version, so it goes on with the model unsimplified."""
    needed = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    if not (needed <= _NEWEST_IR_VERSION < model.ir_version and _NOT_SIMPLIFIED in seen.log):
        return cause
    last_words = cause or seen.log.strip().rpartition("\n")[2]
    return (
        f"{last_words[:160]}; it could not simplify a model of IR version {model.ir_version}: "
        f"save it with ir_version = {_NEWEST_IR_VERSION}, or run `opmatrix fix`"
    )


def _abort_cause(log: str) -> str:
    found = next(filter(None, (pattern.search(log[-20000:]) for pattern in _ABORTS)), None)
    if not found:
        return ""
    return found["why"].strip()[:200] + f" (in {found['file']})" * bool(found["file"])


def on_cpu(log: str, operators: "list[str]") -> "set[str]":
    """For a bundle's script. On a cv18xx, `quant` only converts an input or an output."""
    listed = re.findall(r"\['(\w+)', ", log.partition("on_cpu:\n")[2].partition("\n")[0])
    return set(listed) - {"quant"}
