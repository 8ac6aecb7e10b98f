"""What a model costs on each version, in words."""

from collections.abc import Iterator, Sequence

from opmatrix.history.diff import CostMove
from opmatrix.records.costs import Costs
from opmatrix.records.result import Result
from opmatrix.records.words import first_few
from opmatrix.reports.console import one_line

_LABELS = {
    "artifact_bytes": "artifact",
    "cycles": "cycles",
    "memory_bytes": "memory",
    "milliseconds": "time",
}
_NAMED_RESHAPES = 4


def amount_words(cost: str, value: float) -> str:
    if cost == "milliseconds":
        return f"{value:.3g} ms"
    if cost == "cycles":
        return f"{value:,.0f}"
    return f"{value / 1e6:,.2f} MB" if value >= 1e6 else f"{value / 1e3:,.1f} kB"


def cost_words(costs: Costs) -> str:
    return ", ".join(
        f"{_LABELS[cost]} {amount_words(cost, value)}"
        + (" (estimate)" if cost in costs.estimated else "")
        for cost, value in costs.known.items()
    )


def move_words(move: CostMove) -> str:
    old, new = (
        amount_words(move.cost, side.costs.known[move.cost]) for side in (move.old, move.new)
    )
    estimate = ", by the toolchain's estimate" if move.cost in move.new.costs.estimated else ""
    past = ", past the limit of the settings" if move.is_past_limit else ""
    return f"{_LABELS[move.cost]} {old} -> {new} ({move.growth:+.1%}{estimate}){past}"


def cost_lines(results: Sequence[Result]) -> Iterator[str]:
    """A table for each target, and the nodes of its newest version."""
    lines: dict[object, list[Result]] = {}
    for result in results:
        if result.costs.known or result.cpu_reshapes:
            lines.setdefault(result.column.line, []).append(result)
    for same in lines.values():
        newest, width = same[-1], max(len(result.version) for result in same)
        yield f"Costs on {newest.column.title('')}:"
        yield from (f"  {each.version:<{width}}  {cost_words(each.costs)}" for each in same)
        where = f" in {newest.version}" if len(same) > 1 else ""
        if newest.nodes > 1 and newest.slowest_nodes and (total := newest.costs.cycles):
            shares = (
                f"{node} {cycles / total:.0%}" for node, cycles in newest.slowest_nodes.items()
            )
            yield one_line(f"  Slowest{where}: {', '.join(shares)}")
        if reshapes := newest.cpu_reshapes:
            places = first_few(reshapes, _NAMED_RESHAPES)
            yield one_line(f"  Reshapes on the CPU{where}, which are no fallback: at {places}")
        if newest.cpu_nodes and "cycles" in newest.costs.estimated:
            yield "  The cycles leave out the nodes on the CPU."
