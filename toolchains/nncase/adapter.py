"""Reads nncase's .NET exceptions, and tells which of the user's nodes stayed on the CPU."""

import math
import re
from collections import Counter

import onnx

from opmatrix import CpuNode, Observation, Reading, node_label

_EXCEPTION = re.compile(r"(?:Unhandled exception\.|--->) (?:\w+\.)*(\w*Exception): (.*)")
_OWN_FRAME = re.compile(r"^\s+at Nncase\.(?:[\w`]+\.)*?([\w`]+\.+[\w<>|]+)[(\[]", re.MULTILINE)
_ASSERTION = re.compile(r"Assertion Failed|Stack overflow|Assertion [`'].*' failed|what\(\): +.*")
_UNSUPPORTED = re.compile(
    r"NotSupported|NotImplemented|not (yet )?support|unsupport|only support", re.I
)
# These only relabel data or hand it on.
_NO_WORK = ("Reshape", "GetItem", "Squeeze", "Unsqueeze", "Flatten", "RangeOfMarker", "Tuple")
# nncase's operators, where ONNX calls them otherwise by more than a prefix.
_IN_ONNX = {
    "Broadcast": ("Expand",),
    "Conv2D": ("Conv",),
    "Conv2DTranspose": ("ConvTranspose",),
    "Clamp": ("Clip",),
    "MatMul": ("MatMul", "Gemm"),
    "ReduceArgArgMax": ("ArgMax",),
    "ReduceArgArgMin": ("ArgMin",),
    "ReduceWindow2DMax": ("MaxPool", "GlobalMaxPool"),
    "ReduceWindow2DMean": ("AveragePool", "GlobalAveragePool"),
    "ResizeImage": ("Resize",),
    "Transpose": ("Transpose", "DepthToSpace", "SpaceToDepth"),
    "LayerNorm": ("LayerNormalization",),
}


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    if seen.ending == "signal":
        cause = _abort_cause(seen.log)
        return Reading(abort_cause=cause, unsupported=bool(_UNSUPPORTED.search(cause)))
    if seen.ending == "raised":
        return Reading(unsupported=bool(_UNSUPPORTED.search(seen.message)))
    calls = [
        (each, result) for each, result in seen.notes.get("on_cpu", ()) if each not in _NO_WORK
    ]
    return Reading(cpu_nodes=tuple(_placed(calls, model)) if calls else ())


def _abort_cause(log: str) -> str:
    """The innermost exception, and the compiler's method that raised it."""
    start = max(log.rfind("Unhandled exception."), log.rfind("Process terminated."), 0)
    trace = log[start:].partition("--- End of")[0]
    said = [f"{kind}: {message.strip()[:200]}" for kind, message in _EXCEPTION.findall(trace)]
    if not (said := said or _ASSERTION.findall(trace)):
        return ""
    frame = _OWN_FRAME.search(trace)
    return said[-1] + (f" (in {frame[1]})" if frame else "")


def _placed(calls: list[tuple[str, str]], model: onnx.ModelProto) -> list[CpuNode]:
    """nncase's graph has no names. A call is put down to the user's nodes of its operator and size
    only if none of them can be on the KPU; otherwise it goes by nncase's own words."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:]  # It may hold open sizes from before the inputs were fixed.
    graph = onnx.shape_inference.infer_shapes(bare, data_prop=True).graph
    sizes = {
        value.name: math.prod(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        for value in (*graph.value_info, *graph.output)
    }
    counts = Counter((operator, _size(result)) for operator, result in calls)
    results = {(operator, _size(result)): result for operator, result in calls}
    placed = []
    for (operator, size), count in counts.items():
        plain = operator.removeprefix("Logical").replace("Lower", "Less").replace("Than", "")
        kind = [node for node in graph.node if node.op_type in _IN_ONNX.get(operator, (plain,))]
        alike = [node for node in kind if sizes.get(node.output[0]) == size]
        if len(kind) == 1 == sum(each == operator for each, _ in calls):
            alike = kind
        if alike and len(alike) <= count:
            placed += [CpuNode(node_label(node), operator) for node in alike]
        else:
            result = results[operator, size]
            placed += [CpuNode(f"{operator} {n + 1} of {result}", operator) for n in range(count)]
    return placed


def _size(result: str) -> int:
    """Of a type such as `f32[1,8]`, or of the first in a tuple."""
    return math.prod(map(int, re.findall(r"\d+", result.partition("[")[2].partition("]")[0])))


def on_cpu(log: str, operators: "list[str]") -> "set[str]":
    """For a bundle's script."""
    listed = re.findall(r"\['(\w+)', ", log.partition("on_cpu:\n")[2].partition("\n")[0])
    return set(listed) - set(_NO_WORK)
