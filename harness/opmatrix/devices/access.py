"""Takes turns on a device, and gets it back when it is lost."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from filelock import FileLock

from opmatrix.catalog.devices import Device
from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.toolchains import Toolchain, digest
from opmatrix.devices.connection import Connection, LostWhileRunning
from opmatrix.devices.links import LinkLost
from opmatrix.executors.environments import Progress
from opmatrix.records.column import EMULATOR, Column
from opmatrix.records.errors import HarnessError

T = TypeVar("T")

_MOST_TRIES = 4
# A device that stayed away is asked for again only this often, so that a run soon ends.
_SECONDS_BETWEEN_CALLS = 60
_RESET_SECONDS = 300


class TookDeviceDown(Exception):
    """Twice, the device was lost while it ran this model."""


class DeviceAccess:
    def __init__(self, name: str, device: Device, progress: Progress) -> None:
        self._name, self._device, self._progress = name, device, progress
        self._connection: Connection | None = None
        self._left_behind = ""
        # When it was last called in vain, and what was said then.
        self._absence: tuple[float, str] | None = None
        self._is_cancelled = False

    def use(self, work: Callable[[Connection], T]) -> T:
        """Holds the device for as long as `work` takes, and starts it again after a lost link."""
        losses = 0
        with self._turn():
            for _ in range(_MOST_TRIES):
                connection = self._connected()
                try:
                    return work(connection)
                except LinkLost as error:
                    cause, losses = str(error), losses + isinstance(error, LostWhileRunning)
                    self._drop(connection)
                if losses > 1:
                    raise TookDeviceDown(cause)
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

    def _turn(self) -> AbstractContextManager[object]:
        """One cell at a time, among all the processes of this machine. Emulators share nothing."""
        if self._device.address == EMULATOR:
            return nullcontext()
        (folder := cache_folder() / "devices").mkdir(parents=True, exist_ok=True)
        return FileLock(folder / f"{digest(self._device.address)[:16]}.lock")

    def _drop(self, connection: Connection) -> None:
        self._left_behind = connection.folder
        self.close()
        if self._is_cancelled:
            raise KeyboardInterrupt
        self._progress(f"Lost {self._name}; connecting again")

    def _connected(self) -> Connection:
        if self._connection:
            return self._connection
        if self._absence and time.monotonic() - self._absence[0] < _SECONDS_BETWEEN_CALLS:
            raise HarnessError(self._absence[1])
        was_just_lost = bool(self._left_behind) and not self._absence
        for _ in self._chances(self._device.wait if was_just_lost else None):
            try:
                with self._opening() as connection:
                    connection.open(self._left_behind)
            except LinkLost as error:
                cause = str(error)
            else:
                self._absence, self._left_behind = None, ""
                return connection
        state = "was lost, and has not come back" if self._left_behind else "can't be reached"
        self._absence = time.monotonic(), f"the device {self._name} {state}: {cause}"
        raise HarnessError(self._absence[1])

    @contextmanager
    def _opening(self) -> Iterator[Connection]:
        self._connection = Connection(self._name, self._device, self._progress)
        try:
            yield self._connection
        except BaseException:
            self.close()
            raise

    def _chances(self, seconds: float | None) -> Iterator[None]:
        """One at once. With time to wait, the reset follows, and then one each second."""
        yield
        if seconds is None:
            return
        if self._device.reset:
            self._reset(self._device.reset)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._is_cancelled:
                raise KeyboardInterrupt
            time.sleep(1)
            yield

    def _reset(self, command: str) -> None:
        self._progress(f"Resetting {self._name}")
        quiet = subprocess.DEVNULL
        try:
            subprocess.run(
                command, shell=True, stdin=quiet, stdout=quiet, timeout=_RESET_SECONDS, check=True
            )
        except subprocess.SubprocessError as error:
            self._progress(f"The reset of {self._name} failed: {error}")
