"""The two questions that a rewritten model must pass: does it mean the same, and do better?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx

from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.outputs import compare, has_no_number
from opmatrix.graphs.inputs import other_inputs
from opmatrix.records.case import Array, Sample
from opmatrix.records.result import Result, Status
from opmatrix.searches.shared.trials import Trials, digest


def works(result: Result) -> bool:
    """Whether the toolchain took the model and got nothing wrong, however slowly it may run."""
    return result.status in (Status.PASS, Status.DISPUTED, Status.FALLBACK)


def is_better(new: Result, old: Result) -> bool:
    """No failure is better than another, so a refusal is never traded for wrong numbers."""
    return works(new) and (not works(old) or left_behind(new) < left_behind(old))


def is_no_worse(new: Result, old: Result, may_leave_more: bool = False) -> bool:
    """Of a column that a change was not made for."""
    if not works(old):
        return new.status.is_verdict and (
            new.status is not Status.MISMATCH or new.status is old.status
        )
    return works(new) and (may_leave_more or left_behind(new) <= left_behind(old))


def left_behind(result: Result) -> int:
    return max(len(result.cpu_nodes), result.status is Status.FALLBACK)


@dataclass(frozen=True)
class Difference:
    # Why a model can't stand for the original; empty if it can.
    problem: str = ""
    # Largest difference over largest expected magnitude, on any of the inputs.
    error: float = 0


class EquivalenceCheck:
    """What the reference makes of a model, on its own inputs and on seeded ones."""

    def __init__(self, sample: Sample, trials: Trials, more_inputs: int = 0) -> None:
        self._trials = trials
        model = onnx.load_model_from_string(sample.model)
        own = replace(sample, expected=None)
        runnable = {digest(own): trials.references(own)}
        for seed in range(1, 1 + more_inputs):
            for inputs in other_inputs(model, sample.inputs, seed):
                other = trials.references(replace(own, inputs=inputs))
                if other.outputs is not None and not any(map(has_no_number, other.outputs)):
                    runnable[digest(other.sample)] = other
                    break
        self._expected = [each for each in runnable.values() if each.outputs is not None]
        self.input_sets = len(self._expected)

    def difference(self, *parts: Sample) -> Difference:
        """Of one model, or of a chain of them between which tensors pass by name."""
        if not self._expected:
            return Difference("the reference can't run this part, so it can't be compared")
        largest = 0.0
        for references in self._expected:
            inputs = references.sample.inputs
            actual = self._run(parts, inputs, references.output_names)
            if actual is None:
                return Difference("the reference can't run the changed model")
            halves = any(array.dtype == "float16" for array in (*inputs.values(), *actual))
            comparison = compare(actual, references, Criteria("fp16" if halves else "fp32"))
            if wrong := comparison.worst:
                return Difference(f"it changes the outputs: {wrong.name!r} {wrong.note}")
            if skipped := next((each for each in comparison.outputs if not each.compared), None):
                return Difference(f"output {skipped.name!r} can't be compared: {skipped.note}")
            largest = max(largest, comparison.error or 0)
        return Difference(error=largest)

    def _run(
        self, parts: Sequence[Sample], inputs: Mapping[str, Array], names: Sequence[str]
    ) -> tuple[Array, ...] | None:
        tensors = dict(inputs)
        for part in parts:
            if not tensors.keys() >= part.inputs.keys():
                return None
            outputs = self._trials.reference(
                replace(part, inputs={name: tensors[name] for name in part.inputs})
            )
            if outputs is None:
                return None
            declared = onnx.load_model_from_string(part.model).graph.output
            tensors.update(zip((value.name for value in declared), outputs, strict=True))
        return tuple(tensors[name] for name in names) if tensors.keys() >= set(names) else None
