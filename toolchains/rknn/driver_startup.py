"""Imports rknn-toolkit2, with a placeholder for torch, which it seldom calls for ONNX."""

import contextlib
import functools
import importlib
import importlib.util
import platform
import sys
import types
from typing import TYPE_CHECKING, Any, Dict, List

if TYPE_CHECKING:
    from opmatrix import Job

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
# The job that is running, which the placeholder tells when torch is needed after all.
jobs: List["Job"] = []


class _Placeholder(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if jobs and not name.startswith("__"):
            jobs[0].needs("torch")
        raise AttributeError(name)


class _NoGrad(contextlib.ContextDecorator):
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def import_toolkit() -> Dict[str, str]:
    """Returns the versions of the libraries under it."""
    libraries = ["numpy", "onnx", "onnxruntime"]
    if importlib.util.find_spec("torch"):
        libraries.append("torch")
        importlib.import_module("torch")  # First, as it may bring a newer C++ runtime.
    else:
        torch, layers = _Placeholder("torch"), _Placeholder("torch.nn")
        vars(layers).update(Module=type("Module", (), {}))
        vars(torch).update(Tensor=type("Tensor", (), {}), no_grad=_NoGrad, nn=layers)
        sys.modules.update({"torch": torch, "torch.nn": layers})
    importlib.import_module("rknn.api")
    for name in _LATE_IMPORTS:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    sys.modules["onnx"].defs.has("Relu")  # Fills its table of operators, as each cell else would.
    # Each RKNN() asks this, which starts the program `file`.
    vars(platform)["architecture"] = functools.lru_cache(maxsize=None)(platform.architecture)
    platform.architecture()
    return {name: importlib.import_module(name).__version__ for name in libraries}
