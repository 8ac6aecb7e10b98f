"""The values that the search passes around: a candidate, its changes, and the one result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opmatrix.graphs.editing.division import Division
from opmatrix.graphs.rewrites.patch import MARK
from opmatrix.records.case import Sample
from opmatrix.records.column import toml_value
from opmatrix.records.result import Result
from opmatrix.searches.fix.accuracy.meter import SAFE_HEADROOM, Accuracy
from opmatrix.searches.fix.order import is_lost, works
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
class HostNodes:
    """The nodes that go to the host, each by its first output. They take along all that comes
    before them, or all that comes after."""

    head: frozenset[str] = frozenset()
    tail: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class FixCandidate:
    """One way to build the model. A pass makes it from another, and the gate judges it."""

    sample: Sample
    changes: tuple[ModelChange, ...] = ()
    host: HostNodes = HostNodes()
    # By toolchain, the vendor's options that the search has set.
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The labels of the Concats that were undone, and of the nodes kept in higher precision.
    unjoined: tuple[str, ...] = ()
    precise_nodes: tuple[str, ...] = ()
    # The share of the multiplications that have more than 8 bits.
    precise_share: float = 0
    # A change has moved the float model's outputs, by no more than int8 may.
    is_inexact: bool = False

    # The gate fills in the rest. `moved` is the first model with such a change.
    moved: Sample | None = None
    division: Division | None = None
    # One for each column. With a division, they are of the part for the chip.
    results: tuple[Result, ...] = ()
    # By a column's position. Only a column that has shown a loss is measured.
    accuracies: Mapping[int, Accuracy] = field(default_factory=dict)
    culprits: Mapping[int, Sequence[Culprit]] = field(default_factory=dict)
    is_from_new_worker: bool = False

    def with_options(self, toolchain: str, options: Mapping[str, Any]) -> "FixCandidate":
        merged = {**self.options, toolchain: {**self.options.get(toolchain, {}), **options}}
        texts = (f"the option {key}={toml_value(value)}" for key, value in options.items())
        added = (ModelChange(None, None, text) for text in texts)
        return replace(self, options=merged, changes=(*self.changes, *added))

    @property
    def for_chip(self) -> Sample:
        return self.division.chip if self.division else self.sample

    @property
    def parts(self) -> list[Sample]:
        return self.division.parts if self.division else [self.sample]

    @property
    def verdicts(self) -> list[Result]:
        """For each column, the result of the whole chain."""
        return [
            self.accuracies[n].verdict(each) if n in self.accuracies else each
            for n, each in enumerate(self.results)
        ]

    @property
    def worst_first(self) -> list[int]:
        """The positions of the columns."""
        ranks = [(works(each), is_lost(each), -len(each.cpu_nodes)) for each in self.verdicts]
        return sorted(range(len(ranks)), key=ranks.__getitem__)

    @property
    def result(self) -> Result:
        return self.verdicts[self.worst_first[0]]

    @property
    def is_safe(self) -> bool:
        """Whether inputs that are somewhat worse would still be within the limits."""
        return all(each.guiding.headroom >= SAFE_HEADROOM for each in self.accuracies.values())

    @property
    def cycles(self) -> int:
        """Of all columns that have an estimate."""
        return sum(each.costs.cycles or 0 for each in self.results)

    @property
    def noise(self) -> float:
        """The most of any column whose values are lost."""
        lost = (each for n, each in self.accuracies.items() if is_lost(self.verdicts[n]))
        return max((each.guiding.noise for each in lost), default=0)


@dataclass(frozen=True)
class Attempt:
    """A change that was tried: what the toolchain did with it, or why it never got there."""

    change: ModelChange
    outcome: Result | str
    # The labels of the nodes that it was tried on, cut out of the model. Empty for all of it.
    part: tuple[str, ...] = ()
    # Of a change that was built on the whole model: that build, and the column it was made for.
    built: FixCandidate | None = None
    position: int = 0


@dataclass
class Repair:
    original: FixCandidate
    # None unless a candidate means the same as the original and does better.
    fixed: FixCandidate | None = None
    attempts: list[Attempt] = field(default_factory=list)
    # By the position of a column that int8 loses: its first such build, and the same in fp16.
    plain: dict[int, FixCandidate] = field(default_factory=dict)
    in_fp16: dict[int, tuple[Result, Accuracy | None]] = field(default_factory=dict)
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

    @property
    def unjudged(self) -> list[Result]:
        """Of the builds that might have mended wrong outputs, had theirs been compared."""
        results = {
            each.built: each.built.results[each.position] for each in self.attempts if each.built
        }
        return [each for each in results.values() if each.unchecked and not each.status.is_verdict]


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
