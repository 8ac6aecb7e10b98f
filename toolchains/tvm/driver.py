"""Drives TVM through Relax: import, compile, and on the host run."""

from typing import Any, Dict, List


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


def load(job: Any) -> Any:
    import onnx
    from tvm.relax.frontend.onnx import from_onnx

    with job.outside_stage():
        model = onnx.load(job.model)
    return from_onnx(model)


def build(job: Any, module: Any) -> Any:
    import tvm
    from tvm import relax

    with job.outside_stage():
        target = tvm.target.Target(job.options["target"])
    with tvm.transform.PassContext(opt_level=job.vendor_options.get("opt_level", 2)):
        module = relax.transform.DecomposeOpsForInference()(module)
        if target.kind.name == "llvm" and "pipeline" not in job.vendor_options:
            executable = tvm.compile(module, target)
        else:
            with target:  # A GPU needs the scheduling passes of its own pipeline.
                executable = tvm.compile(module, target, relax_pipeline=_pipeline(job, target))
    if not job.options["run"]:
        job.compiled()
    return executable


def _pipeline(job: Any, target: Any) -> Any:
    from tvm import relax

    if "pipeline" not in job.vendor_options:
        return relax.get_default_pipeline(target)
    try:
        return relax.get_pipeline(job.vendor_options["pipeline"])
    except (ValueError, TypeError) as error:
        job.reject_options(str(error))


def execute(job: Any, executable: Any, inputs: Dict[str, Any]) -> List[Any]:
    import tvm
    from tvm import relax

    machine = relax.VirtualMachine(executable, tvm.cpu())
    return _arrays(machine["main"](*map(tvm.runtime.tensor, inputs.values())))


def save(job: Any, executable: Any) -> str:
    """Object files in an archive need no linker, and so none for another processor."""
    path = "model.so" if job.options["run"] else "model.tar"
    executable.export_library(path)
    return path


def restore(job: Any, path: str) -> Any:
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
