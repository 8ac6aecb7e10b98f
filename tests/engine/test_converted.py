"""A loss of precision in a converted model excuses only what it explains."""

import pytest

from opmatrix.engine.judge.converted import beside_converted
from opmatrix.engine.judge.verdict import Verdict
from opmatrix.records.outputs import OutputCheck
from opmatrix.records.result import Status


def wrong(name, cause, difference="values", error=1.0):
    compared = difference == "values"
    output = OutputCheck(name=name, compared=compared, difference=difference, cause=cause)
    return Verdict(Status.MISMATCH, depth="emulated", cause=cause, error=error, outputs=(output,))


LOST = wrong("scores", "precision", error=0.4)


@pytest.mark.parametrize(
    ("vendors", "cause"),
    [
        (wrong("scores", "toolchain"), "precision"),
        (wrong("boxes", "toolchain"), "toolchain"),
        (wrong("scores", "toolchain", "shape"), "toolchain"),
    ],
)
def test_the_vendor_keeps_its_own_figures_and_its_other_faults(vendors, cause):
    verdict = beside_converted(vendors, LOST)
    assert (verdict.cause, verdict.outputs[0].cause, verdict.error) == (cause, cause, 1.0)


def test_with_no_run_the_loss_is_the_verdict_but_a_crash_stays():
    verdict = beside_converted(Verdict(Status.PASS, depth="compiled"), LOST)
    assert (verdict.cause, verdict.depth) == ("precision", "compiled")
    assert beside_converted(Verdict(Status.CRASH), LOST).status is Status.CRASH


def test_a_disputed_model_is_not_called_right():
    compiled = Verdict(Status.PASS, depth="compiled")
    assert beside_converted(compiled, Verdict(Status.DISPUTED, error=1.3)).message == ""
