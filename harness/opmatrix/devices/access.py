"""Takes turns on a device, and gets it back when it is lost."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.settings.devices import Device
from opmatrix.catalog.toolchains.finding import Toolchain, digest
from opmatrix.devices.connection import Connection, LostWhileRunning
from opmatrix.devices.links import LinkLost
from opmatrix.executors.installs.environments import Progress
from opmatrix.records.column import EMULATOR, Column
from opmatrix.records.errors import HarnessError, Unavailable

T = TypeVar("T")

_MOST_TRIES = 4
# A device that stayed away is asked for again only this often, so that a run soon ends.
_SECONDS_BETWEEN_CALLS = 60
_RESET_SECONDS = 300


class TookDeviceDown(Exception):
    """Twice, the device restarted or stopped answering while it ran this model."""


def _state_file(device: Device, suffix: str) -> Path:
    (folder := cache_folder() / "devices").mkdir(parents=True, exist_ok=True)
    return folder / f"{digest(device.address)[:16]}.{suffix}"


@contextmanager
def turn_on(device: Device, is_cancelled: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """One cell at a time, among all the processes of this machine. Emulators share nothing."""
    lock = FileLock(_state_file(device, "lock"))
    while device.address != EMULATOR and not lock.is_locked:
        if is_cancelled():
            raise KeyboardInterrupt
        with suppress(Timeout):
            lock.acquire(timeout=0.5, poll_interval=0.01)
    try:
        yield
    finally:
        lock.release()


class DeviceAccess:
    def __init__(self, name: str, device: Device, progress: Progress) -> None:
        self._name, self._device, self._progress = name, device, progress
        self._connection: Connection | None = None
        self._lost: Connection | None = None
        # When it was last called in vain, and what went wrong then.
        self._absence: tuple[float, HarnessError | Unavailable] | None = None
        self._is_cancelled = False

    def use(self, work: Callable[[Connection], T]) -> T:
        """Holds the device for as long as `work` takes, and starts it again after a lost link."""
        downs = 0
        with turn_on(self._device, lambda: self._is_cancelled):
            for _ in range(_MOST_TRIES):
                connection = self._connected()
                try:
                    return work(connection)
                except LinkLost as error:
                    cause, was_running = str(error), isinstance(error, LostWhileRunning)
                downs += self._recover(connection) and was_running
                if downs > 1:
                    raise TookDeviceDown
        raise HarnessError(f"the connection to {self._name} keeps breaking: {cause}")

    def prepare(self, toolchain: Toolchain, column: Column) -> None:
        """Raises what keeps the device from running this column, and takes a turn only once."""
        if not (self._connection and self._connection.is_prepared(column)):
            self.use(lambda connection: connection.prepare(toolchain, column))

    def cancel(self) -> None:
        """From another thread, and for good."""
        self._is_cancelled = True
        if connection := self._connection:
            connection.kill()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _recover(self, lost: Connection) -> bool:
        """Whether the device itself was down. A link that broke alone says nothing of a model."""
        self.close()
        self._lost = lost
        self._progress(f"Lost {self._name}; connecting again")
        with suppress(LinkLost):
            return self._open().boot != lost.boot
        # Of several workers, only the first resets it and waits.
        away = _state_file(self._device, "away")
        is_known = away.exists() and time.time() - away.stat().st_mtime < _SECONDS_BETWEEN_CALLS
        if self._device.reset and not is_known:
            self._reset(self._device.reset)
        deadline = time.monotonic() + self._device.wait * (not is_known)
        while time.monotonic() < deadline and not self._connection:
            time.sleep(1)
            with suppress(LinkLost):
                self._open()
        if not self._connection:
            away.touch()
        return True

    def _connected(self) -> Connection:
        if self._connection:
            return self._connection
        if not self._absence or time.monotonic() - self._absence[0] > _SECONDS_BETWEEN_CALLS:
            try:
                return self._open()
            except LinkLost as error:
                state = "was lost, and has not come back" if self._lost else "can't be reached"
                self._absence = (
                    time.monotonic(),
                    HarnessError(f"the device {self._name} {state}: {error}"),
                )
            except Unavailable as error:
                self._absence = time.monotonic(), error
        raise self._absence[1]

    def _open(self) -> Connection:
        if self._is_cancelled:
            raise KeyboardInterrupt
        self._connection = connection = Connection(self._name, self._device, self._progress)
        try:
            connection.open(self._lost)
        except BaseException:
            self.close()
            raise
        self._absence = self._lost = None
        _state_file(self._device, "away").unlink(missing_ok=True)
        return connection

    def _reset(self, command: str) -> None:
        self._progress(f"Resetting {self._name}")
        quiet = subprocess.DEVNULL
        try:
            subprocess.run(
                command, shell=True, stdin=quiet, stdout=quiet, timeout=_RESET_SECONDS, check=True
            )
        except subprocess.SubprocessError as error:
            self._progress(f"The reset of {self._name} failed: {error}")
