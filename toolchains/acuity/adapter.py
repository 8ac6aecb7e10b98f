"""Reads Acuity's errors, those of the SDK's programs, and the SDK's estimate of the cycles."""

import re

import onnx

from opmatrix import Observation, Reading

_UNSUPPORTED = re.compile(
    r"(not?|n't) ?(\w+ )?support|unsupport|only support|not implement|(can ?not|couldn't) handle"
    r"|must be lower",
    re.IGNORECASE,
)
_NO_RULE = re.compile(r"Not match (?:tensor|node) (\S+?)(?::out\d+)? *$", re.MULTILINE)
# Of Acuity, the SDK's libraries and the runtime, and of gcc on the program that Acuity wrote.
_ERROR = re.compile(
    r"^E (?:[\d:]{8} |\[[^\]]*\] ?)?(.+)|: error: (.+)|^W [\d:]{8} (Can NOT .+)", re.MULTILINE
)
_NOISE = re.compile(r" at 0x\w+|\{\{function_node .*?\}\}")
_ABORT = re.compile(r"ASSERT in .*|Assertion [`'].*' failed|what\(\): +.*")


def read(seen: Observation, model: onnx.ModelProto) -> Reading:
    if seen.ending == "signal":
        return Reading(abort_cause=next(iter(_ABORT.findall(seen.log[-20000:])), ""))
    if seen.ending == "finished":
        cycles = sum(map(int, re.findall(r"^CycleCount: (\d+)$", seen.log, re.MULTILINE)))
        return Reading(estimates={"cycles": cycles} if cycles else {})
    if unmatched := _NO_RULE.search(seen.log):
        return Reading(refusal=f"Not match tensor{_maker(unmatched[1], model)}", unsupported=True)
    logged = next(("".join(each) for each in _ERROR.findall(seen.log)), "")
    function = seen.raised_in.rpartition(".")[2]
    raised = f"{seen.exception}: {seen.message} (in {function})" if seen.exception else ""
    said = " ".join(_NOISE.sub("", logged or raised).split())[:300]
    return Reading(refusal=said, unsupported=bool(_UNSUPPORTED.search(said)))


def _maker(tensor: str, model: onnx.ModelProto) -> str:
    """Acuity changes the signs in a name."""

    def letters(name: str) -> str:
        return re.sub(r"[^a-zA-Z0-9]", "", name)

    makers = (n for n in model.graph.node if letters(tensor) in map(letters, n.output))
    return next((f": it has no rule for this {node.op_type}" for node in makers), "")
