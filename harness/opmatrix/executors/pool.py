"""The warm workers of one process."""

import time

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.executors.choice import open_channel
from opmatrix.executors.installs.environments import Progress
from opmatrix.executors.workers import Worker
from opmatrix.records.column import Column
from opmatrix.records.errors import Unavailable


class WorkerPool:
    """Keeps one version warm, so that memory doesn't grow with workers times versions. Cells
    come ordered by version, and a search stays on one."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._version: object = None
        # By the extra that its environment has.
        self._warm: dict[str | None, Worker] = {}
        # A failed install is not tried again for each of its cells.
        self._failed: dict[object, str] = {}
        self._is_cancelled = False
        self.seconds_starting = 0.0

    def holds(self, column: Column) -> bool:
        return self._version == _version_of(column)

    def worker(self, toolchain: Toolchain, column: Column, extra: str | None = None) -> Worker:
        version = _version_of(column)
        if (version, extra) in self._failed:
            raise Unavailable(self._failed[version, extra])
        if self._is_cancelled:
            raise KeyboardInterrupt
        began = time.perf_counter()
        if version != self._version:
            self.close()
            self._version = version
        # A worker closes itself when a talk with it breaks off.
        if extra not in self._warm or self._warm[extra].closed:
            try:
                channel = open_channel(
                    toolchain, column.version, column.executor, self._progress, extra
                )
                self._warm[extra] = Worker(channel, toolchain)
            except Unavailable as error:
                self._failed[version, extra] = str(error)
                raise
            self.seconds_starting += time.perf_counter() - began
        if self._is_cancelled:
            raise KeyboardInterrupt
        return self._warm[extra]

    def cancel(self) -> None:
        """From another thread, and for good."""
        self._is_cancelled = True
        for worker in list(self._warm.values()):
            worker.kill()

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1].close()


def _version_of(column: Column) -> object:
    return column.toolchain, column.version, column.executor
