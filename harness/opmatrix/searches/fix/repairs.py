"""What the search for rewrites finds: changes, the model after them, and what it tried in vain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from opmatrix.graphs.division import Division
from opmatrix.graphs.rewrites.patch import MARK
from opmatrix.records.case import Sample
from opmatrix.records.result import Result
from opmatrix.searches.fix.checks import left_behind, works
from opmatrix.searches.shared.locate import Culprit


@dataclass(frozen=True)
class ModelChange:
    # The node's label and operator. None for a change to the whole model.
    node: str | None
    operator: str | None
    rewrite: str
    # What the rewrite needs of the values, which the graph guarantees.
    condition: str = ""


@dataclass(frozen=True)
class Attempt:
    """A change that was not kept: what the toolchain did with it, or why it never got there."""

    change: ModelChange
    outcome: Result | str
    # The labels of the nodes that it was tried on, cut out of the model. Empty for all of it.
    part: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostSeeds:
    """The nodes that go to the host, each by its first output. They take along all that comes
    before them, or all that comes after."""

    head: frozenset[str] = frozenset()
    tail: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Revision:
    """The model after some changes, and where it still goes wrong."""

    sample: Sample
    # One of each for every column. With a division, they are of the part for the chip.
    results: tuple[Result, ...]
    culprits: tuple[Sequence[Culprit], ...]
    changes: tuple[ModelChange, ...] = ()
    seeds: HostSeeds = HostSeeds()
    division: Division | None = None

    @property
    def for_chip(self) -> Sample:
        return self.division.chip if self.division else self.sample

    @property
    def worst_first(self) -> list[int]:
        """The positions of the columns."""
        ranks = [(works(each), -left_behind(each)) for each in self.results]
        return sorted(range(len(ranks)), key=ranks.__getitem__)

    @property
    def result(self) -> Result:
        return self.results[self.worst_first[0]]


@dataclass
class Repair:
    original: Revision
    # None unless a version means the same as the original and does better.
    fixed: Revision | None = None
    attempts: list[Attempt] = field(default_factory=list)
    # How many sets of inputs the two were compared on, and the largest difference.
    input_sets: int = 0
    error: float = 0
    # The inputs that are open in the user's file, and the shape that each has been given.
    pinned: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # Why nothing could be tried, or why what was found is not written.
    obstacle: str = ""
    # A head or a tail on the host is possible, and was not allowed.
    split_may_help: bool = False
    interrupted: bool = False
    is_out_of_time: bool = False


def by_own_node(changes: Iterable[ModelChange]) -> tuple[ModelChange, ...]:
    """A change to a node that another change brought is told as a part of that one."""
    merged: list[ModelChange] = []
    for change in changes:
        stem, is_brought, _ = (change.node or "").partition(MARK)
        origins = (
            n for n, each in enumerate(merged) if each.node in (stem, f"{each.operator}:{stem}")
        )
        if not is_brought or (number := next(origins, None)) is None:
            merged.append(change)
        elif (addition := f"; then {change.operator} → {change.rewrite}") not in merged[
            number
        ].rewrite:
            origin = merged[number]
            conditions = dict.fromkeys(filter(None, [origin.condition, change.condition]))
            merged[number] = replace(
                origin, rewrite=origin.rewrite + addition, condition=", and ".join(conditions)
            )
    return tuple(merged)
