"""The driver's contract: everything that a `driver.py` is given, and all it can report.

A driver defines two functions:

    warm_up() -> dict   Import the toolchain, once, in the process that every cell is forked from.
                        It never touches a model. The dict (versions, as text) goes into bundles.
                        Raising makes the version's cells `unavailable`.
    run(job) -> None    Drive one cell, and end with `job.compiled` or `job.ran`.

Only what happens inside `with job.stage(...)` can be held against the vendor. An exception outside
a stage is ours, and so is a NameError, TypeError or the like raised by the driver's own lines.
"""

import contextlib
import json
import os
from collections import OrderedDict
from typing import Any, Dict, Iterator, List, Mapping, NoReturn, Optional, Sequence, Tuple, Union

import numpy as np

CALIBRATION_SAMPLES = 4


def calibration_samples(inputs: Dict[str, Any]) -> List[Dict[str, Any]]:
    """The inputs, then seeded shuffles, which keep each valid range."""
    rng = np.random.RandomState(0)
    samples = [inputs]
    for _ in range(CALIBRATION_SAMPLES - 1):
        sample = OrderedDict(inputs)
        for name, array in inputs.items():
            if array.dtype.kind == "f":
                sample[name] = rng.permutation(array.ravel()).reshape(array.shape)
        samples.append(sample)
    return samples


class Stop(BaseException):
    """Ends a cell early. Not an Exception, so that no vendor's handler swallows it."""

    def __init__(self, ending: str, message: str) -> None:
        super().__init__(message)
        self.ending = ending
        self.message = message


class Job:
    """One cell. The working folder is its own, and is deleted afterwards."""

    def __init__(self, request: Dict[str, Any], folder: str, journal: int) -> None:
        self.model: str = os.path.join(folder, "model", "model.onnx")
        self.target: str = request["target"]
        self.precision: str = request["precision"]
        # The target's options from the manifest. Each of its `files` is here as a path.
        self.options: Dict[str, Any] = dict(request["options"])
        for name in request["target_files"]:
            self.options[name] = os.path.join(folder, "target", name)
        # What the adapter's `prepare(model)` returned, if it has one.
        self.prepared: Any = request["prepared"]
        self.inputs: Dict[str, Any] = OrderedDict(
            (name, np.load(os.path.join(folder, "inputs", str(index)), allow_pickle=False))
            for index, name in enumerate(request["inputs"])
        )
        self.output_names: List[str] = request["outputs"]
        self._folder = folder
        self._journal = journal
        self._stages: List[str] = []
        self._raised_in_stage: Optional[BaseException] = None

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Wrap the vendor's calls of one stage: "load", "compile" or "run"."""
        self._stages.append(name)
        self._record(stage=name, in_stage=True)
        try:
            yield
        except BaseException as error:
            self._raised_in_stage = error
            self._stages.pop()
            self._record(in_stage=bool(self._stages))
            raise
        self._stages.pop()
        self._record(stage=(self._stages or [name])[-1], in_stage=bool(self._stages))

    def note(self, **facts: Any) -> None:
        """Pass JSON values to the adapter. They survive a crash."""
        self._record(notes=facts)

    def calibration(self) -> List[Dict[str, Any]]:
        """Samples for int8, each a dict like `inputs`."""
        return calibration_samples(self.inputs)

    def compiled(
        self, outputs: Optional[Sequence[Tuple[Optional[Sequence[int]], Optional[str]]]] = None
    ) -> None:
        """It built and was not run. `outputs` are the (shape, numpy type name) that the compiler
        declares, in the model's order; None, or a size of -1, is not compared."""
        self._record(depth="compiled")
        if outputs is not None:
            declared = [
                {"shape": None if shape is None else [int(size) for size in shape], "dtype": dtype}
                for shape, dtype in outputs
            ]
            self._record(declared=declared)

    def ran(self, outputs: Union[Sequence[Any], Mapping[str, Any]], emulated: bool = False) -> None:
        """It gave these arrays, in the model's order or by name; `emulated` if on the vendor's
        simulator. By name, an output that the toolchain left out is reported as missing."""
        if isinstance(outputs, Mapping):
            outputs = [outputs.get(name) for name in self.output_names]
        saved = []
        for index, array in enumerate(outputs):
            if isinstance(array, list) or (isinstance(array, np.ndarray) and array.dtype.hasobject):
                self.unavailable("an output is a sequence or text, which opmatrix can't compare")
            saved.append("" if array is None else str(index))
            if array is not None:
                with open(os.path.join(self._folder, "outputs", str(index)), "wb") as file:
                    np.save(file, np.asarray(array), allow_pickle=False)
        self._record(depth="emulated" if emulated else "executed", outputs=saved)

    def needs(self, extra: str) -> NoReturn:
        """This model needs one of the manifest's extras. The cell starts again with it, whatever
        the toolchain does with the exception that this raises."""
        self._record(needs=extra)
        raise Stop("unavailable", f"it needs {extra}")

    def refuse(self, message: str) -> NoReturn:
        """The vendor's call failed without raising, as by its return value."""
        raise Stop("refused", message)

    def unavailable(self, message: str) -> NoReturn:
        """This cell can't be tried here, through no fault of the vendor. Give the remedy."""
        raise Stop("unavailable", message)

    def fail(self, message: str) -> NoReturn:
        """The driver itself has failed: a harness error."""
        raise Stop("harness-error", message)

    def _began_in_stage(self, error: Optional[BaseException]) -> bool:
        while error is not None and error is not self._raised_in_stage:
            error = error.__context__
        return error is not None

    def _record(self, **event: Any) -> None:
        os.write(self._journal, json.dumps(event).encode() + b"\n")
