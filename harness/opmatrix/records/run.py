"""A run: its results, and what was planned, so that a missing result can be told from a pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from opmatrix.records.column import Column
from opmatrix.records.errors import Exit
from opmatrix.records.result import SCHEMA, Result, Status


class FamilyInfo(msgspec.Struct, frozen=True):
    about: str = ""
    report: str = ""


class Selection(msgspec.Struct, frozen=True):
    """Where a run looked for models. Paths are seen from the folder that holds the baseline's."""

    folders: tuple[str, ...] = ()
    # By its case, each model's file that the paths held, whether or not it formed a cell.
    files: dict[str, str] = {}
    keyword: str = ""
    # The `toolchains`, `targets` and `precisions` that flags asked for.
    asked: dict[str, tuple[str, ...]] = {}

    def takes(self, column: Column) -> bool:
        """Whether no flag leaves it out, on whichever version."""
        own = {
            "toolchains": column.toolchain,
            "targets": column.target,
            "precisions": column.precision,
        }
        return all(
            any(choice.partition("@")[0] in (own[name], "all") for choice in choices)
            for name, choices in self.asked.items()
        )


def start_time() -> str:
    """A history tells runs apart by it, and a cached run can take less than a second."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `run.json`."""

    schema: int = SCHEMA
    opmatrix: str = ""
    started: str = ""
    # Of a merged run, when each of its parts started.
    parts_started: tuple[str, ...] = ()
    # That of the folder which holds the cases.
    commit: str | None = None
    selection: Selection = Selection()
    # The same in every shard of one run: a digest of all the cells' ids.
    plan: str = ""
    # The shards that these results hold, numbered from 1, and how many make the whole.
    shards: tuple[int, ...] = (1,)
    shard_count: int = 1
    planned: int = 0
    finished: bool = False
    strict: bool = False
    # The folder that `baseline update` writes to by default.
    baseline: str | None = None
    # By column id, the cases that formed no cell because they are past the version's opset.
    past_opset: dict[str, int] = {}
    families: dict[str, FamilyInfo] = {}
    notices: tuple[str, ...] = ()
    # As "toolchain@version", those that the user named or that could not be installed. The run
    # has no verdict without them.
    required: tuple[str, ...] = ()
    # Our own failure that ended the run, such as a full disk.
    trouble: str = ""


def never_ran(required: Iterable[str], results: Iterable[Result]) -> list[str]:
    """The versions that are required or whose setup failed, and have results but no verdict."""
    judged: dict[str, bool] = {}
    wanted = dict.fromkeys(required)
    for result in (each for each in results if not each.absence):
        name = f"{result.toolchain}@{result.version}"
        judged[name] = judged.get(name, False) or result.status.is_verdict
        if result.setup_failed:
            wanted[name] = None
    return [name for name in wanted if not judged.get(name, True)]


@dataclass(frozen=True)
class Run:
    info: RunInfo
    results: tuple[Result, ...]
    # Of a run that was read: each result's own line by id, and the keys of `run.json` that only a
    # later release knows. Written back, they lose none of that release's fields.
    stored_lines: Mapping[str, bytes] = field(default_factory=dict, compare=False)
    unknown_info: Mapping[str, object] = field(default_factory=dict, compare=False)

    @property
    def gaps(self) -> list[str]:
        """Why these results are not all that was planned."""
        info = self.info
        absent = sorted(set(range(1, info.shard_count + 1)) - set(info.shards))
        gaps = [f"shard {shard} of {info.shard_count} is missing" for shard in absent]
        if self.unfinished:
            gaps.append(f"unfinished: {len(self.results)} of {info.planned} cells have a result")
        return gaps

    @property
    def never_ran(self) -> list[str]:
        return never_ran(self.info.required, self.results)

    @property
    def failed_setups(self) -> list[Result]:
        """The cells that lacked something which failed to install, such as a version's extra."""
        return [result for result in self.results if result.setup_failed]

    @property
    def lost_verdicts(self) -> list[Result]:
        """The models that had a verdict when the baseline was made; under `--strict`, any cells."""
        return [result for result in self.results if result.lost_verdict(self.info.strict)]

    @property
    def bad_inputs(self) -> list[str]:
        """One message for each model or family."""
        bad = {r.family: r.message for r in reversed(self.results) if r.absence == "bad-input"}
        return list(dict.fromkeys(reversed(bad.values())))

    @property
    def unfinished(self) -> bool:
        return not self.info.finished or len(self.results) < self.info.planned

    @property
    def exit_status(self) -> Exit:
        """The status of these results alone: other shards are the business of `gaps`."""
        if self.bad_inputs:
            return Exit.BAD_INPUT
        statuses = {result.status for result in self.results if not result.absence}
        nothing_ran = statuses == {Status.UNAVAILABLE}
        is_spoilt = self.info.trouble or Status.HARNESS_ERROR in statuses or self.failed_setups
        if self.unfinished or is_spoilt or nothing_ran or self.never_ran or self.lost_verdicts:
            return Exit.NO_VERDICT
        if any(result.fails(self.info.strict) for result in self.results):
            return Exit.FAULT
        return Exit.OK
