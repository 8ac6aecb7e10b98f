"""What a converted model's own outputs, from the CPU, mean for the vendor's verdict."""

from dataclasses import replace

from opmatrix.engine.judge.verdict import Verdict
from opmatrix.records.result import Status


def is_converters_fault(converted: Verdict) -> bool:
    return converted.status is Status.MISMATCH and converted.cause != "precision"


def beside_converted(vendors: Verdict, converted: Verdict) -> Verdict:
    """For a converted model that is right, or that loses only what its precision must."""
    is_lost = converted.status is Status.MISMATCH
    ran = any(output.compared for output in vendors.outputs)
    if is_lost and vendors.depth and (not ran or vendors.difference == "values"):
        if vendors.cause == "precision":
            return vendors
        return replace(
            converted,
            message=f"already in the converted model, on the CPU: {converted.message}",
            depth=vendors.depth,
            cpu_nodes=vendors.cpu_nodes,
            cpu_operators=vendors.cpu_operators,
            cpu_reasons=vendors.cpu_reasons,
        )
    if vendors.status is Status.PASS and not ran and converted.error is not None:
        remark = f"the converted model is right on the CPU, with an error of {converted.error:.2g}"
        return replace(vendors, message="; ".join(filter(None, [vendors.message, remark])))
    return vendors
