"""One verdict from those on each of several sets of inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec

from opmatrix.engine.judge.values import severity
from opmatrix.engine.judge.verdict import Verdict
from opmatrix.records.outputs import OutputCheck
from opmatrix.records.result import Status


def worst_of(verdicts: Iterable[Verdict], names: Sequence[str]) -> Verdict:
    """`names` are those of the sets. Only the worst verdict is kept whole, so memory stays flat."""
    worst: tuple[Verdict, str] | None = None
    checks, wrong = [], 0
    for verdict, name in zip(verdicts, names, strict=False):
        wrong += verdict.status is Status.MISMATCH
        checks.append(verdict.outputs)
        if worst is None or _badness(verdict) > _badness(worst[0]):
            worst = verdict, name
    assert worst
    verdict, name = worst
    if len(checks) == 1:
        return verdict  # It failed before any outputs, or was only compiled.
    outputs = tuple(map(_with_figures_of_all, verdict.outputs, zip(*checks, strict=True)))
    where = f"on {name}, the worst of {len(checks)} inputs: " * bool(wrong)
    return replace(
        verdict,
        message=where + verdict.message,
        outputs=outputs,
        input_sets=len(checks),
        wrong_inputs=wrong,
        worst_input=name,
    )


def _badness(verdict: Verdict) -> tuple[object, ...]:
    nearest = max(map(severity, verdict.outputs), default=(False, False, 0))
    return verdict.status is Status.MISMATCH, *nearest[:2], verdict.error or 0


def _with_figures_of_all(own: OutputCheck, every: Sequence[OutputCheck]) -> OutputCheck:
    top1 = [each.top1 for each in every if each.top1 is not None]
    return msgspec.structs.replace(
        own,
        cosine=min((each.cosine for each in every if each.cosine is not None), default=None),
        snr_db=min((each.snr_db for each in every if each.snr_db is not None), default=None),
        top1=round(sum(top1) / len(top1), 4) if top1 else None,
    )
