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


def run(job: Any) -> None:
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    model = onnx.load(job.model)
    target = tvm.target.Target(job.options["target"])
    with job.stage("load"):
        module = from_onnx(model)
    with job.stage("compile"):
        module = relax.transform.DecomposeOpsForInference()(module)
        if target.kind.name == "llvm":
            executable = tvm.compile(module, target)
        else:
            with target:  # A GPU needs the scheduling passes of its own pipeline.
                pipeline = relax.get_default_pipeline(target)
                executable = tvm.compile(module, target, relax_pipeline=pipeline)
    if not job.options["run"]:
        job.compiled()
        return
    with job.stage("run"):
        machine = relax.VirtualMachine(executable, tvm.cpu())
        outputs = _arrays(machine["main"](*map(tvm.runtime.tensor, job.inputs.values())))
    job.ran(outputs)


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
