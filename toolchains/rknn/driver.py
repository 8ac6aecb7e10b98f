"""Drives rknn-toolkit2: load, build, export, then the host simulator."""

import contextlib
import functools
import importlib.util
import platform
import sys
import types
from typing import Any, Dict, List, Tuple

import numpy as np

# Imported during each build; doing it once here makes a cell several times quicker.
_LATE_IMPORTS = (
    "onnxruntime",
    "pkg_resources",
    "multiprocessing.reduction",
    "multiprocessing.synchronize",
    "multiprocessing.util",
    "queue",
    "encodings.cp437",
)
# The cell that is running, which the placeholder must tell.
_jobs: List[Any] = []


class _Placeholder(types.ModuleType):
    """Stands in for torch, which the toolkit imports and seldom calls for ONNX."""

    def __getattr__(self, name: str) -> Any:
        if _jobs and not name.startswith("__"):
            _jobs[0].needs("torch")
        raise AttributeError(name)


class _NoGrad(contextlib.ContextDecorator):
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def _stand_in_for_torch() -> None:
    torch, layers = _Placeholder("torch"), _Placeholder("torch.nn")
    vars(layers).update(Module=type("Module", (), {}))
    vars(torch).update(Tensor=type("Tensor", (), {}), no_grad=_NoGrad, nn=layers)
    sys.modules.update({"torch": torch, "torch.nn": layers})


def warm_up() -> Dict[str, str]:
    libraries = ["numpy", "onnx", "onnxruntime"]
    if importlib.util.find_spec("torch"):
        libraries.append("torch")
        importlib.import_module("torch")  # First, as it brings the newer C++ runtime.
    else:
        _stand_in_for_torch()
    importlib.import_module("rknn.api")
    for name in _LATE_IMPORTS:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    sys.modules["onnx"].defs.has("Relu")  # Fills its table of operators, as each cell else would.
    # Each RKNN() asks this, which starts the program `file`.
    vars(platform)["architecture"] = functools.lru_cache(maxsize=None)(platform.architecture)
    platform.architecture()
    return {name: importlib.import_module(name).__version__ for name in libraries}


def run(job: Any) -> None:
    from rknn.api import RKNN

    def expect_zero(call: str, status: Any) -> None:
        if status != 0:
            job.refuse(f"{call} returned {status}")

    _jobs.append(job)
    with job.stage("load"):
        rknn = RKNN(verbose=True)
        expect_zero("config", rknn.config(target_platform=job.target) or 0)
        expect_zero("load_onnx", rknn.load_onnx(job.model))
    quantize = job.precision == "int8"
    dataset = _write_dataset(job, _kept_names(job, rknn)[0]) if quantize else None
    with job.stage("compile"):
        expect_zero("build", rknn.build(do_quantization=quantize, dataset=dataset))
        expect_zero("export_rknn", rknn.export_rknn("model.rknn"))
    input_names, output_names = _kept_names(job, rknn)
    # load_onnx has turned float64 into float32, and the simulator takes only that.
    arrays = [job.inputs[name] for name in input_names]
    inputs = [a.astype(np.float32) if a.dtype == np.float64 else a for a in arrays]
    with job.stage("run"):
        expect_zero("init_runtime", rknn.init_runtime())
        outputs = rknn.inference(inputs, data_format=["nchw"] * len(inputs))
        if outputs is None:
            job.refuse("inference returned None")
    is_named = len(outputs) == len(output_names)
    job.ran(dict(zip(output_names, outputs)) if is_named else outputs, emulated=True)


def _kept_names(job: Any, rknn: Any) -> Tuple[List[str], List[str]]:
    """Of the inputs and the outputs. The toolkit drops an input whose values nothing reads, and an
    output that is constant, an input, or a copy of another. Only its own graph says which."""
    graph = getattr(getattr(rknn.rknn_base, "ir", None), "graph", None)
    inputs = [value.name for value in getattr(graph, "input", ())]
    outputs = [value.name for value in getattr(graph, "output", ())]
    return (
        inputs if graph and set(inputs) <= set(job.inputs) else list(job.inputs),
        outputs if graph and set(outputs) <= set(job.output_names) else job.output_names,
    )


def _write_dataset(job: Any, names: List[str]) -> str:
    with open("dataset.txt", "w") as dataset:
        for row, sample in enumerate(job.calibration()):
            paths = [f"calibration-{row}-{column}.npy" for column in range(len(names))]
            for path, name in zip(paths, names):
                np.save(path, sample[name])
            dataset.write(" ".join(paths) + "\n")
    return "dataset.txt"
