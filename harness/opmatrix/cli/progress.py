"""How far a run is: a live line on a terminal, and a line now and then in a log."""

import time
from typing import Self

from rich.live import Live
from rich.text import Text

from opmatrix.cli.common import err, tell
from opmatrix.records.result import Result
from opmatrix.records.words import counted

_SECONDS_BETWEEN_LINES = 10


class Tally:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._faults = total, 0, 0
        self._began = self._told = time.monotonic()
        self._live = Live(self, console=err, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._live.start()
        else:
            tell(f"Running {counted(self._total, 'cell')}")
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __rich__(self) -> Text:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        counts = f"{self._done:,} of {self._total:,} cells, {self._faults:,} with a fault"
        return Text(f"{counts} ({minutes}:{seconds:02})")

    def add(self, result: Result) -> None:
        self._done += 1
        self._faults += result.status.is_fault
        if not err.is_terminal and time.monotonic() - self._told > _SECONDS_BETWEEN_LINES:
            self._told = time.monotonic()
            err.print(self)
