"""Drives ONNX Runtime on the CPU, with every graph optimisation on."""

from typing import Any, Dict


def warm_up() -> Dict[str, str]:
    import onnxruntime

    return {"onnxruntime": onnxruntime.__version__}


def run(job: Any) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 1
    with job.stage("compile"):
        session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])
    with job.stage("run"):
        outputs = session.run(None, job.inputs)
    job.ran(outputs)
