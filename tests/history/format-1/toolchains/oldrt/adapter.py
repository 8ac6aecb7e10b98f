"""Tells ONNX Runtime's missing kernels from its other errors."""

import re

import onnx

from opmatrix import Observation, Reading

_PREAMBLE = re.compile(
    r"^\[ONNXRuntimeError\] : \d+ : |Load model from \S+ failed:|Exception during initialization: "
    r"|Non-zero status code returned while running "
)
# A source file and a whole C++ signature stand before the cause.
_SOURCE_PLACE = re.compile(r"\S*?/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with [^]]*\])? ")
_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|unsupported|not supported|only support|not a registered function",
    re.IGNORECASE,
)


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    if seen.ending != "raised":
        return Reading()
    refusal = _SOURCE_PLACE.sub("", _PREAMBLE.sub("", " ".join(seen.message.split())))
    return Reading(refusal=refusal, unsupported=bool(_UNSUPPORTED.search(refusal)))
