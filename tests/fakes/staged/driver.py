"""Computes Relu. Its artifact is a few bytes, and as many more as the option `padding` says."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

RUNS_IN_FORKS = "IN_FORKS" in os.environ


def write_down(step):
    with open(Path(os.environ["UNRULY_STATE"], "steps"), "a") as file:
        file.write(f"{step} {os.getpid()}\n")


def warm_up():
    write_down("warm_up")
    # So that every build counts as slow, and none has to be.
    sys.modules["opmatrix_guest.stages"]._SLOW_BUILD_SECONDS = -1
    sys.modules["opmatrix_guest.helpers"]._WORTH_SECONDS = -1
    return {"staged": "1"}


def build(job, loaded):
    write_down("build")
    job.builder = os.getpid()
    if job.converted:
        job.note(converted=Path(job.converted).read_text())
    if job.precision == "int8":
        job.note(calibration=[float(each["x"].max()) for each in job.calibration()])
    if "program" in job.vendor_options and job.exec(job.vendor_options["program"]):
        job.refuse("the program failed")
    return 0


def save(job, built):
    Path("model.bin").write_bytes(bytes(100 + job.vendor_options.get("padding", 0)))
    return "model.bin"


def restore(job, path):
    write_down("restore")
    return Path(path).read_bytes()[0]


def execute(job, floor, inputs):
    write_down("execute")
    (x,) = inputs.values()
    if RUNS_IN_FORKS and os.getpid() == job.builder:
        time.sleep(0.1)
    elif RUNS_IN_FORKS and os.environ["IN_FORKS"] == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif RUNS_IN_FORKS and os.environ["IN_FORKS"] == "wrong":
        return [x + 1]
    return [np.maximum(x, floor) + (x.max() > 100) * x.max()]
