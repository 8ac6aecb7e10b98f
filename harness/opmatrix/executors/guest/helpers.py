"""Forks of a cell that run its last sets of inputs while it runs the first.

The cell never waits for a helper, and runs whatever none has finished. So a helper that crashes or
hangs changes no verdict: the cell meets the same set itself.
"""

import contextlib
import json
import os
import resource
import signal
import sys
from typing import Callable, List, Optional

from .job import Arrays, Job, Results

# Less work than this is not worth a fork.
_WORTH_SECONDS = 1
# The supervisor counts each fork's memory in full, and the limit must not be met for that.
_MEMORY_SHARE = 0.75
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)


class Helpers:
    def __init__(self, job: Job, execute: Callable[[Arrays], Results]) -> None:
        self._job, self._execute = job, execute
        self._pids: List[int] = []

    def start(self, done: int, seconds_each: float, last_saved: List[str]) -> None:
        """`done` sets have been run, and the outputs of the last of them are in these files."""
        request = self._job._request
        used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        count = min(request["cores"], int(_MEMORY_SHARE * request["limits"]["memory"] / used)) - 1
        if (request["input_sets"] - done) * seconds_each < _WORTH_SECONDS:
            return
        sys.stdout.flush()
        sys.stderr.flush()
        for place in range(count):
            try:
                pid = os.fork()
            except OSError:
                return
            if pid == 0:
                try:
                    self._help(
                        range(request["input_sets"] - 1 - place, done, -count), done, last_saved
                    )
                finally:
                    os._exit(0)
            self._pids.append(pid)

    def _help(self, numbers: range, done: int, last_saved: List[str]) -> None:
        job = self._job
        job._journal = os.open(os.devnull, os.O_WRONLY)
        for crash in _CRASHES:  # Its frames would be taken for the cell's own.
            signal.signal(crash, signal.SIG_DFL)
        # A simulator that doesn't survive a fork must not have its numbers judged.
        again = self._run(done - 1, f"trial{os.getpid()}")
        if list(map(self._content, again)) != list(map(self._content, last_saved)):
            return
        for number in numbers:
            if os.path.exists(os.path.join(job._folder, "progress", f"run{number}")):
                return
            with open(self._listing(number) + ".part", "w") as file:
                json.dump(self._run(number, f"helped{number}"), file)
            os.rename(self._listing(number) + ".part", self._listing(number))

    def _run(self, number: int, prefix: str) -> List[str]:
        return self._job._save_all(prefix, self._execute(self._job._read_set("inputs", number)))

    def _content(self, name: str) -> bytes:
        if not name:
            return b""
        with open(os.path.join(self._job._folder, "outputs", name), "rb") as file:
            return file.read()

    def _listing(self, number: int) -> str:
        return os.path.join(self._job._folder, "outputs", f"listing{number}")

    def finished(self, number: int) -> Optional[List[str]]:
        """The files of this set's outputs, if a helper has written them all."""
        with contextlib.suppress(FileNotFoundError), open(self._listing(number)) as file:
            return list(json.load(file))
        return None

    def close(self) -> None:
        for pid in self._pids:
            with contextlib.suppress(OSError):  # A toolchain's runtime may reap children itself.
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
