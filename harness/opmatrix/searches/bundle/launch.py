"""Unpacks a bundle where its toolchain is installed, and runs `repro.py` there."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from opmatrix.executors.watchdog import watchdog
from opmatrix.executors.workers import Channel
from opmatrix.records.errors import Unavailable

# The exit status, negative for a signal and None if it had to be stopped, and all that it wrote.
Ending = tuple[int | None, str]

# Takes the worker's place in a container, which has no way in or out but its standard streams.
_IN_CONTAINER = """\
import io, json, os, subprocess, sys, zipfile

def main(start):
    size = int(sys.stdin.buffer.readline())
    folder = os.path.join(start["root"], "bundle")
    zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read(size))).extractall(folder)
    if "OPMATRIX_SITE" in os.environ:
        os.environ["PYTHONPATH"] = os.environ["OPMATRIX_SITE"]
    script = subprocess.run(
        [sys.executable, "-u", "repro.py"], cwd=folder,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )
    print(json.dumps([script.returncode, script.stdout.decode("utf-8", "replace")]), flush=True)
"""


def run_here(archive: Path, python: Path, variables: Mapping[str, str], seconds: float) -> Ending:
    with tempfile.TemporaryDirectory(prefix="opmatrix-") as folder, tempfile.TemporaryFile() as log:
        with zipfile.ZipFile(archive) as bundle:
            bundle.extractall(folder)
        script = subprocess.Popen(
            [python, "-u", "repro.py"],
            cwd=folder,
            env={**variables, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = script.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)
            script.wait()
        log.seek(0)
        return status, log.read().decode(errors="replace")


def run_over(archive: Path, channel: Channel, seconds: float) -> Ending:
    start = {"root": channel.root, "sources": {"opmatrix_guest/worker.py": _IN_CONTAINER}}
    with contextlib.closing(channel), watchdog(seconds, channel.kill):
        try:
            content = archive.read_bytes()
            channel.writer.write(f"{json.dumps(start)}\n{len(content)}\n".encode() + content)
            channel.writer.flush()
            status, log = json.loads(channel.reader.readline())
        except (OSError, ValueError):
            raise Unavailable(f"the container gave no answer: {channel.last_words()}") from None
    return status, log
