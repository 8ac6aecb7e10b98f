"""Watches one cell's child: collects its log, and holds it to the limits on time and memory."""

import collections
import contextlib
import os
import select
import signal
import time
from typing import Deque, NamedTuple, Optional

from . import processes
from .scratch import ScratchWatch

_POLL_SECONDS = 0.1
_LOG_HEAD, _LOG_TAIL = 1 << 20, 15 << 20


class HostGone(Exception):
    pass


class Outcome(NamedTuple):
    wait_status: int
    # "timeout", "oom" or "starved" if the supervisor ended it.
    stopped_for: Optional[str]
    log: bytes
    # Why the cell's files can't be trusted to be whole. Empty if they can.
    disk_trouble: str


class _Log:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail: Deque[bytes] = collections.deque()
        self._kept = self._dropped = 0

    def add(self, chunk: bytes) -> None:
        if len(self._head) < _LOG_HEAD:
            self._head += chunk
            return
        self._tail.append(chunk)
        self._kept += len(chunk)
        while self._kept > _LOG_TAIL:
            size = len(self._tail.popleft())
            self._kept -= size
            self._dropped += size

    @property
    def size(self) -> int:
        return len(self._head) + self._kept + self._dropped

    def content(self) -> bytes:
        gap = b"\n[%d bytes left out]\n" % self._dropped if self._dropped else b""
        return bytes(self._head) + gap + b"".join(self._tail)


class _Budget:
    """Charges a cell for its CPU time and its sleep, and never for waiting on a busy machine."""

    def __init__(self, timeout: float, patience: float, memory: int, progress: str) -> None:
        self._progress, self._sets_done = progress, 0
        self._timeout, self._patience, self._memory = timeout, patience, memory
        self._checked = time.monotonic()
        self._cpu = self._charged = self._waited = 0.0

    def exceeded(self) -> Optional[str]:
        now = time.monotonic()
        if now - self._checked < _POLL_SECONDS:
            return None
        sets_done = len(os.listdir(self._progress)) if os.path.isdir(self._progress) else 0
        if sets_done > self._sets_done:  # Each set of inputs gets the whole time.
            self._sets_done, self._charged, self._waited = sets_done, 0.0, 0.0
        # A long gap means that this process was held up too, or the machine was suspended.
        elapsed = min(now - self._checked, 5 * _POLL_SECONDS)
        used = processes.usage()
        self._charged += (
            elapsed if used.asleep else min(elapsed, max(used.cpu_seconds - self._cpu, 0))
        )
        self._waited += elapsed
        self._checked, self._cpu = now, used.cpu_seconds
        if used.memory > self._memory:
            return "oom"
        if self._charged > self._timeout:
            return "timeout"
        return "starved" if self._waited > self._patience else None


def supervise(
    pid: int,
    log_pipe: int,
    host: int,
    wakeup: int,
    progress: str,
    scratch: ScratchWatch,
    timeout: float,
    patience: float,
    memory: int,
) -> Outcome:
    """Wait for the child. `wakeup` turns readable on SIGCHLD, and `host` when the host has gone."""
    log, budget = _Log(), _Budget(timeout, patience, memory, progress)
    watched = [log_pipe, host, wakeup]
    stopped_for = None
    while True:
        ready = select.select(watched, [], [], _POLL_SECONDS)[0]
        if host in ready:
            raise HostGone
        if wakeup in ready:
            os.read(wakeup, 4096)
        if log_pipe in ready:
            chunk = os.read(log_pipe, 1 << 20)
            log.add(chunk)
            if not chunk:
                watched.remove(log_pipe)
        done, status, used = os.wait4(pid, os.WNOHANG)
        if done:
            break
        scratch.look()
        stopped_for = stopped_for or budget.exceeded()
        if stopped_for:
            os.kill(pid, signal.SIGKILL)
    processes.end_descendants()
    os.set_blocking(log_pipe, False)
    with contextlib.suppress(BlockingIOError):
        for chunk in iter(lambda: os.read(log_pipe, 1 << 20), b""):
            log.add(chunk)
    if used.ru_maxrss * 1024 > memory:  # A peak between two polls counts all the same.
        stopped_for = "oom"
    content = log.content()
    return Outcome(status, stopped_for, content, scratch.trouble(content, log.size))
