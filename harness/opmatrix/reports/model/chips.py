"""One row for each chip: how `check` leads when it compares vendors."""

from collections.abc import Iterator, Sequence

from opmatrix.records.result import Result, Status
from opmatrix.reports.costs import amount_words
from opmatrix.reports.task_scores import score_words
from opmatrix.reports.terminal import status_text

_HEAD = ("", "verdict", "how", "on the CPU", "task", "error", "artifact", "cycles", "memory")
_COSTS = ("artifact_bytes", "cycles", "memory_bytes")
_NOT_KNOWN = "-"


def chip_lines(results: Sequence[Result]) -> Iterator[str]:
    chips = newest_of_each_chip(results)
    rows = chip_rows(chips)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from chip_remarks(chips, results)


def newest_of_each_chip(results: Sequence[Result]) -> list[Result]:
    """In the order in which they were asked for, since nothing here is a ranking."""
    newest: dict[object, Result] = {}
    for result in results:
        known = newest.get(result.column.line)
        if known is None or _worth(result) >= _worth(known):
            newest[result.column.line] = result
    return list(newest.values())


def chip_rows(chips: Sequence[Result]) -> list[list[str]]:
    """The head comes first. What is known of no chip is left out."""
    rows = [_HEAD, *map(_row, chips)]
    shown = [i for i in range(len(_HEAD)) if any(row[i] != _NOT_KNOWN for row in rows[1:])]
    return [[row[i] for i in shown] for row in rows]


def chip_remarks(chips: Sequence[Result], results: Sequence[Result]) -> Iterator[str]:
    if len(chips) < len(results):
        yield "Each chip has the newest version that gave a verdict."
    if len({chip.toolchain for chip in chips if chip.costs.estimated}) > 1:
        yield "Cycles and memory are each vendor's own estimate, and can't be compared."
    elif any(chip.costs.estimated for chip in chips):
        yield "Cycles and memory are the vendor's estimate."
    for chip in chips:
        if fixed := chip.details.get("runtime_bytes"):
            size, title = amount_words("artifact_bytes", fixed), chip.column.title(chip.version)
            yield f"{title}: {size} of the artifact is the vendor's code, the same for every model."
    if len({chip.precision for chip in chips if chip.error is not None}) > 1:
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
        score_words(result.task) if result.task and has_error else _NOT_KNOWN,
        f"{result.error:.2g}" if has_error else _NOT_KNOWN,
        *(amount_words(name, costs[name]) if name in costs else _NOT_KNOWN for name in _COSTS),
    )
