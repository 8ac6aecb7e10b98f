"""The simplest account of the outcomes seen along one parameter.

The values are cut into spans, each steady, periodic or scattered, so that the whole takes the
fewest bits to describe. A rule is thus only chosen when it saves more than it costs to state.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from opmatrix.records.case import Array

Pattern = Literal["steady", "periodic", "scattered"]

PERIODS = (*range(2, 33), 48, 64)
SPAN_BITS = 7
PERIODIC_BITS = 5
SCATTERED_BITS = 3
# With more exceptions than this, a period is no rule.
MOST_EXCEPTIONS = 0.15


@dataclass(frozen=True)
class ValueSpan:
    """From one tried value to another."""

    # The outcome at each value tried, in rising order.
    seen: Mapping[int, str]
    # 1 where it is steady, and None where it is scattered.
    period: int | None
    # The usual outcome for each remainder by the period.
    rule: Mapping[int, str]

    @classmethod
    def of(cls, seen: Mapping[int, str], period: int | None) -> "ValueSpan":
        votes: dict[int, Counter[str]] = {}
        # From the top, so that a tie goes to the larger values: small ones are the special ones.
        for value in reversed(list(seen)) if period else ():
            votes.setdefault(value % (period or 1), Counter())[seen[value]] += 1
        return cls(seen, period, {key: votes[key].most_common(1)[0][0] for key in sorted(votes)})

    @property
    def low(self) -> int:
        return min(self.seen)

    @property
    def high(self) -> int:
        return max(self.seen)

    @property
    def pattern(self) -> Pattern:
        return "scattered" if self.period is None else "periodic" if self.period > 1 else "steady"

    @property
    def usual(self) -> str:
        return Counter(self.seen.values()).most_common(1)[0][0]

    @property
    def exceptions(self) -> dict[int, str]:
        """The values that go against the rule."""
        return {v: got for v, got in self.seen.items() if self.predict(v) not in (got, None)}

    def predict(self, value: int) -> str | None:
        return self.rule.get(value % self.period) if self.period else None


def fit(seen: Mapping[int, str]) -> list[ValueSpan]:
    values = sorted(seen)
    if not values:
        return []
    labels = np.unique([seen[value] for value in values], return_inverse=True)[1]
    # A span starts only where the outcome changes.
    cuts = np.array([0, *np.flatnonzero(np.diff(labels)) + 1, len(values)])
    periods = [None, *PERIODS]
    tables = np.stack([_bits(np.array(values), labels, cuts, period) for period in periods])
    bits, choices = tables.min(axis=0), tables.argmin(axis=0)

    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(cuts)):
        costs = [*bits[: end - 1, end], 0]
        best.append(min((best[i][0] + cost + SPAN_BITS, i) for i, cost in enumerate(costs)))
    spans, end = [], len(cuts) - 1
    while end:
        start = best[end][1]
        period = 1 if start == end - 1 else periods[choices[start, end]]
        spans.append(ValueSpan.of({v: seen[v] for v in values[cuts[start] : cuts[end]]}, period))
        end = start
    return spans[::-1]


def _bits(values: Array, labels: Array, cuts: Array, period: int | None) -> Array:
    """The cost of one span from each cut to each later one."""
    marks = np.zeros((len(values) + 1, period or 1, labels.max() + 1), np.int16)
    marks[np.arange(len(values)) + 1, values % (period or 1), labels] = 1
    before = marks.cumsum(axis=0, dtype=np.int16)[cuts]
    # By start, end, remainder and outcome.
    counts = np.maximum(before[None] - before[:, None], 0)
    total = np.maximum(cuts[None] - cuts[:, None], 1)
    if period is None:
        # Outcomes that each come in one stretch are thresholds, however few values show them.
        stretches = np.arange(len(cuts))[None] - np.arange(len(cuts))[:, None]
        recurs = stretches > np.count_nonzero(counts[:, :, 0], axis=-1)
        return np.where(recurs, SCATTERED_BITS + _entropy(counts[:, :, 0]), np.inf)

    usual = counts.max(axis=-1)
    kept = usual.sum(axis=-1)
    winners = counts.argmax(axis=-1)
    shares = np.stack([((winners == k) & (usual > 0)).sum(-1) for k in range(labels.max() + 1)], -1)
    unusual = shares.sum(axis=-1) - shares.max(axis=-1)
    rule = PERIODIC_BITS + math.log2(period) + np.minimum(unusual * math.log2(period), period)
    width = values[np.maximum(cuts - 1, 0)][None] - values[cuts.clip(max=len(values) - 1)][:, None]
    fits = (width + 1 >= 2 * period) & (unusual > 0) & (total - kept <= MOST_EXCEPTIONS * total)
    return np.where(fits, rule + _entropy(np.stack([kept, total - kept], axis=-1)), np.inf)


def _entropy(counts: Array) -> Array:
    """The bits that say which item is of which kind, given the counts along the last axis."""
    total = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.asarray((counts * np.log2(total / np.maximum(counts, 1))).sum(axis=-1))
