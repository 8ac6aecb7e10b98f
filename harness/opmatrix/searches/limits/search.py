"""Which values of a parameter to try: those that could prove the current account wrong.

A survey of the range gives a first account. Each round then tries what that account leaves
open, and fits again, until nothing is open or the evaluations are spent.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from opmatrix.searches.limits.fit import ValueSpan, fit

MOST_EVALUATIONS = 200
MOST_TRIES = 1000
# A range this short is tried in full.
SHORT_RANGE = 32
# A steady span is tried at every remainder by this, so that no period of 2, 4 or 8 hides in it.
ALIGNMENT = 8
# Between them, multiples of most periods: a lone fault that is periodic comes back this far off.
ECHOES = (64, 60, 48, 14, 12)
# Each span is tried at a multiple of each of these.
FACTORS = (5, 7, 12)
# Faults are called scattered only after this many values in a row have shown no period.
LONGEST_SCAN = 48
# How far to look for a value at which the family has a model.
REACH = 16


class NoOutcome(Enum):
    """An answer that is no outcome, and so never a change."""

    NO_MODEL = auto()
    NO_VERDICT = auto()


@dataclass
class LimitSearch:
    low: int
    high: int
    ask: Callable[[int], str | NoOutcome]
    tried: dict[int, str | NoOutcome] = field(default_factory=dict)
    # False if the evaluations were spent with something still open.
    settled: bool = False

    def run(self) -> list[ValueSpan]:
        """Spans in rising order. Where two don't touch, the values between are unknown."""
        self._try(self._survey())
        while True:
            spans = fit({v: got for v, got in self.tried.items() if isinstance(got, str)})
            doubts = [self._untried(self._doubts(span), span.low, span.high) for span in spans]
            borders = self._untried(self._borders(spans), self.low, self.high)
            self.settled = not (borders or any(doubts))
            if self.settled or self._spent:
                # A rule that could not be put to the test is not claimed.
                pairs = zip(spans, doubts, strict=True)
                return [ValueSpan.of(span.seen, None) if doubt else span for span, doubt in pairs]
            # A steady span is tested once its ends are known, and a border once its sides are.
            uneven = (d for s, d in zip(spans, doubts, strict=True) if s.pattern != "steady")
            self._try([*itertools.chain(*uneven)] or borders or [*itertools.chain(*doubts)])

    @property
    def _spent(self) -> bool:
        evaluations = sum(got is not NoOutcome.NO_MODEL for got in self.tried.values())
        return evaluations >= MOST_EVALUATIONS or len(self.tried) >= MOST_TRIES

    def _try(self, values: Iterable[int]) -> None:
        for wanted in values:
            for value in range(wanted, min(wanted + REACH, self.high + 1)):
                if value in self.tried or self._spent:
                    break
                self.tried[value] = self.ask(value)
                if self.tried[value] is not NoOutcome.NO_MODEL:
                    break

    def _untried(self, values: Iterable[int], low: int, high: int) -> list[int]:
        return [v for v in dict.fromkeys(values) if low <= v <= high and v not in self.tried]

    def _survey(self) -> list[int]:
        low, high = self.low, self.high
        if high - low < SHORT_RANGE:
            return list(range(low, high + 1))
        # Even spacing could be a multiple of a period, so each value has a remainder of its own.
        places = [low + (high - low) * (i + 1) // (ALIGNMENT + 1) for i in range(ALIGNMENT)]
        spread = [place + (3 * i - place) % ALIGNMENT for i, place in enumerate(places)]
        small = [_roundest(low, low + round((high - low) ** power)) for power in (0.35, 0.65)]
        return sorted(self._untried([low, high, _roundest(low, high), *spread, *small], low, high))

    def _doubts(self, span: ValueSpan) -> Iterator[int]:
        if span.period is None:
            yield from self._scattered_doubts(span)
            return
        low, high, period = span.low, span.high, span.period
        yield _roundest(low, high)
        lacking = [factor for factor in FACTORS if all(value % factor for value in span.seen)]
        steps = [math.lcm(*lacking)] if math.lcm(*lacking) <= high - low else lacking
        yield from (high // step * step for step in steps)
        if period == 1:
            yield from (low + 1, high - 1) if high - low > ALIGNMENT else range(low, high)
            yield from self._every_remainder(low, high, ALIGNMENT)
            return
        # Special cases gather at small sizes: go on until a long row of values has had none.
        clean = min(max(2 * period, 2 * ALIGNMENT), 4 * ALIGNMENT)
        end = low + clean
        for value in span.exceptions:
            end = value + 1 + clean if value < end else end
            yield from (value - 1, value + 1, value - period, value + period)
        yield from range(low, end)
        middle = (end + high) // 2
        yield from self._every_remainder(min(end, high), middle, period)
        yield from self._every_remainder(middle, high, period)

    def _every_remainder(self, low: int, high: int, period: int) -> Iterator[int]:
        """A value for each remainder that the stretch lacks, each in the widest gap left."""
        known = sorted({low, high, *(v for v in self.tried if low <= v <= high)})
        had = {value % period for value in known if value in self.tried}
        for remainder in sorted(set(range(period)) - had):
            start, end = max(itertools.pairwise([low, *known]), key=lambda gap: gap[1] - gap[0])
            middle = min((start + end) // 2, max(high - period + 1, low))
            value = middle + (remainder - middle) % period
            if value <= high:
                known = sorted([*known, value])
                yield value

    def _scattered_doubts(self, span: ValueSpan) -> Iterator[int]:
        odd = [value for value, got in span.seen.items() if got != span.usual]
        if len(odd) == 1:
            near = self._untried((odd[0] - 1, odd[0] + 1), span.low, span.high)
            yield from near or _echoes(odd[0], span.high)
            return
        start, end = max(map(self._stretch, odd), key=lambda ends: ends[1] - ends[0])
        if end - start + 1 < LONGEST_SCAN:
            yield from range(start - ALIGNMENT // 2, end + ALIGNMENT // 2 + 1)

    def _stretch(self, value: int) -> tuple[int, int]:
        """The ends of the unbroken row of tried values that holds this one."""
        start = next(v for v in itertools.count(value, -1) if v - 1 not in self.tried)
        return start, next(v for v in itertools.count(value) if v + 1 not in self.tried)

    def _borders(self, spans: list[ValueSpan]) -> Iterator[int]:
        for left, right in itertools.pairwise(spans):
            yield from itertools.islice(self._between(left, right), 1)
        for span in spans:
            # So short a span may be one beat of a period.
            if len(spans) > 1 and span.high - span.low < ALIGNMENT // 2:
                yield from _echoes(span.low, self.high)
            # Where the family's models, or the verdicts, begin and end.
            below = max((v for v in self.tried if v < span.low), default=span.low)
            above = min((v for v in self.tried if v > span.high), default=span.high)
            for end, beyond in (span.low, below), (span.high, above):
                if isinstance(self.tried[beyond], NoOutcome):
                    yield (end + beyond) // 2

    def _between(self, left: ValueSpan, right: ValueSpan) -> Iterator[int]:
        """Values that halve the doubt on where one span gives way to the next, the best first."""
        if left.period and right.period:
            # A value at which both rules agree says nothing of which one holds there.
            start = max(
                (v for v in left.seen if left.seen[v] != right.predict(v)), default=left.low
            )
            end = min(
                (v for v in right.seen if right.seen[v] != left.predict(v)), default=right.high
            )
            near = self._from_middle(start, end, math.lcm(left.period, right.period))
            yield from (value for value in near if left.predict(value) != right.predict(value))
        yield from self._from_middle(left.high, right.low, REACH)

    def _from_middle(self, start: int, end: int, reach: int) -> list[int]:
        middle = (start + end) // 2
        around = (middle + sign * step for step in range(reach + 1) for sign in (1, -1))
        return self._untried(around, start, end)


def _echoes(value: int, high: int) -> list[int]:
    return [value + echo if value + echo <= high else value - echo for echo in ECHOES]


def _roundest(low: int, high: int) -> int:
    """The value with the most factors of two: the likeliest to be aligned, or a special case."""
    steps = (1 << power for power in range(max(abs(low), abs(high)).bit_length(), -1, -1))
    return next(high // step * step for step in steps if high // step * step >= low)
