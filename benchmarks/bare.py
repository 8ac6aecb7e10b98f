"""Calls a toolchain's driver with no isolation and no checking. Run by the toolchain's Python.

usage: bare.py TOOLCHAIN_FOLDER SETTINGS_JSON MODEL...
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np


class BareJob:
    def __init__(self, model, settings):
        vars(self).update(settings, model=model)
        self.inputs = dict(np.load(Path(model).with_suffix(".npz")))
        self.vendor_options, self.output_names, self.device = {}, [], None

    def outside_stage(self):
        return contextlib.nullcontext()

    def refuse(self, message):
        raise RuntimeError(message)

    needs = refuse

    def note(self, *_, **__):
        pass

    artifact = compiled = note


folder, settings, *models = sys.argv[1:]
sys.path.insert(0, folder)
import driver  # noqa: E402

driver.warm_up()
for model in models:
    with contextlib.suppress(Exception):
        job = BareJob(model, json.loads(settings))
        built = driver.build(job, driver.load(job) if hasattr(driver, "load") else None)
        driver.execute(job, built, job.inputs)
