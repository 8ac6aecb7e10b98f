"""A finding as rows: sets of values with one outcome, and how much of each was really tried."""

from collections.abc import Iterator
from dataclasses import dataclass

from opmatrix.searches.limits.fit import ValueSpan
from opmatrix.searches.limits.question import ColumnLimits


@dataclass(frozen=True)
class OutcomeRow:
    span: ValueSpan
    outcome: str
    tried: list[int]
    # The remainders by the span's period that the row stands for. With none, it is `tried` alone.
    remainders: tuple[int, ...] = ()
    # How many untried values the span's rule gives this outcome.
    inferred: int = 0


def rows(finding: ColumnLimits) -> Iterator[OutcomeRow]:
    asked = {*finding.results, *finding.unbuilt}
    for span in finding.spans:
        lone = span.exceptions if span.period else span.seen
        period = span.period or 1
        for outcome in dict.fromkeys(span.rule.values()):
            remainders = tuple(key for key, usual in span.rule.items() if usual == outcome)
            firsts = (span.low + (remainder - span.low) % period for remainder in remainders)
            members = [range(first, span.high + 1, period) for first in firsts]
            untried = sum(len(each) - sum(value in each for value in asked) for each in members)
            tried = [v for v, got in span.seen.items() if got == outcome and v not in lone]
            yield OutcomeRow(span, outcome, tried, remainders, untried)
        for outcome in dict.fromkeys(lone.values()):
            yield OutcomeRow(
                span, outcome, [value for value, got in lone.items() if got == outcome]
            )
