"""`FIXED.build.py`: one file that builds a model with the driver's own functions, and runs it."""

from pathlib import PurePath

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.records.column import Column
from opmatrix.searches.shared.driver_calls import STAND_IN, driver_calls, job_settings

# The names that `_SCRIPT` binds before it calls the driver.
_OWN_NAMES = ("BuildJob", "HERE", "driver", "job", "scratch")
_SCRIPT = """\
import os
import shutil
import sys
import tempfile
import types

import numpy as np

HERE = os.getcwd()
for name in {modules!a}:  # These modules are all in this file.
    sys.modules[name] = sys.modules[__name__]

{sources}

class BuildJob(ScriptJob):
    model = os.path.join(HERE, {model!a})
{settings}

driver = types.SimpleNamespace({functions})
job = BuildJob(np.load({inputs!a}))
with tempfile.TemporaryDirectory() as scratch:  # The toolchain's files must replace none of yours.
    os.chdir(scratch)
    outputs = dict(zip(job.output_names, call_driver(driver, job) or ()))
    if job.artifact_path:
        suffix = os.path.splitext(job.artifact_path)[1]
        if suffix in (".onnx", ".npz", ".toml"):  # The model's own files have these.
            suffix = ".built" + suffix
        shutil.copyfile(job.artifact_path, os.path.join(HERE, {stem!a} + suffix))
    os.chdir(HERE)
inputs = job.inputs
"""
_CALIBRATION = """
    def each_calibration_sample(self):
        dataset = os.path.join(HERE, {dataset!a})
        with open(dataset) as rows:
            for row in rows:
                paths = [os.path.join(os.path.dirname(dataset), name) for name in row.split()]
                yield dict(zip(self.inputs, map(np.load, paths)))
"""


def build_script(
    toolchain: Toolchain,
    column: Column,
    *,
    model: str,
    inputs: str,
    output_names: list[str],
    dataset: str | None,
) -> str:
    """It leaves the arrays that it fed in `inputs` and the results in `outputs`, both by name.
    Empty if the build needs more than these files, or the driver's modules don't fit in one."""
    needs_more = toolchain.converter or toolchain.targets[column.target].files
    if needs_more or hasattr(toolchain.adapter, "prepare") or not toolchain.driver_files:
        return ""
    calls = driver_calls(toolchain, ["save", "execute"])
    parts = [*calls.siblings.values(), calls.own, STAND_IN]
    meanings = dict.fromkeys(_OWN_NAMES, "")
    for name, meaning in (each for part in parts for each in part.names.items()):
        if meanings.setdefault(name, meaning) != meaning:
            return ""
    values = job_settings(toolchain, column, output_names)
    settings = "".join(f"    {name} = {value!a}\n" for name, value in values.items())
    return _SCRIPT.format(
        modules=list(calls.siblings),
        sources="\n\n".join(part.text for part in parts),
        model=model,
        settings=settings + (_CALIBRATION.format(dataset=dataset) if dataset else ""),
        functions=", ".join(f"{name}={name}" for name in calls.functions),
        inputs=inputs,
        stem=PurePath(model).stem,
    )
