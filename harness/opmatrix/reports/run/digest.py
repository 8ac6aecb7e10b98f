"""What every written report opens with: the verdict, what is missing, and what changed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from opmatrix.catalog.toolchains.finding import version_order
from opmatrix.records.column import Column
from opmatrix.records.errors import Exit
from opmatrix.records.result import Change, Result, Status
from opmatrix.records.run import Run
from opmatrix.records.words import counted, first_few

_NAMED_NODES = 12
# Each kind of news, the most urgent first, with its heading and its words after a count.
NEWS = {
    "regressed": ("Regressed", "regressed"),
    "changed": ("Changed status", "changed status"),
    "unlisted": ("Faults with no baseline", "at fault with no baseline"),
    "harness-error": ("Harness errors, which say nothing about a toolchain", "lost to the harness"),
    "flaky": ("Flaky", "flaky"),
    "improved": ("Improved", "improved"),
    "fixed": ("Fixed", "fixed"),
}


def news(result: Result) -> str:
    """The result's key in `NEWS`, or nothing if it is no surprise."""
    if result.status is Status.HARNESS_ERROR:
        return "harness-error"
    if result.change is not None:
        return "" if result.change is Change.EXPECTED else result.change.value
    return "flaky" if result.flaky else "unlisted" if result.status.is_fault else ""


def earlier_words(result: Result) -> str:
    """What the baseline has for a result that differs from it. Otherwise it is empty."""
    is_same = result.change in (None, Change.EXPECTED) or result.flaky
    return "" if is_same else result.listed or "pass"


def new_cpu_words(result: Result) -> str:
    """Empty unless nodes have newly left the accelerator."""
    nodes = result.new_cpu_nodes
    return f"newly on the CPU: {first_few(nodes, _NAMED_NODES)}" if nodes else ""


def by_column(results: Iterable[Result]) -> dict[Column, list[Result]]:
    """Real columns before simulated ones, and a target's versions side by side, oldest first."""
    columns: dict[Column, list[Result]] = {}
    for result in results:
        columns.setdefault(result.column, []).append(result)
    order = sorted(
        columns,
        key=lambda c: (
            c.simulated,
            c.toolchain,
            c.target,
            c.precision,
            c.options_json,
            version_order(c.version),
        ),
    )
    return {column: columns[column] for column in order}


@dataclass(frozen=True)
class Digest:
    status: Exit
    headline: str
    # The counts of real results, then those of simulated ones.
    tallies: list[str]
    gaps: list[str]
    notices: list[str]


def digest(run: Run, whole: bool = False) -> Digest:
    """With `whole`, the run was meant to hold every shard, and one that it lacks is a gap."""
    info = run.info
    gaps = run.gaps if whole else run.gaps[-1:] if run.unfinished else []
    notices = list(info.notices)
    if not whole and len(info.shards) < info.shard_count:
        shards = ", ".join(map(str, info.shards))
        notices.insert(0, f"This is only shard {shards} of {info.shard_count}.")
    real = [result for result in run.results if not result.simulated]
    simulated = [result for result in run.results if result.simulated]
    status = Exit.NO_VERDICT if gaps else run.exit_status
    is_short, gaps = bool(gaps), [*gaps, *_lacking(run)]
    headline = _headline(real, simulated, is_whole=not (gaps or status is Exit.NO_VERDICT))
    if status is Exit.NO_VERDICT:
        headline = f"{'Incomplete' if is_short else 'No verdict'}. {headline}"
    tallies = [_tally(real, "real"), _tally(simulated, "simulated")]
    return Digest(status, headline, list(filter(None, tallies)), gaps, notices)


def _lacking(run: Run) -> list[str]:
    lines = [f"{name} was asked for and never ran" for name in run.never_ran]
    if not lines and (cells := [result.id for result in run.failed_setups]):
        lines.append(f"a toolchain could not be set up for {first_few(cells, 3)}")
    if lost := [result.id for result in run.lost_verdicts]:
        lines.append(f"no verdict any more, which --strict minds: {first_few(lost, 3)}")
    return lines + ([run.info.trouble] if run.info.trouble else [])


def _headline(real: list[Result], simulated: list[Result], is_whole: bool) -> str:
    observed, predicted = _count_news(real), _count_news(simulated)
    if not observed:
        verdicts = [result for result in real if result.status.is_verdict]
        if not verdicts:
            observed = "No real toolchain ran"
        elif not is_whole:
            observed = f"The results hold {counted(len(verdicts), 'real verdict')}"
        elif any(result.change for result in verdicts):
            observed = "Nothing changed" + (" in real results" if predicted else "")
        else:
            observed = "No faults" + (" in real results" if predicted else "")
    absent = sum(result.status is Status.UNAVAILABLE for result in real)
    if 0 < absent < len(real):
        observed += f"; {absent:,} could not run"
    return f"{observed}. Simulated: {predicted}" if predicted else observed


def _count_news(results: list[Result]) -> str:
    counts = Counter(map(news, results))
    return ", ".join(f"{counts[key]:,} {words}" for key, (_, words) in NEWS.items() if counts[key])


def _tally(results: list[Result], kind: str) -> str:
    if not results:
        return ""
    counts = Counter(result.status for result in results)
    parts = {status: f"{counts[status]:,} {status}" for status in Status if counts[status]}
    if Status.PASS in parts and kind == "simulated":
        parts[Status.PASS] = f"{counts[Status.PASS]:,} with no known limit"
    elif Status.PASS in parts:
        depths = Counter(result.depth for result in results if result.status is Status.PASS)
        shallow = {"emulated": depths["emulated"], "compiled only": depths["compiled"]}
        if said := ", ".join(f"{count:,} {depth}" for depth, count in shallow.items() if count):
            parts[Status.PASS] += f" ({said})"
    noun = "result" if len(results) == 1 else "results"
    return f"{len(results):,} {kind} {noun}: {', '.join(parts.values())}"
