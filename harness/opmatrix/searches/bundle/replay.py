"""Runs a bundle's `repro.py` as its reader would, and tells whether it met the same fault."""

import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from opmatrix.catalog.settings.devices import find_device
from opmatrix.devices.access import turn_on
from opmatrix.engine.columns import uses_runner
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.choice import extra_site, open_channel
from opmatrix.records.column import Column
from opmatrix.records.errors import Unavailable
from opmatrix.searches.bundle.faults import ScriptFault
from opmatrix.searches.bundle.launch import Ending, run_here, run_over
from opmatrix.searches.bundle.on_device import device_variables

# A corrupted heap or unset memory doesn't show every time.
_TRIES = {"signal": 3, "mismatch": 3}
_IMPORT_SECONDS = 120


@dataclass(frozen=True)
class Replay:
    # None where the script could not be run.
    reproduced: bool | None
    how: str
    log: str = ""

    @property
    def verdict(self) -> str:
        opening = {True: "Reproduced", False: "NOT reproduced", None: "Not checked"}
        return f"{opening[self.reproduced]} from the unpacked zip"


def replay(
    archive: Path, evaluator: Evaluator, column: Column, extra: str | None, fault: ScriptFault
) -> Replay:
    seconds = 2 * evaluator.options.timeout + _IMPORT_SECONDS
    for attempt in range(1, _TRIES.get(fault.kind, 1) + 1):
        try:
            status, log = _launch(archive, evaluator, column, extra, seconds)
        except Unavailable as error:
            return Replay(None, f"repro.py was not run: {error}")
        if status is None:
            return Replay(False, f"repro.py was stopped after {seconds:g} s", log)
        reproduced, how = _read(status, log, fault)
        if reproduced:
            return Replay(True, how if attempt == 1 else f"{how} (on try {attempt})", log)
    return Replay(False, how, log)


def _launch(
    archive: Path, evaluator: Evaluator, column: Column, extra: str | None, seconds: float
) -> Ending:
    toolchain = evaluator.toolchains[column.toolchain]
    if not (python := evaluator.interpreter(column)):
        if uses_runner(column, toolchain, evaluator.options):
            raise Unavailable("a container can't reach the device")
        channel = open_channel(toolchain, column.version, column.executor, lambda text: None, extra)
        return run_over(archive, channel, seconds)
    version = toolchain.versions[column.version]
    if version.python:
        variables = {**os.environ, **toolchain.manifest.environment, **version.environment}
    else:
        # Whoever installs the pins has none of our variables, and no PYTHONPATH of ours.
        variables = {name: text for name, text in os.environ.items() if "PYTHON" not in name}
    if extra:
        variables["PYTHONPATH"] = str(extra_site(toolchain, column.version, extra, lambda _: None))
    if not column.device:
        return run_here(archive, python, variables, seconds)
    with turn_on(find_device(column.device, evaluator.options.named_devices)):
        variables |= device_variables(column, evaluator.options)
        return run_here(archive, python, variables, seconds)


def _read(status: int, log: str, fault: ScriptFault) -> tuple[bool, str]:
    """Whether the script's ending is the fault, and that ending in words."""
    stages = re.findall(r"repro: stage (\w+)", log)
    where = f"in {stages[-1]}" if stages else "before it called the toolchain"
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), str(-status))
        return bool(stages) and name == fault.signal, f"repro.py was killed by {name} {where}"
    if fault.kind == "timeout" and status == 1 and re.search(r"Timeout \([\d:.]+\)!", log):
        return True, f"repro.py was still {where} after {fault.limit:g} s"
    verdicts = re.findall(r"repro: (ok|FAULT|other failure): (.*)", log)
    if not verdicts:
        return False, f"repro.py exited {status} {where}: {_last_line(log)}"
    verdict, text = verdicts[-1]
    if verdict == "other failure":
        text += f", {where}: {_last_line(log.rpartition('repro: other failure')[0])}"
    # The script fails while any of the operators is on the CPU; the same fault is all of them.
    same = fault.kind != "fallback" or text == f"on the CPU: {', '.join(fault.operators)}"
    return status == 1 and verdict == "FAULT" and same, f"repro.py exited {status}: {text}"


def _last_line(log: str) -> str:
    return log.strip().rpartition("\n")[2][:200]
