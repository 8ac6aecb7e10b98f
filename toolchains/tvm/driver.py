"""Drives TVM through Relax: import, compile, and run on the host or on PoCL."""

from typing import TYPE_CHECKING, Any, Dict, List

import driver_opencl

if TYPE_CHECKING:
    from opmatrix import Job


def warm_up() -> Dict[str, str]:
    import onnx
    import tvm
    import tvm.relax.frontend.onnx
    import tvm_ffi

    # Each cell would otherwise fill onnx's table of operators, and Python's of what is no Object.
    onnx.defs.has("Relu")
    for kind in (dict, list, tuple, str, int, float, bool):
        isinstance(kind(), tvm_ffi.Object)
    return {"tvm": tvm.__version__, "onnx": onnx.__version__}


def load(job: "Job") -> Any:
    import onnx
    from tvm.relax.frontend.onnx import from_onnx

    with job.outside_stage():
        model = onnx.load(job.model)
    return from_onnx(model)


def build(job: "Job", module: Any) -> Any:
    import tvm
    from tvm import relax

    with job.outside_stage():
        described, instruments = dict(job.options["target"]), []
        launch_tags: Dict[str, List[str]] = {}
        if _is_on_pocl(job):  # The kernels stay the same, and the code that calls them runs here.
            described["host"] = {"kind": "llvm"}
            instruments.append(driver_opencl.launch_recorder(launch_tags))
        target = tvm.target.Target(described)
    level = job.vendor_options.get("opt_level", 2)
    with tvm.transform.PassContext(opt_level=level, instruments=instruments):
        module = relax.transform.DecomposeOpsForInference()(module)
        if target.kind.name == "llvm" and "pipeline" not in job.vendor_options:
            executable = tvm.compile(module, target)
        else:
            with target:  # A GPU needs the scheduling passes of its own pipeline.
                executable = tvm.compile(module, target, relax_pipeline=_pipeline(job, target))
    if not (job.options["run"] or job.device):
        job.compiled()
    return (executable, launch_tags) if _is_on_pocl(job) else executable


def _is_on_pocl(job: "Job") -> bool:
    return bool(job.device == "emulator" and job.options["target"]["kind"] == "opencl")


def _pipeline(job: "Job", target: Any) -> Any:
    from tvm import relax

    if "pipeline" not in job.vendor_options:
        return relax.get_default_pipeline(target)
    try:
        return relax.get_pipeline(job.vendor_options["pipeline"])
    except (ValueError, TypeError) as error:
        job.reject_options(str(error))


def execute(job: "Job", executable: Any, inputs: Dict[str, Any]) -> List[Any]:
    import tvm
    from tvm import relax

    device = tvm.cpu()
    if _is_on_pocl(job):
        (executable, launch_tags), device = executable, tvm.device("opencl")
        with job.outside_stage():
            driver_opencl.take_over(job, executable.mod, launch_tags)
    machine = relax.VirtualMachine(executable, device)
    try:
        return _arrays(machine["main"](*(tvm.runtime.tensor(x, device) for x in inputs.values())))
    finally:
        for failure in driver_opencl.failures:
            job.fail(failure)


def save(job: "Job", executable: Any) -> str:
    """Object files in an archive need no linker, and so none for another processor."""
    path = "model.so" if job.options["run"] and not job.device else "model.tar"
    (executable[0] if _is_on_pocl(job) else executable).export_library(path)
    return path


def restore(job: "Job", path: str) -> Any:
    import tvm

    return tvm.runtime.load_module(path)


def _arrays(returned: Any) -> List[Any]:
    """Relax returns a tensor, a tuple, or for Shape and the like a value that is no tensor."""
    import numpy as np

    if hasattr(returned, "numpy"):
        return [returned.numpy()]
    if type(returned).__name__.startswith("Shape"):
        return [np.array(list(returned), np.int64)]
    if isinstance(returned, (bool, int, float)):
        return [np.array(returned)]
    return [array for each in returned for array in _arrays(each)]
