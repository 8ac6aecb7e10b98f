"""Drives ONNX Runtime on the CPU, by default with every graph optimisation on."""

from typing import TYPE_CHECKING, Any, Dict

if TYPE_CHECKING:
    from opmatrix import Job


def warm_up() -> Dict[str, str]:
    import onnxruntime

    return {"onnxruntime": onnxruntime.__version__}


def build(job: "Job", loaded: None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    level = job.vendor_options.get("graph_optimization_level", "ORT_ENABLE_ALL")
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 1
    disabled = job.vendor_options.get("disabled_optimizers")
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(job.model, options, providers, disabled_optimizers=disabled)


def execute(job: "Job", session: Any, inputs: Dict[str, Any]) -> Any:
    return session.run(None, inputs)
