"""One row for each chip: how `check` leads when it compares vendors."""

from collections.abc import Iterator, Sequence

from opmatrix.records.result import Result, Status
from opmatrix.reports.costs import amount_words
from opmatrix.reports.terminal import status_text

_HEAD = ("", "verdict", "how", "on the CPU", "error", "artifact", "cycles", "memory")
_COSTS = ("artifact_bytes", "cycles", "memory_bytes")
_NOT_KNOWN = "-"


def chip_lines(results: Sequence[Result]) -> Iterator[str]:
    """In the order in which they were asked for, since nothing here is a ranking."""
    newest: dict[object, Result] = {}
    for result in results:
        known = newest.get(result.column.line)
        if known is None or _worth(result) >= _worth(known):
            newest[result.column.line] = result
    rows = [_HEAD, *map(_row, newest.values())]
    shown = [i for i in range(len(_HEAD)) if any(row[i] != _NOT_KNOWN for row in rows[1:])]
    widths = {i: max(len(row[i]) for row in rows) for i in shown}
    for row in rows:
        yield "  ".join(row[i].ljust(widths[i]) for i in shown).rstrip()
    if len(newest) < len(results):
        yield "Each row is the newest version that gave a verdict."
    if any(result.costs.estimated for result in newest.values()):
        yield "Cycles and memory are each vendor's own estimate, so rows can't be compared."
    if len({result.precision for result in newest.values() if result.error is not None}) > 1:
        yield "Errors can be compared only within one precision."


def _worth(result: Result) -> tuple[bool, bool]:
    return result.status.is_verdict, not result.simulated


def _row(result: Result) -> tuple[str, ...]:
    how = {"compiled": "compiled only"}.get(result.depth or "", result.depth or _NOT_KNOWN)
    is_placed = result.depth or result.status is Status.FALLBACK
    # With no run, an error is the converted model's and not the chip's.
    has_error = result.error is not None and result.depth != "compiled"
    costs = result.costs.known
    return (
        result.column.title(result.version),
        status_text(result),
        "simulated" if result.simulated else how,
        f"{len(result.cpu_nodes):,}" if is_placed else _NOT_KNOWN,
        f"{result.error:.2g}" if has_error else _NOT_KNOWN,
        *(amount_words(name, costs[name]) if name in costs else _NOT_KNOWN for name in _COSTS),
    )
