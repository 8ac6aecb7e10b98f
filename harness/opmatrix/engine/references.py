"""Answers the judge's questions about a model, by running it on the reference runtimes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import onnx

from opmatrix.engine.judge.expectations import Outputs
from opmatrix.executors.runtime import ReferenceFailure, Runtime, RuntimeName
from opmatrix.graphs.nodes import all_nodes, attributes, opset_of
from opmatrix.graphs.origins import Origins, trace_origins
from opmatrix.graphs.randomness import random_outputs
from opmatrix.records.case import Array, NumberFormat, Sample

if TYPE_CHECKING:
    from opmatrix.engine.rounded_runs import RoundedRuns

_RUNTIMES: tuple[RuntimeName, ...] = ("onnxruntime", "onnx.reference")
# onnxruntime has missed an output if it is off by this share of it.
_MISSED_SHARE = 1e-3
_KEPT_SETS = 16
_SMALL_BYTES = 2 << 20


class References:
    """What one sample should give. Each answer is computed once, when the judge first needs it."""

    def __init__(self, runtime: Runtime, sample: Sample, first: "References | None" = None) -> None:
        """`first` is of the same model on other inputs, and has what doesn't depend on them."""
        self._runtime, self.sample, self._first = runtime, sample, first
        self.model: onnx.ModelProto = first.model if first else onnx.load_from_string(sample.model)
        self.output_names = [value.name for value in self.model.graph.output]
        self._answers: dict[RuntimeName, Outputs | ReferenceFailure] = {}
        self._rounded_runs: dict[NumberFormat, list[Outputs]] = {}
        self._kept: dict[object, References] = {}

    def on_inputs(self, inputs: Mapping[str, Array]) -> "References":
        """The first few small ones are kept, since a search judges each of its builds on them."""
        first = self._first or self
        references = References(self._runtime, replace(self.sample, inputs=inputs), first)
        if sum(each.nbytes for each in (*inputs.values(), *(first.outputs or ()))) > _SMALL_BYTES:
            return references
        key = tuple((name, each.shape, each.tobytes()) for name, each in inputs.items())
        if len(first._kept) < _KEPT_SETS:
            return first._kept.setdefault(key, references)
        return first._kept.get(key, references)

    def answer(self, name: RuntimeName) -> Outputs | ReferenceFailure:
        if name not in self._answers:
            try:
                self._refuse_misread(name)
                self._answers[name] = self._runtime.run(name, self.sample)
            except ReferenceFailure as failure:
                self._answers[name] = failure
        return self._answers[name]

    def _refuse_misread(self, name: RuntimeName) -> None:
        for node in all_nodes(self.model.graph) if name == "onnx.reference" else ():
            if _is_misread(node, opset_of(self.model) or 0):
                raise ReferenceFailure(f"{name} departs from the standard on this {node.op_type}")

    def _outputs_of(self, name: RuntimeName) -> Outputs | None:
        answer = self.answer(name)
        return None if isinstance(answer, ReferenceFailure) else answer

    @property
    def runtime_name(self) -> RuntimeName | None:
        """The first reference that runs the model."""
        return next((name for name in _RUNTIMES if self._outputs_of(name) is not None), None)

    @property
    def outputs(self) -> Outputs | None:
        if self.sample.expected is not None:
            return self.sample.expected
        return self._outputs_of(self.runtime_name or _RUNTIMES[0])

    @property
    def failure(self) -> str:
        return "" if self.outputs is not None else str(self.answer(_RUNTIMES[0]))

    @property
    def has_second_opinion(self) -> bool:
        return self.sample.expected is None and self.runtime_name == _RUNTIMES[0]

    @property
    def second_opinion(self) -> Outputs | None:
        return self._outputs_of(_RUNTIMES[1])

    @cached_property
    def undecided(self) -> dict[str, str]:
        """By name, the outputs that chance decides, each with the reason."""
        found = random_outputs(self.model, self.sample.inputs)
        return {name: f"{operator} is random" for name, operator in found.items()}

    @cached_property
    def origins(self) -> list[Origins]:
        return trace_origins(self.sample, self.model, self._run_variant)

    def is_residue(self, index: int) -> bool:
        """Whether the case expects a value that fp32 can't compute, such as log(1 + 1e-8):
        onnxruntime misses it too, and by less than the last bit of the inputs."""
        if self.sample.expected is None or not (outputs := self._outputs_of("onnxruntime")):
            return False
        computed, wanted = outputs[index], self.sample.expected[index]
        if wanted.dtype.kind != "f" or computed.shape != wanted.shape:
            return False
        floats = (array for array in self.sample.inputs.values() if array.dtype.kind == "f")
        largest = max((np.abs(a).max(initial=0, where=np.isfinite(a)) for a in floats), default=0)
        missed_by = np.abs(computed - wanted).max(initial=0)
        last_bit = float(largest) * float(np.finfo(np.float32).eps)
        return bool(_MISSED_SHARE * np.abs(wanted).max(initial=0) < missed_by <= last_bit)

    @cached_property
    def calibrated_sizes(self) -> Outputs | None:
        if self._first:
            return self._first.calibrated_sizes
        sets = self.sample.given_calibration
        if not sets or self.outputs is None:
            return None
        largest = tuple(np.zeros_like(output) for output in self.outputs)
        for number in range(len(sets)):
            run = self._run_variant(replace(self.sample, inputs=sets.load(number))) or largest
            largest = tuple(
                np.fmax(np.abs(old), np.abs(new))
                if old.shape == new.shape and old.dtype.kind == "f"
                else old
                for old, new in zip(largest, run, strict=True)
            )
        return largest

    @property
    def is_users_data(self) -> bool:
        return self.sample.inputs_from == "given" and self.sample.expected is None

    def rounded_runs(self, number_format: NumberFormat) -> Sequence[Outputs]:
        if number_format not in self._rounded_runs:
            runs = self.rounding.runs(self.sample.inputs, number_format)
            self._rounded_runs[number_format] = list(map(self._around_own_outputs, runs))
        return self._rounded_runs[number_format]

    def _around_own_outputs(self, run: Outputs) -> Outputs:
        """Where the case has outputs of its own, only what rounding moves may differ from them."""
        if self.sample.expected is None or not self.runtime_name:
            return run
        exact = self._outputs_of(self.runtime_name) or run
        return tuple(map(_moved_like, self.sample.expected, run, exact))

    @cached_property
    def rounding(self) -> "RoundedRuns":
        if self._first:
            return self._first.rounding
        # Its imports take half a second, and a model that passes by the plain limit needs none.
        from opmatrix.engine.rounded_runs import RoundedRuns

        return RoundedRuns(self.sample, self.model, self._run_variant)

    def _run_variant(self, variant: Sample) -> Outputs | None:
        """Runs an edited form of the model on the reference that runs the model itself."""
        try:
            return self._runtime.run(self.runtime_name, variant) if self.runtime_name else None
        except ReferenceFailure:
            return None


