"""Between which versions a fault came or went."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.records.result import Result


@dataclass(frozen=True)
class Turn:
    kind: Literal["broken", "fixed", "changed"]
    before: Result
    after: Result
    # False if a release between the two has no real verdict: the turn may lie there.
    exact: bool


def turns(results: Sequence[Result], toolchain: Toolchain) -> Iterator[Turn]:
    """`results` are of one toolchain, target and precision.
    A prediction or a flaky result is no evidence of a change."""
    place = {version: index for index, version in enumerate(toolchain.versions)}
    seen = [r for r in results if r.status.is_verdict and not r.simulated and not r.flaky]
    for before, after in pairwise(sorted(seen, key=lambda result: place[result.version])):
        if before.status is after.status or not _comparable(before, after):
            continue
        exact = toolchain.are_neighbours(before.version, after.version)
        if before.status.is_fault:
            yield Turn("changed" if after.status.is_fault else "fixed", before, after, exact)
        elif after.status.is_fault:
            yield Turn("broken", before, after, exact)


def _comparable(one: Result, other: Result) -> bool:
    """A model that was only compiled can't show a fault of running it."""
    return not any(
        faulty.status.is_fault
        and (faulty.stage == "run" or faulty.depth in ("emulated", "executed"))
        and not healthy.status.is_fault
        and healthy.depth == "compiled"
        for faulty, healthy in ((one, other), (other, one))
    )
