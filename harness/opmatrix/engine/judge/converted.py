"""What a converted model's own outputs, from the CPU, mean for the vendor's verdict."""

from dataclasses import replace

from msgspec import structs

from opmatrix.engine.judge.verdict import Verdict, join_remarks
from opmatrix.records.outputs import OutputCheck
from opmatrix.records.result import PRECISION_LOSS, Status


def is_converters_fault(converted: Verdict) -> bool:
    return converted.status is Status.MISMATCH and converted.cause != "precision"


def beside_converted(vendors: Verdict, converted: Verdict) -> Verdict:
    """For a converted model that is right, or that loses only what its precision must."""
    lost = {output.name for output in converted.outputs if output.cause == "precision"}
    if any(output.compared or output.difference for output in vendors.outputs):
        return _less_what_was_lost(vendors, lost)
    if converted.cause == "precision" and vendors.depth:
        return replace(
            converted,
            message=f"already in the converted model, on the CPU: {converted.message}",
            depth=vendors.depth,
            cpu_nodes=vendors.cpu_nodes,
            cpu_operators=vendors.cpu_operators,
            cpu_reasons=vendors.cpu_reasons,
        )
    if vendors.status is converted.status is Status.PASS:
        remark = "the converted model's values were not compared"
        if converted.error is not None:
            remark = (
                f"the converted model is right on the CPU, with an error of {converted.error:.2g}"
            )
        vendors = replace(vendors, message=join_remarks(vendors.message, remark))
    if not (converted.task and vendors.depth):
        return vendors
    return replace(vendors, task=converted.task, input_sets=converted.input_sets)


def _less_what_was_lost(vendors: Verdict, lost: set[str]) -> Verdict:
    """Values that were lost before the vendor got the model can't be held against it."""
    blamed = [output for output in vendors.outputs if output.cause == "toolchain"]
    if not blamed or any(each.name not in lost or each.difference != "values" for each in blamed):
        return vendors
    return replace(
        vendors,
        cause="precision",
        signature=PRECISION_LOSS,
        message=f"{vendors.message}; the converted model already loses these values on the CPU",
        outputs=tuple(
            _put_down_to_precision(each) if each in blamed else each for each in vendors.outputs
        ),
    )


def _put_down_to_precision(output: OutputCheck) -> OutputCheck:
    parts = [structs.replace(p, cause="precision") if p.cause else p for p in output.parts]
    return structs.replace(output, cause="precision", parts=tuple(parts))
