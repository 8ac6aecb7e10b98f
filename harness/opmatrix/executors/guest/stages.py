"""Leads a driver through the stages of one cell.

A driver defines `warm_up`, and a function for each stage that its toolchain has:

    warm_up() -> dict                 Import the toolchain, once. It never touches a model. The dict
                                      (versions, as text) goes into bundles.
    convert(job) -> path              Turn the ONNX file into what the vendor takes. Optional.
    run_converted(job, inputs)        Give the outputs of `job.converted` on the CPU, so that a
                                      converter's fault is known as such. Optional.
    load(job) -> loaded               Give the model to the toolchain. Optional.
    build(job, loaded) -> built       Compile it.
    execute(job, built, inputs)       Give the outputs, in order or by name. Called for each set of
                                      inputs, unless `build` has called `job.compiled`.
    save(job, built) -> path          Write the artifact, if `build` doesn't. Optional.
    restore(job, path) -> built       Open a saved artifact, so that it need not be compiled again.
    inspect(job, built, inputs)       Give (name, values as built, the toolchain's own exact values)
                                      for each inner tensor. Optional.

`EMULATED = True` says that `execute` uses a simulator. `RUNS_IN_FORKS = True` says that forks may
call it at the same time, as it writes no file. A driver may define `run(job)` in place of all
these, and mark its stages with `job.stage`.
"""

import contextlib
import os
import time
from typing import Any, Dict

from .helpers import Helpers
from .job import Job

# A build that takes longer than this is worth keeping, though nobody asked for the artifact.
_SLOW_BUILD_SECONDS = 2


def drive(driver: Any, job: Job, task: str) -> None:
    if task == "convert":
        _convert(driver, job)
        job.artifact(job.converted or job.fail("convert returned no path"))
        job.compiled()
    elif hasattr(driver, "build"):
        _in_stages(driver, job, task)
    else:
        _as_one_function(driver, job)


def _convert(driver: Any, job: Job) -> None:
    with job.stage("convert"):
        job.converted = driver.convert(job)
    if job.converted and hasattr(driver, "run_converted"):
        for number, inputs in enumerate(job._input_sets("converted")):
            with job.stage("convert"):
                outputs = driver.run_converted(job, inputs)
            if outputs is None:
                return
            job._record(converted_outputs={number: job._save_all(f"converted{number}", outputs)})


def _in_stages(driver: Any, job: Job, task: str) -> None:
    if os.path.exists(job._saved_artifact):
        built = driver.restore(job, job._saved_artifact)
    else:
        built = _build(driver, job)
    if job._request["only_builds"] and not job._is_only_compiled:
        job._record(awaits_runner=True)
        job.compiled()
    if job._is_only_compiled or not hasattr(driver, "execute"):
        if not job._is_only_compiled:
            job.compiled()
        return
    _execute_each_set(driver, job, built)
    if task == "inspect" and hasattr(driver, "inspect"):
        job._save_layers(driver.inspect(job, built, job.inputs))


def _execute_each_set(driver: Any, job: Job, built: Any) -> None:
    emulated = getattr(driver, "EMULATED", False) or job.device == "emulator"

    def execute(inputs: Dict[str, Any]) -> Any:
        with job.stage("run"):
            outputs = driver.execute(job, built, inputs)
        return job.fail("execute returned no outputs") if outputs is None else outputs

    with contextlib.closing(Helpers(job, execute)) as helpers:
        for number, inputs in enumerate(job._input_sets()):
            began = time.process_time()
            saved = helpers.finished(number) or job._save_all(str(number), execute(inputs))
            job._record_outputs(saved, emulated)
            # The first run also starts the simulator, so only the second tells what one takes.
            if number == 1 and getattr(driver, "RUNS_IN_FORKS", False) and not job.device:
                helpers.start(number + 1, time.process_time() - began, saved)


def _build(driver: Any, job: Job) -> Any:
    began = time.process_time()
    if hasattr(driver, "convert") and job.converted is None:
        _convert(driver, job)
    loaded = None
    if hasattr(driver, "load"):
        with job.stage("load"):
            loaded = driver.load(job)
    with job.stage("compile"):
        built = driver.build(job, loaded)
    can_restore = hasattr(driver, "restore") and not job._is_only_compiled
    is_slow = time.process_time() - began > _SLOW_BUILD_SECONDS
    if hasattr(driver, "save") and job._keeps_artifact:
        job.artifact(driver.save(job, built) or job.fail("save returned no path"))
    elif can_restore and job._request["caches_artifact"] and is_slow:
        # Only for the cache, so a machine that lacks a linker loses nothing but time.
        with contextlib.suppress(Exception):
            job._record(unasked_artifact=os.path.abspath(driver.save(job, built)))
    job._record(can_restore=can_restore)
    return built


def _as_one_function(driver: Any, job: Job) -> None:
    """Such a driver can't run what it has built again, so each set of inputs is a new build."""
    for inputs in job._input_sets():
        job.inputs = inputs
        driver.run(job)
        if job._is_only_compiled:
            return
