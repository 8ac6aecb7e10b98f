"""Reads where the inspector and the compiler of Vitis AI put each of the user's nodes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from opmatrix import CpuNode, Observation, Reading, Unavailable, node_label

from .adapter_layers import translate

prepare = translate

INSPECTED = re.compile(
    r"^Layer Name: (.*)\nLayer Type: (.*)\nDevice: (.*)\nNotes: ?\n((?s:.*?))^Layer Config:",
    re.MULTILINE,
)
NOTE = re.compile(r"^ +\d+\. (.*)", re.MULTILINE)
# The reason follows a colon, or has a line of its own before.
LEFT_ON_CPU = re.compile(
    r"\[WARNING\] xir::Op\{name = ([^,]+), [^}]*\} has been (?:assigned|allocated) to CPU: (.*)"
)
WILL_BE_LEFT = re.compile(r"\[WARNING\] (.*?name = ([^,]+), .*) So it will be assigned to CPU")
FATAL = re.compile(r"\[UNILOG\]\[FATAL\](.+)")
# The back end's abort, the front end's exception, or the shell's word for a tool that died.
COMPILER_ERROR = re.compile(
    rf"{FATAL.pattern}|^(\w+(?:Error|Exception)\b.*|\[ERROR\].+)"
    r"|((?:Segmentation fault|Bus error|Floating point exception|Illegal instruction).*)",
    re.MULTILINE,
)
# The shell's words for a signal that no program brings on itself.
KILLED_FROM_OUTSIDE = re.compile(
    r"(?:^|: line \d+: +\d+ )(Killed|Terminated|Hangup|(?:CPU time|File size) limit exceeded)\b",
    re.MULTILINE,
)
UNSUPPORTED = re.compile(
    r"unsupported|(?:not|only) support|not been implemented|is an unknown op", re.IGNORECASE
)
# Operators that only carry data to and from the DPU, as every model's do.
PLUMBING = re.compile(r"(?:const|data)(?:-fix)?|fix|fix2float|float2fix|upload|download")
OUR_LAYER = re.compile(r"node(\d+)_\d+")
OUR_HELPER = re.compile(r"layout\d+")


@dataclass(frozen=True)
class Placed:
    """A Keras layer or an xir operator."""

    name: str
    kind: str
    device: str
    notes: list[str]


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    if seen.ending == "refused" and (killed := KILLED_FROM_OUTSIDE.search(seen.log)):
        raise Unavailable(
            f"a tool of the compiler was stopped from outside ({killed[1]}); if the machine ran "
            "out of memory, lower -n"
        )
    placements = {"inspector": list(_inspected(seen)), "compiler": list(_compiled(seen))}
    details: dict[str, Any] = {}
    on_cpu: dict[str, CpuNode] = {}
    for tool, parts in placements.items():
        for part in parts:
            node = _node_of(part.name, model)
            label = part.name if node is None else node_label(node)
            _record(details.setdefault(tool, {}), label, part, model)
            # A Reshape that only our rebuild needs is not the user's to answer for.
            if "CPU" in part.device and not OUR_HELPER.search(part.name):
                on_cpu[label] = CpuNode(
                    label,
                    part.kind if node is None else node.op_type,
                    reason=_in_users_names(" ".join(part.notes), model),
                )
    if "not_inspected" in seen.notes:
        details["not_inspected"] = _in_users_names(seen.notes["not_inspected"], model)
    refusal = _refusal(seen)
    return Reading(
        refusal=_in_users_names(refusal, model),
        unsupported=bool(UNSUPPORTED.search(refusal)),
        cpu_nodes=tuple(on_cpu.values()),
        details=details,
    )


def on_cpu(log: str, operators: "list[str]") -> "set[str]":
    """For a bundle's script, whose log holds the driver's notes."""
    parts = [(name, kind) for name, kind, device, _ in INSPECTED.findall(log) if "CPU" in device]
    parts += re.findall(r"\['([^']*)', '([^']*)', '(?:CPU)?'\]", log)
    found = set()
    for name, kind in parts:
        node = OUR_LAYER.search(name)
        if not (PLUMBING.fullmatch(kind) or OUR_HELPER.search(name)):
            found.add(operators[int(node.group(1))] if node else kind)
    return found


def _inspected(seen: Observation) -> Iterator[Placed]:
    for name, kind, device, notes in INSPECTED.findall(seen.notes.get("inspection", "")):
        if device != "INPUT":
            yield Placed(name, kind, device, NOTE.findall(notes))


def _compiled(seen: Observation) -> Iterator[Placed]:
    """From the xmodel, since an operator can land on the CPU with no warning."""
    reasons = {name: reason for reason, name in WILL_BE_LEFT.findall(seen.log)}
    reasons.update(LEFT_ON_CPU.findall(seen.log))
    for name, kind, device in seen.notes.get("operators", []):
        if device != "USER" and not PLUMBING.fullmatch(kind):
            # What the compiler gave to no device, the DPU does not run.
            yield Placed(name, kind, device or "CPU", [reasons[name]] if name in reasons else [])


def _node_of(name: str, model: onnx.ModelProto) -> onnx.NodeProto | None:
    found = OUR_LAYER.search(name)
    return model.graph.node[int(found[1])] if found else None


def _record(placement: dict[str, Any], label: str, part: Placed, model: onnx.ModelProto) -> None:
    entry = placement.setdefault(label, {"device": "", "as": [], "notes": []})
    devices = {*entry["device"].split("+"), *part.device.split("+")} - {"", "INPUT"}
    entry["device"] = "+".join(sorted(devices, reverse=True))
    entry["as"].append(part.kind)
    entry["notes"] += [_in_users_names(note, model) for note in part.notes]


def _refusal(seen: Observation) -> str:
    found = (COMPILER_ERROR if seen.ending == "refused" else FATAL).search(seen.log)
    refusal = found[found.lastindex or 0] if found else seen.message
    return refusal.strip().partition("\n")[0]


def _in_users_names(text: str, model: onnx.ModelProto) -> str:
    return re.sub(
        rf"\w*?{OUR_LAYER.pattern}\w*",
        lambda layer: node_label(model.graph.node[int(layer[1])]),
        text,
    )
