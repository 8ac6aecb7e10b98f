"""What a hunt has learned, which `hunt.json` stores so that a stopped hunt can go on."""

from collections.abc import Collection
from typing import Literal

import msgspec

from opmatrix.records.result import Result

FORMAT = 1
# A trigger is still tried this often, since it may have another fault behind it.
_LEAST_CHANCE = 0.03
_TRAITS_OF_A_SMALL_GRAPH = 30

# known: a baseline lists it. unconfirmed: it didn't repeat, or the model may be to blame.
Standing = Literal["new", "known", "unconfirmed"]


class Fault(msgspec.Struct):
    standing: Standing
    graphs: int = 0
    # Of a new one: the reduced model's result in a new worker. Its case names the model's file.
    result: Result | None = None
    # Of wrong outputs: the reduced model's traits. A graph that has them all shows no new fault.
    trigger: frozenset[str] = frozenset()


class ColumnMemory(msgspec.Struct):
    seconds: float = 0
    # What a graph that works has lately taken, as a median.
    usual_seconds: float = 0
    # By seed and shard, how many times a graph was asked for.
    drawn: dict[str, int] = {}
    # By status, the graphs that were tried.
    statuses: dict[str, int] = {}
    faults: dict[str, Fault] = {}
    # The first few of our own failures.
    harness_errors: list[Result] = []
    # By the compiler's rule, the graphs that fired it.
    rules: dict[str, int] = {}
    # By trait, the graphs that had it, and those of them that a known fault or a refusal ended.
    tried: dict[str, int] = {}
    wasted: dict[str, int] = {}

    @property
    def graphs(self) -> int:
        return sum(self.statuses.values())

    @property
    def finds(self) -> list[Result]:
        return [fault.result for fault in self.faults.values() if fault.result]

    def count(self, standing: Standing) -> int:
        return sum(fault.standing == standing for fault in self.faults.values())

    def chance_to_try(self, traits: Collection[str]) -> float:
        """Low for a graph with a trait that has mostly led to faults which were known."""
        waste = max(self.wasted.get(each, 0) / (self.tried.get(each, 0) + 2) for each in traits)
        return min(max((2 * (1 - waste)) ** 2, _LEAST_CHANCE), 1)

    def novelty(self, traits: Collection[str]) -> float:
        """High for a small graph with traits that few graphs have had."""
        rarity = sum((self.tried.get(each, 0) + 1) ** -2.0 for each in traits)
        return rarity / (len(traits) + _TRAITS_OF_A_SMALL_GRAPH)

    def note_traits(self, traits: Collection[str], was_wasted: bool) -> None:
        for table in (self.tried, self.wasted) if was_wasted else (self.tried,):
            for trait in traits:
                table[trait] = table.get(trait, 0) + 1

    def note_rules(self, rules: Collection[str]) -> None:
        for rule in rules:
            self.rules[rule] = self.rules.get(rule, 0) + 1


class HuntMemory(msgspec.Struct):
    format: int = FORMAT
    seed: int = 0
    # By the id of the column that was hunted on.
    columns: dict[str, ColumnMemory] = {}
