"""What the user asked of a run, from pytest's command line or from `opmatrix run`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opmatrix.catalog.cases.finding import NODE_SUITE
from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.settings.project import model_flags, read_options, repeat_flags
from opmatrix.records.errors import BadInput


@dataclass(frozen=True)
class Request:
    options: Options
    # Empty for the built-in cases.
    paths: tuple[Path, ...]
    keyword: str
    suite: str | None
    shard: tuple[int, int]
    out: Path | None
    no_baseline: bool
    strict: bool

    @classmethod
    def read(cls, flags: Mapping[str, Any], paths: Sequence[Path], keyword: str) -> "Request":
        if flags["baseline"] and flags["no_baseline"]:
            raise BadInput("give either --baseline or --no-baseline")
        only_builtin = [path.resolve() for path in paths] == [builtin_folder("cases")]
        return cls(
            options=read_options(flags, Path.cwd()),
            paths=() if only_builtin else tuple(paths),
            keyword=keyword,
            suite=flags["suite"],
            shard=flags["shard"] or (1, 1),
            out=Path(flags["out"]) if flags["out"] else None,
            no_baseline=bool(flags["no_baseline"]),
            strict=bool(flags["strict"]),
        )

    def baseline_folder(self, suite: str | None) -> Path:
        """The one that was named, or else the one beside the cases."""
        if self.options.baseline:
            return Path(self.options.baseline)
        if not self.paths:
            return builtin_folder("cases") / (
                "node-baseline" if suite == NODE_SUITE else "baseline"
            )
        folders = [path if path.is_dir() else path.parent for path in self.paths]
        return Path(os.path.commonpath([os.path.abspath(folder) for folder in folders]), "baseline")

    def command_ending(self) -> str:
        """The flags that follow a cell's id in the command that repeats it."""
        return shlex.join(
            [*model_flags(self.options.model), *repeat_flags(self.options), "--no-cache"]
        )