def _is_misread(node: onnx.NodeProto, opset: int) -> bool:
    """Whether onnx.reference is known to get this node wrong. It would excuse a toolchain that
    makes the same mistake, or with onnxruntime silent accuse one that doesn't."""
    match node.op_type:
        case "Softmax" | "LogSoftmax" | "Hardmax":  # It doesn't flatten from `axis` on.
            return opset < 13 and attributes(node).get("axis") != -1
        case "BatchNormalization":  # It uses the batch's own mean and variance.
            return opset < 14
        case "ConvTranspose":  # Every group gets the first group's bias.
            return attributes(node).get("group", 1) > 1 and any(node.input[2:])
        case "RoiAlign":  # It shifts by half a pixel, as later opsets do.
            return opset < 16
        case "Unsqueeze":  # It inserts the axes one by one.
            axes = attributes(node).get("axes", [])
            return bool(axes != sorted(axes))
        case "LSTM" | "GRU":  # It ignores these attributes.
            return not attributes(node).keys().isdisjoint({"clip", "activations"})
    return False


def _moved_like(own: Array, rounded: Array, exact: Array) -> Array:
    """The case's own output, moved as far as rounding has moved the reference's."""
    if not own.shape == rounded.shape == exact.shape:
        return own
    with np.errstate(all="ignore"):
        moved = own + (rounded - exact) if own.dtype.kind == "f" else rounded
    return np.where(rounded == exact, own, moved)
