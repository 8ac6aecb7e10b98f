"""Runs models on the reference runtimes, in a child process, because they can crash too."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import IO, Literal, cast

from opmatrix.executors.guest import wire
from opmatrix.executors.workers import GUEST_ENVIRONMENT
from opmatrix.records.case import Array, Sample
from opmatrix.records.errors import HarnessError
from opmatrix.records.observation import Limits

RuntimeName = Literal["onnxruntime", "onnx.reference"]
OVER_TIME, OVER_MEMORY = 71, 72
# SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV. Any other death says nothing about the model.
_CRASH_STATUSES = {-4, -6, -7, -8, -10, -11}
_FIRST_WINDOWS_CRASH_STATUS = 0xC0000000


class ReferenceFailure(Exception):
    """The runtime can't give this model's outputs."""


class Runtime:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Returns at once, so that its imports overlap other work."""
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "opmatrix.executors.runtime_child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **GUEST_ENVIRONMENT},
                start_new_session=True,
            )
        return self._process

    def run(self, name: RuntimeName, sample: Sample) -> tuple[Array, ...]:
        folder = None
        for location, path in sample.weights.items():
            folder = str(path.parents[location.count("/")])
        request = {
            "runtime": name,
            "inputs": list(sample.inputs),
            "folder": folder,
            "timeout": self._limits.timeout,
            "memory": self._limits.memory,
        }
        files = {str(index): wire.pack(array) for index, array in enumerate(sample.inputs.values())}
        for _ in range(2):
            process = self.start()
            try:
                wire.send(cast(IO[bytes], process.stdin), request, {"model": sample.model, **files})
                reply, outputs = wire.receive(cast(IO[bytes], process.stdout))
            except (wire.WireError, OSError):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=10)
                self.close()
                if cause := _own_fault(process.returncode):
                    raise ReferenceFailure(f"{name} {cause}") from None
                continue
            except BaseException:
                self.close()  # Its answer would otherwise be taken for the next model's.
                raise
            if "failure" in reply:
                raise ReferenceFailure(f"{name}: {reply['failure']}")
            return tuple(wire.unpack(data) for data in outputs.values())
        raise HarnessError(f"the reference's process keeps ending with status {process.returncode}")

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:
                pass


def _own_fault(status: int) -> str | None:
    if status in _CRASH_STATUSES or status >= _FIRST_WINDOWS_CRASH_STATUS:
        return "crashed"
    return {OVER_TIME: "ran past --timeout", OVER_MEMORY: "ran past --memory"}.get(status)
