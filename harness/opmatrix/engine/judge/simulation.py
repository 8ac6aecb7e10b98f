"""A verdict predicted from `limits.toml`, where the real toolchain can't run."""

from dataclasses import replace

import onnx

from opmatrix.catalog.toolchains.rules import Hit
from opmatrix.engine.judge.expectations import Expectations
from opmatrix.engine.judge.signatures import signature
from opmatrix.engine.judge.verdict import Verdict, fallback
from opmatrix.graphs.reading.nodes import node_label, opset_of
from opmatrix.records.observation import CpuNode
from opmatrix.records.result import Status
from opmatrix.records.words import first_few

_SHOWN_NODES = 5


def predict(
    hits: list[Hit], model: onnx.ModelProto, highest_opset: int | None, expectations: Expectations
) -> tuple[Verdict, dict[str, object]]:
    """The verdict and its details."""
    certain = [hit for hit in hits if hit.certain]
    refusals = [hit for hit in certain if hit.rule.status != "fallback"]
    remarks = []
    if highest_opset and (opset_of(model) or 0) > highest_opset:
        remarks.append(f"this version declares opsets only up to {highest_opset}")
    if unsure := _labels([hit for hit in hits if not hit.certain]):
        nodes = first_few(unsure, _SHOWN_NODES)
        remarks.append(f"not checked, as a shape or an attribute is unknown: {nodes}")

    deciding = refusals or certain
    if not deciding:
        if failure := expectations.failure:
            return Verdict(Status.UNAVAILABLE, f"the simulator can't run this model: {failure}"), {}
        verdict = Verdict(Status.PASS, "no known limit is hit")
    else:
        rule = deciding[0].rule
        if refusals:
            named = signature(rule.status, rule.stage, "simulated", rule.name)
            verdict = Verdict(Status(rule.status), stage=rule.stage, signature=named)
        else:
            verdict = fallback(
                [
                    CpuNode(node_label(h.node), h.node.op_type, reason=h.rule.message)
                    for h in certain
                ]
            )
        reasons = [
            first_few(_labels([hit for hit in deciding if hit.rule is each]), _SHOWN_NODES)
            + f": {each.message}"
            for each in dict.fromkeys(hit.rule for hit in deciding)
        ]
        verdict = replace(verdict, message="; ".join(reasons))
    details: dict[str, object] = {
        "nodes": _labels(deciding),
        "sources": list(dict.fromkeys(hit.rule.source for hit in deciding)),
    }
    message = f"simulated: {'; '.join([verdict.message, *remarks])}"
    return replace(verdict, message=message), details if deciding else {}


def _labels(hits: list[Hit]) -> list[str]:
    return list(dict.fromkeys(node_label(hit.node) for hit in hits))
