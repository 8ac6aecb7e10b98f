"""Calls a toolchain's driver with no isolation and no checking. Run by the toolchain's Python.

usage: bare.py DRIVER_FILE SETTINGS_JSON MODEL...
For each model that got through, it makes the file MODEL.done. If it dies, it leaves MODEL.running.
"""

import contextlib
import importlib
import json
import os
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# The toolchain's Python has no opmatrix.
GUEST = Path(__file__).resolve().parents[1] / "harness/opmatrix/executors/guest"
stand_in = SimpleNamespace(**runpy.run_path(str(GUEST / "script_job.py")))
CALIBRATION_SAMPLES = 4


class BareJob(stand_in.ScriptJob):
    def __init__(self, model, settings):
        super().__init__(np.load(model.with_suffix(".npz")))
        vars(self).update(settings, model=str(model))
        self.output_names = json.loads(model.with_suffix(".outputs").read_text())
        self.converted = str(model.with_suffix(".tflite"))

    def each_calibration_sample(self):
        return [self.inputs] * CALIBRATION_SAMPLES

    def note(self, **facts):
        pass

    fail = stand_in.ScriptJob.refuse


def timed_functions(driver):
    """Those that a cell calls, but for nncase without the dump that tells the placement."""

    def build_without_dump(job, loaded):
        driver.compile_model(job, driver.imported(job, dump=False))
        return driver.restore(job, "model.kmodel")

    if hasattr(driver, "compile_model"):
        return SimpleNamespace(build=build_without_dump, execute=driver.execute)
    names = {"convert", "load", "build", "execute"} & vars(driver).keys()
    return SimpleNamespace(**{name: getattr(driver, name) for name in names})


file, settings, *models = sys.argv[1:]
sys.path.insert(0, os.path.dirname(file))
driver = importlib.import_module(Path(file).stem)
driver.warm_up()
variables = dict(os.environ)
for model in map(Path, models):
    model.with_suffix(".running").touch()
    job = BareJob(model, json.loads(settings))
    with contextlib.suppress(Exception):
        if driver.__name__ == "driver_convert":
            shutil.move(driver.convert(job), job.converted)
        else:
            stand_in.call_driver(timed_functions(driver), job)
        model.with_suffix(".done").touch()
    model.with_suffix(".running").unlink()
    os.environ.update(variables)  # TPU-MLIR's driver points one of them at its own links.
