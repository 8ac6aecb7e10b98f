"""Calls a toolchain's driver with no isolation and no checking. Run by the toolchain's Python.

usage: bare.py DRIVER_FILE SETTINGS_JSON MODEL...
For each model that got through, it makes the file MODEL.done. If it dies, it leaves MODEL.running.
"""

import contextlib
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

CALIBRATION_SAMPLES = 4


class BareJob:
    def __init__(self, model, settings):
        vars(self).update(settings, model=model)
        self.inputs = dict(np.load(Path(model).with_suffix(".npz")))
        self.vendor_options, self.device = {}, None
        self.output_names = json.loads(Path(model).with_suffix(".outputs").read_text())
        self.converted = str(Path(model).with_suffix(".tflite"))

    def outside_stage(self):
        return contextlib.nullcontext()

    def each_calibration_sample(self):
        return [self.inputs] * CALIBRATION_SAMPLES

    def exec(self, command):
        return subprocess.call(command)

    def refuse(self, message):
        raise RuntimeError(message)

    needs = unavailable = refuse

    def note(self, *_, **__):
        pass

    artifact = compiled = note


def call(driver, job):
    if driver.__name__ == "driver_convert":
        shutil.move(driver.convert(job), job.converted)
        return
    if hasattr(driver, "convert"):
        job.converted = driver.convert(job)
    if hasattr(driver, "compile_model"):  # nncase, without the dump that tells the placement.
        driver.compile_model(job, driver.imported(job, dump=False))
        built = driver.restore(job, "model.kmodel")
    else:
        built = driver.build(job, driver.load(job) if hasattr(driver, "load") else None)
    if hasattr(driver, "execute"):
        driver.execute(job, built, job.inputs)


file, settings, *models = sys.argv[1:]
sys.path.insert(0, os.path.dirname(file))
driver = importlib.import_module(Path(file).stem)
driver.warm_up()
variables = dict(os.environ)
for model in models:
    Path(model).with_suffix(".running").touch()
    with contextlib.suppress(Exception):
        call(driver, BareJob(model, json.loads(settings)))
        Path(model).with_suffix(".done").touch()
    Path(model).with_suffix(".running").unlink()
    os.environ.update(variables)  # TPU-MLIR's driver points one of them at its own links.
