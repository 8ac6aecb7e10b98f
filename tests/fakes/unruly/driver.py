"""Computes Relu, after doing whatever the model's output is named for."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def warm_up():
    return {"unruly": "1"}


def build(job, loaded):
    name = job.output_names[0]
    globals().get(name, healthy)(job)
    if name.endswith("_between"):
        with job.outside_stage():
            globals()[name.removesuffix("_between")](job)


def execute(job, built, inputs):
    name = job.output_names[0]
    if name == "forget":
        return None
    return [np.maximum(next(iter(inputs.values())), 0) + (name == "wrong")]


def slip_outside(job):
    with job.outside_stage():
        raise RuntimeError("ours")


def healthy(job):
    pass


def segfault(job):
    print("last words")
    ctypes.string_at(0)


def abort(job):
    os.abort()


def damaged_heap(job):
    print("free(): invalid next size (fast)")
    os.abort()


def overflow_stack(job):
    nested = ()
    for _ in range(500_000):
        nested = (nested,)
    hash(nested)  # It recurses in C with no check of the depth, and in linear time.


def raises(job):
    raise ValueError("node 'raises' has 17 inputs")


def slip(job):
    job.no_such_method()


def exit_zero(job):
    os._exit(0)


def hang(job):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(3600)


def spin(job):
    while True:
        pass


def allocate(job):
    held = []
    while True:
        held.append(bytearray(b"x") * (16 << 20))


def leave_children(job):
    subprocess.Popen(["sleep", "3600"], start_new_session=True)


def read_input(job):
    assert sys.stdin.read() == ""


def flood(job):
    for _ in range(1024):
        os.write(1, b"x" * (1 << 20))
    raise RuntimeError("after the flood")


def fill_disk(job):
    with contextlib.suppress(OSError), open("filler", "wb", buffering=0) as file:
        for _ in range(64):
            file.write(b"x" * (1 << 20))
    abort(job)


def export_by_way_of_a_file(job):
    """Ignores a failed write, and leaves the disk with room to spare."""
    with contextlib.suppress(OSError), open("whole", "wb", buffering=0) as file:
        for _ in range(8):
            file.write(b"x" * (1 << 20))
    os.remove("whole")
    Path("artifact").write_bytes(b"what was read back")
    job.artifact("artifact")


def export_by_a_program(job):
    script = "open('artifact', 'wb', buffering=0).write(bytes(8 << 20))"
    job.exec([sys.executable, "-c", script])
    job.artifact("artifact")


def confined(job):
    """Raises unless it runs as the docker executor promises."""
    if os.getuid() == 0 or not os.statvfs("/").f_flag & os.ST_RDONLY:
        raise RuntimeError("root, or a writable root")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("a network")


def _tries():
    """Notes this try's process ids for the test, and returns how many tries there have been."""
    path = Path(os.environ["UNRULY_STATE"], "tries")
    with path.open("a") as file:
        file.write(f"{os.getpid()} {os.getppid()}\n")
    return len(path.read_text().splitlines())


def wait_once(job):
    if _tries() == 1:
        hang(job)


def wait_with_child(job):
    subprocess.Popen(["sleep", "3600"])
    wait_once(job)


def wait_always(job):
    _tries()
    hang(job)


def crash_once(job):
    if _tries() == 1:
        segfault(job)


def crash_always(job):
    _tries()
    segfault(job)


def held_up(job):
    _tries()
    os.kill(os.getpid(), signal.SIGSTOP)
