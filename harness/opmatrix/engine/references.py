"""Answers the judge's questions about a model, by running it on the reference runtimes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import onnx

from opmatrix.engine.judge.expectations import Outputs, SizesOverInputs
from opmatrix.executors.guest.job import with_state
from opmatrix.executors.runtime import ReferenceFailure, Runtime, RuntimeName
from opmatrix.graphs.reading.nodes import all_nodes, attributes, opset_of
from opmatrix.graphs.reading.origins import Origins, trace_origins
from opmatrix.graphs.reading.randomness import random_outputs
from opmatrix.records.case import Array, NumberFormat, Sample
from opmatrix.records.magnitudes import magnitude
from opmatrix.records.spool import Spool

if TYPE_CHECKING:
    from opmatrix.engine.rounded_runs import RoundedRuns
    from opmatrix.tasks.task import Task

_RUNTIMES: tuple[RuntimeName, ...] = ("onnxruntime", "onnx.reference")
# onnxruntime has missed an output if it is off by this share of it.
_MISSED_SHARE = 1e-3
# On so many inputs the usual noise of rounding is measured, and the usual size of the outputs.
_NOISE_SETS = 2
_SIZE_SETS = 9
# Up to so many small sets keep their rounded runs, as each column and build is judged on them.
_KEPT_SETS = 16
_SMALL_BYTES = 2 << 20
# The format, the run's number, and whether int8 is calibrated on the judged inputs.
RoundedKind = tuple[NumberFormat, int, bool]


class References:
    """What one sample should give. Each answer is computed once, when the judge first needs it."""

    def __init__(self, runtime: Runtime, sample: Sample, first: "References | None" = None) -> None:
        """`first` is of the same model on other inputs, and has what doesn't depend on them."""
        self._runtime, self.sample, self._first = runtime, sample, first
        self.model: onnx.ModelProto = first.model if first else onnx.load_from_string(sample.model)
        self.output_names = [value.name for value in self.model.graph.output]
        self._answers: dict[RuntimeName, Outputs | ReferenceFailure] = {}
        self._rounded_runs: dict[RoundedKind, Outputs | None] = {}
        self._kept: dict[int, References] = {}
        self._spool = Spool()
        # Its place in a sequence, and for each kind of rounded run the state that each step has.
        self._step = 0
        self._rounded_states: dict[RoundedKind, list[dict[str, Array]]] = {}

    def of_set(self, number: int) -> "References":
        """Of one of the sample's sets of inputs. onnxruntime runs each only once."""
        if not number or number in self._kept:
            return self._kept.get(number, self)
        sets = self.sample.given_sets
        assert sets
        other = References(self._runtime, replace(self.sample, inputs=sets.load(number)), self)
        other._step = number if self.sample.carried_state else 0
        if (known := self._spool.get(number)) is not None:
            other._answers[_RUNTIMES[0]] = known
        elif (outputs := other._outputs_of(_RUNTIMES[0])) is not None:
            self._spool.put(number, outputs)
        size = sum(each.nbytes for each in (*self.sample.inputs.values(), *(self.outputs or ())))
        is_small = size <= _SMALL_BYTES and len(sets) <= _KEPT_SETS
        if is_small or number in sets.spread(_NOISE_SETS):
            self._kept[number] = other
        return other

    def required_outputs(self) -> Outputs:
        if self.outputs is None:
            raise ReferenceFailure(self.failure)
        return self.outputs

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
        if self._first:
            return self._first.undecided
        found = random_outputs(self.model, self.sample.inputs)
        return {name: f"{operator} is random" for name, operator in found.items()}

    @cached_property
    def origins(self) -> list[Origins]:
        if self._first and _shapes(self._first.outputs) == _shapes(self.outputs):
            return self._first.origins
        return trace_origins(self.sample, self.model, self._run_variant)

    def is_residue(self, index: int) -> bool:
        """Whether the case expects a value that fp32 can't compute, such as log(1 + 1e-8):
        onnxruntime misses it too, and by less than the last bit of the inputs."""
        if self.sample.expected is None or not (outputs := self._outputs_of("onnxruntime")):
            return False
        computed, wanted = outputs[index], self.sample.expected[index]
        if wanted.dtype.kind != "f" or computed.shape != wanted.shape:
            return False
        missed_by = np.abs(computed - wanted).max(initial=0)
        last_bit = self.input_magnitude * float(np.finfo(np.float32).eps)
        return bool(_MISSED_SHARE * np.abs(wanted).max(initial=0) < missed_by <= last_bit)

    @property
    def input_magnitude(self) -> float:
        return max(map(magnitude, self.sample.inputs.values()), default=0)

    @cached_property
    def sizes_over_inputs(self) -> SizesOverInputs | None:
        if self._first:
            return self._first.sizes_over_inputs
        if not (sets := self.sample.all_input_sets) or (largest := self.outputs) is None:
            return None
        some, wanted = [], sets.spread(_SIZE_SETS)
        for number in range(len(sets)):
            if outputs := self.of_set(number).outputs:
                # An output whose shape follows the data has no sizes to share.
                largest = tuple(
                    np.fmax(np.abs(old), np.abs(new)) if old.shape == new.shape else np.zeros(0)
                    for old, new in zip(largest, outputs, strict=True)
                )
                if number in wanted:
                    some.append(outputs)
        return SizesOverInputs(largest, some)

    @property
    def yardsticks(self) -> Sequence["References"]:
        first = self._first or self
        sets = first.sample.given_sets
        some = map(first.of_set, sets.spread(_NOISE_SETS) if sets else [0])
        return [each for each in some if each.outputs is not None]

    @cached_property
    def task(self) -> "Task | None":
        """The user's own, or one that is plain from the model. Only the whole model has one."""
        request, sets = self.sample.task, self.sample.given_sets
        if not (request and sets and request.outputs == tuple(self.output_names)):
            return None
        from opmatrix.engine.tail_task import task_after
        from opmatrix.tasks.choice import choose_task

        if request.tail and self.outputs:
            return task_after(request.tail, self.sample, self.outputs, self._run_variant)
        return choose_task(self.sample, self.model, self.outputs) if self.outputs else None

    @property
    def is_users_data(self) -> bool:
        return self.sample.inputs_from == "given" and self.sample.expected is None

    def rounded_runs(
        self, number_format: NumberFormat, on_judged_inputs: bool = False
    ) -> Iterator[Outputs]:
        # A calibration that opmatrix makes up is of the judged inputs already.
        on_judged_inputs &= number_format == "int8" and bool(self.sample.given_calibration)
        for number in count():
            if (key := (number_format, number, on_judged_inputs)) not in self._rounded_runs:
                state = (self._first or self)._rounded_state(key, self._step)
                run = self.rounding.run({**self.sample.inputs, **state}, *key)
                self._rounded_runs[key] = run and self._around_own_outputs(run)
            if not (run := self._rounded_runs[key]):
                return
            yield run

    def _rounded_state(self, kind: RoundedKind, step: int) -> dict[str, Array]:
        """What rounding has built up before this step of a sequence."""
        states, sets = self._rounded_states.setdefault(kind, [{}]), self.sample.given_sets
        while sets and len(states) <= step:
            inputs = {**sets.load(len(states) - 1), **states[-1]}
            if not (run := self.rounding.run(inputs, *kind)):
                return {}
            fed = with_state(inputs, self.sample.state, self.output_names, run)
            states.append({name: fed[name] for name in self.sample.state.values()})
        return states[step]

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


def _shapes(outputs: Outputs | None) -> list[tuple[int, ...]]:
    return [output.shape for output in outputs or ()]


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
