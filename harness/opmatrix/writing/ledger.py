"""The record, hidden in a folder, of the files that opmatrix wrote there."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

LEDGER = ".opmatrix-files"
FORMAT = 1
# In place of a digest, for a file that opmatrix is still adding to.
GROWING = "growing"
_MOST_DEAD_LINES = 500


class Ledger:
    """One JSON object a line, and a name's last line counts. Lines are appended, so processes that
    share a folder need no lock. A line that is lost only makes a file look like the user's."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / LEDGER

    @cached_property
    def _lines(self) -> list[tuple[str, str]]:
        lines = []
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with suppress(ValueError, KeyError, TypeError):
                if (entry := json.loads(line))["format"] == FORMAT:
                    lines.append((str(entry["name"]), str(entry["sha256"])))
        return lines

    @cached_property
    def digests(self) -> dict[str, str]:
        """By each file's path within the folder, as they were when this was first asked."""
        return dict(self._lines)

    def record(self, digests: Mapping[str, str]) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
        with open(os.open(self._path, flags, 0o666), "ab") as file:
            file.write(_text(digests))

    def compact(self, scratch: Path) -> None:
        """Forgets the files that are gone, once there are many."""
        now = Ledger(self._folder)
        live = {n: each for n, each in now.digests.items() if os.path.lexists(self._folder / n)}
        if len(now._lines) - len(live) > _MOST_DEAD_LINES:
            (scratch / LEDGER).write_bytes(_text(live))
            (scratch / LEDGER).replace(self._path)


def _text(digests: Mapping[str, str]) -> bytes:
    # Each line ends the one before it, which a full disk may have cut short.
    entries = ({"format": FORMAT, "name": name, "sha256": each} for name, each in digests.items())
    return "".join(f"\n{json.dumps(entry)}" for entry in entries).encode()
