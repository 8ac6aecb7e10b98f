"""Drives TensorRT-RTX: parse, then build an engine ahead of time, which needs no GPU."""

import ctypes
from typing import TYPE_CHECKING, Any, Dict, List, Tuple

if TYPE_CHECKING:
    from opmatrix import Job

_NUMPY_NAMES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "BOOL": "bool"}
_NUMPY_NAMES.update({name: name.lower() for name in ("INT8", "UINT8", "INT32", "INT64")})


def warm_up() -> Dict[str, str]:
    import tensorrt_rtx

    return {"tensorrt_rtx": tensorrt_rtx.__version__}


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _pin_shape_inputs(job: "Job", builder: Any, network: Any, config: Any) -> None:
    """The builder must be told the range of an input whose values decide a shape."""
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    names = [each.name for each in inputs if each.is_shape_tensor]
    if names:
        profile = builder.create_optimization_profile()
        for name in names:
            values = [int(value) for value in job.inputs[name].ravel()]
            profile.set_shape_input(name, values, values, values)
        config.add_optimization_profile(profile)


def _set_options(job: "Job", config: Any) -> None:
    import tensorrt_rtx as trt

    options = job.vendor_options
    for key, apply in (("flags", config.set_flag), ("clear_flags", config.clear_flag)):
        for name in options.get(key, ()):
            if not hasattr(trt.BuilderFlag, name):
                job.reject_options(f"BuilderFlag has only {', '.join(trt.BuilderFlag.__members__)}")
            apply(getattr(trt.BuilderFlag, name))
    if "builder_optimization_level" in options:
        config.builder_optimization_level = options["builder_optimization_level"]


def _start(job: "Job") -> Tuple[Any, ...]:
    """The builder and what it makes. Their logger comes last, and must outlive them."""
    import tensorrt_rtx as trt

    job.note(cuda=_has_cuda_driver())
    errors: List[str] = []

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.INFO):
                print(f"[{severity.name}] {message}")
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                errors.append(message)
                job.note(errors=errors[:20])

    logger = Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(getattr(trt.ComputeCapability, job.target.upper()), 0):
        job.unavailable(f"this version doesn't build for {job.target}")
    _set_options(job, config)
    del errors[:]
    return builder, network, config, parser, logger


def load(job: "Job") -> Tuple[Any, ...]:
    with job.outside_stage():
        objects = _start(job)
    parser = objects[3]
    if not parser.parse_from_file(job.model):
        job.refuse(parser.get_error(0).desc() if parser.num_errors else "the parser failed")
    return objects


def build(job: "Job", objects: Tuple[Any, ...]) -> Tuple[Any, ...]:
    builder, network, config = objects[:3]
    with job.outside_stage():
        _pin_shape_inputs(job, builder, network, config)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        job.refuse("the builder returned no engine")
    with open("model.engine", "wb") as file:
        file.write(engine)
    job.artifact("model.engine")
    outputs = [network.get_output(index) for index in range(network.num_outputs)]
    job.compiled([(list(each.shape), _NUMPY_NAMES.get(each.dtype.name)) for each in outputs])
    return objects
