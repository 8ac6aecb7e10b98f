"""The reports that lie in a run's folder."""

from collections.abc import Mapping
from pathlib import Path

from junitparser import TestCase

from opmatrix.history.runs import JUNIT, LOGS, PAGE, SUMMARY, run_folder
from opmatrix.records.run import Run
from opmatrix.reports.run.digest import digest
from opmatrix.reports.run.html import render_html
from opmatrix.reports.run.junit import build_junit, read_tests
from opmatrix.reports.run.markdown import render_markdown
from opmatrix.writing.destination import Batch


def write_reports(run: Run, out: Path, shards: Mapping[Path, Run] | None = None) -> None:
    with run_folder(out).writing() as batch:
        stage_reports(run, batch, out / LOGS, shards)


def stage_reports(
    run: Run, batch: Batch, logs: Path, shards: Mapping[Path, Run] | None = None
) -> None:
    """`shards` are the runs that `run` was merged from, by their path."""
    opening = digest(run, whole=shards is not None)
    logged = {log.stem for log in logs.glob("*.log")}
    build_junit(run, opening, _written_tests(run, shards or {})).write(str(batch.path(JUNIT)))
    batch.path(SUMMARY).write_bytes(render_markdown(run, opening).encode())
    batch.path(PAGE).write_bytes(render_html(run, opening, logged).encode())


def _written_tests(run: Run, shards: Mapping[Path, Run]) -> dict[str, TestCase]:
    """The tests in the shards' JUnit files that stand for results which the merge kept."""
    kept = {result.id: result for result in run.results}
    written: dict[str, TestCase] = {}
    for path, shard in shards.items():
        # A file in an unfinished shard's folder may be left from an earlier run.
        if not shard.unfinished and shard.info.strict == run.info.strict:
            tests = read_tests(path / JUNIT)
            ids = (result.id for result in shard.results if kept[result.id] == result)
            written |= {cell: tests[cell] for cell in ids if cell in tests}
    return written
