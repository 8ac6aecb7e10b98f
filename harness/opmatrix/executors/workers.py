"""The host's end of a warm worker, over any channel."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import msgspec

from opmatrix.catalog.toolchains import Toolchain
from opmatrix.executors.guest import wire
from opmatrix.records.case import Column, Sample
from opmatrix.records.errors import HarnessError, Unavailable
from opmatrix.records.observation import Limits, Observation

# The guest's code arrives on standard input, so that a container needs no mount and no copy.
BOOTSTRAP = """\
import json, os, site, sys
start = json.loads(sys.stdin.buffer.readline().decode())
code = os.path.join(start["root"], "code")
os.makedirs(os.path.join(code, "opmatrix_guest"))
for name, text in start["sources"].items():
    with open(os.path.join(code, name), "wb") as file:
        file.write(text.encode())
sys.path[0] = code
for folder in filter(None, os.environ.get("OPMATRIX_SITE", "").split(":")):
    site.addsitedir(folder)
from opmatrix_guest.worker import main
main(start["root"])
"""
GUEST_ENVIRONMENT = {
    # One thread keeps a fork safe and cheap.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Keeps the order of a compiler's sets the same in every run.
    "PYTHONHASHSEED": "0",
    # onnxruntime would otherwise report on each model to its makers.
    "ORT_DISABLE_TELEMETRY": "1",
}
_START_SECONDS = 600


class Channel(Protocol):
    """A Python that runs BOOTSTRAP, and its standard streams."""

    @property
    def root(self) -> str:
        """A folder for the worker's scratch files, as the worker sees it."""

    @property
    def reader(self) -> IO[bytes]: ...

    @property
    def writer(self) -> IO[bytes]: ...

    def last_words(self) -> str:
        """The end of the worker's standard error."""

    def kill(self) -> None:
        """Make a blocked read fail. Called from another thread."""

    def close(self) -> None:
        """Leave no process, container or scratch folder."""


class WorkerLost(HarnessError):
    """The worker died, or its child was killed from outside. Worth another try."""


class ExtraNeeded(HarnessError):
    """The driver asks for one of the manifest's extras. The cell is tried again with it."""

    def __init__(self, extra: str) -> None:
        super().__init__(f"the driver needs the extra {extra!r}, which it was already given")
        self.extra = extra


class Worker:
    def __init__(self, channel: Channel, toolchain: Toolchain) -> None:
        self._channel = channel
        self._toolchain = toolchain
        self.closed = False
        guest = Path(wire.__file__).parent
        sources = {f"opmatrix_guest/{p.name}": p.read_text("utf-8") for p in guest.glob("*.py")}
        sources |= {path.name: path.read_text("utf-8-sig") for path in toolchain.driver_files}
        with self._talking(_START_SECONDS):
            start = json.dumps({"root": channel.root, "sources": sources})
            channel.writer.write(start.encode() + b"\n")
            channel.writer.flush()
            hello, _ = wire.receive(channel.reader)
        if "failure" in hello:
            self.close()
            raise Unavailable(f"{toolchain.name} can't be loaded: {hello['failure']}")
        self.facts: dict[str, str] = hello["facts"]

    def observe(
        self, sample: Sample, outputs: list[str], column: Column, prepared: Any, limits: Limits
    ) -> Observation:
        target = self._toolchain.targets[column.target]
        request = {
            "target": column.target,
            "precision": column.precision,
            "options": target.options,
            "target_files": list(target.files),
            "prepared": prepared,
            "inputs": list(sample.inputs),
            "outputs": outputs,
            "limits": {
                "timeout": limits.timeout,
                "patience": limits.patience,
                "memory": limits.memory,
            },
        }
        files: dict[str, wire.Content] = {"model/model.onnx": sample.model}
        files |= {f"model/{location}": str(path) for location, path in sample.weights.items()}
        files |= {f"target/{name}": path for name, path in target.files.items()}
        files |= {f"inputs/{i}": wire.pack(array) for i, array in enumerate(sample.inputs.values())}
        with self._talking(2 * limits.patience):
            wire.send(self._channel.writer, request, files)
            seen, returned = wire.receive(self._channel.reader)
        return _observation(seen, returned)

    def close(self) -> None:
        self.closed = True
        self._channel.close()

    @contextmanager
    def _talking(self, seconds: float) -> Iterator[None]:
        watchdog = threading.Timer(seconds, self._channel.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (wire.WireError, OSError) as error:
            reason = self._channel.last_words().strip().rpartition("\n")[2] or error
            self.close()
            raise WorkerLost(f"the {self._toolchain.name} worker stopped: {reason}") from None
        except BaseException:
            self.close()
            raise
        finally:
            watchdog.cancel()


def _observation(seen: dict[str, Any], files: Mapping[str, bytes]) -> Observation:
    """Sort out what is no evidence about the vendor, and return the rest."""
    ending, log = seen["ending"], files["log"].decode(errors="replace")
    cause = ": ".join(filter(None, [seen.get("exception"), seen.get("message")]))
    if "needs" in seen:
        raise ExtraNeeded(seen["needs"])
    if ending == "unavailable":
        raise Unavailable(cause)
    if ending == "killed":
        raise WorkerLost(
            f"the cell was killed from outside with {seen['signal']}; if the machine ran out of "
            "memory, lower -n or --memory"
        )
    if ending == "starved":
        raise HarnessError("the machine is too busy to run this cell; lower -n")
    if ending == "harness-error":
        raise HarnessError(f"the driver failed: {cause}", log)
    if ending == "finished" and "depth" not in seen:
        raise HarnessError("the driver returned without calling job.compiled or job.ran", log)
    if ending != "finished" and "stage" not in seen:
        raise HarnessError(
            f"the cell ended before it reached the toolchain: {cause or ending}", log
        )
    if ending in ("signal", "timeout", "oom", "exited") and not seen["in_stage"]:
        how = seen.get("signal") or cause or ending
        raise HarnessError(
            f"the driver ended with {how} outside a stage, after {seen['stage']}", log
        )
    given = seen.pop("outputs", None)
    try:
        outputs = given and [wire.unpack(files[name]) if name else None for name in given]
        return msgspec.convert({**seen, "log": log, "outputs": outputs}, Observation)
    except (ValueError, msgspec.ValidationError) as error:
        raise HarnessError(f"the driver's report is not valid: {error}", log) from None
