"""One way to build a model against a loss of precision, and how well it does on the user's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.outputs import compare
from opmatrix.graphs.division import Division
from opmatrix.records.case import Array, Case, Cell, InputSets, Sample, form_of
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.searches.fix.checks import works
from opmatrix.searches.shared.layers import output_error
from opmatrix.searches.shared.trials import Trials, digest

# Each is judged for every build, so only a few of the calibration's help to choose.
_BORROWED_SETS = 4


@dataclass(frozen=True)
class BuildPlan:
    """What differs from the user's own model and options."""

    sample: Sample
    options: Mapping[str, Any] = field(default_factory=dict)
    # The labels of the Concats that were undone, and of the nodes kept in higher precision.
    unjoined: tuple[str, ...] = ()
    precise_nodes: tuple[str, ...] = ()
    division: Division | None = None

    @property
    def for_chip(self) -> Sample:
        return self.division.chip if self.division else self.sample


@dataclass(frozen=True)
class Score:
    """Of the original's outputs, after any tail, on some sets of inputs."""

    inputs: int
    wrong: int
    # The judge's error on the worst input, and the mean of the root mean square errors.
    error: float
    noise: float

    @classmethod
    def of(cls, scores: Sequence["Score"]) -> "Score":
        noise = sum(min(each.noise, 1) for each in scores) / len(scores)
        worst = max(each.error for each in scores)
        return cls(len(scores), sum(each.wrong for each in scores), worst, noise)


@dataclass(frozen=True)
class Build:
    plan: BuildPlan
    # Of the part for the chip, as `check` would judge it.
    result: Result
    # One for each set of inputs. Empty if it gave no outputs.
    scores: tuple[Score, ...]

    def score(self, numbers: Sequence[int]) -> Score | None:
        return Score.of([self.scores[number] for number in numbers]) if self.scores else None


class Builder:
    """Holds the sets of inputs: those that the search chooses by, and those that it reports on."""

    def __init__(self, evaluator: Evaluator, case: Case, column: Column) -> None:
        self._evaluator, self._case, self._column = evaluator, case, column
        self.trials = Trials(evaluator, case, column)
        sample = case.load()
        self.sets, self.own_count = _with_borrowed(sample)
        everything = range(len(self.sets))
        is_enough = self.own_count > 1
        self.choosing = list(everything[::2] if is_enough else everything[1:])
        self.reporting = list(everything[1::2] if is_enough else everything[:1])
        # Builds of one model get the very same sample, so that they share its reference runs.
        self._last_chip: tuple[Sample | None, Sample] = None, sample
        self._original = self.trials.references(replace(sample, inputs=dict(sample.inputs)))
        # `on_inputs` keeps only small sets, and every build is judged on these again.
        self._references = [self._original.on_inputs(self.sets.load(n)) for n in everything[:16]]

    def build(self, plan: BuildPlan) -> Build:
        column = self._column.with_options({**self._column.options, **plan.options})
        source, chip = self._last_chip
        if source is not plan.for_chip:
            source, chip = self._last_chip = plan.for_chip, plan.for_chip.judged_on(self.sets)
        evidence = self._evaluator.examine(Cell(self._case.with_sample(chip), column))
        result, answer = evidence.result, evidence.answer
        if not (answer and result.depth in ("emulated", "executed")):
            return Build(plan, result, ())
        names = [value.name for value in onnx.load_from_string(chip.model).graph.output]
        scores = (
            self._score(plan, number, dict(zip(names, answer.outputs_of(number), strict=False)))
            for number in range(len(self.sets))
        )
        return Build(plan, result, tuple(scores))

    def confirm(self, build: Build) -> Result:
        """On the user's own inputs alone, in a new worker, as `check` will try it."""
        column = self._column.with_options({**self._column.options, **build.plan.options})
        own = build.plan.for_chip.judged_on(self.sets.some(range(self.own_count)))
        case = self._case.with_sample(own, is_candidate=False)
        return self._evaluator.evaluate(Cell(case, column), fresh=True)

    def _score(self, plan: BuildPlan, number: int, tensors: dict[str, Array | None]) -> Score:
        inputs = self.sets.load(number)
        is_kept = number < len(self._references)
        references = self._references[number] if is_kept else self._original.on_inputs(inputs)
        if plan.division and plan.division.tail:
            tensors |= self._after_tail(plan.division.tail, {**inputs, **tensors})
        outputs = [tensors.get(name) for name in references.output_names]
        limits = self._case.load().tolerances
        criteria = Criteria(self._column.precision, limits, keeps_types=False, keeps_scalars=False)
        comparison = compare(outputs, references, criteria)
        noise = output_error(outputs, references)
        return Score(1, bool(comparison.worst), comparison.error or 0, noise)

    def _after_tail(self, tail: Sample, tensors: Mapping[str, Array | None]) -> dict[str, Array]:
        fed = {}
        for name, like in tail.inputs.items():
            if (array := tensors.get(name)) is None or array.size != like.size:
                return {}
            fed[name] = array.reshape(like.shape).astype(like.dtype)
        names = [value.name for value in onnx.load_from_string(tail.model).graph.output]
        return dict(
            zip(names, self.trials.reference(replace(tail, inputs=fed)) or (), strict=False)
        )


def is_right(build: Build, numbers: Sequence[int]) -> bool:
    """The chip's part may lose what the tail never needs, but it must have no other fault."""
    score = build.score(numbers)
    is_sound = works(build.result) or build.result.cause == "precision"
    return is_sound and score is not None and not score.wrong


def _with_borrowed(sample: Sample) -> tuple[InputSets, int]:
    """The user's inputs and their number. After a single one come a few of the calibration's."""
    if sets := sample.all_input_sets:
        return sets, len(sets)
    given, own = sample.given_calibration, digest(Sample(b"", sample.inputs))
    spread = range(0, len(given), max(len(given) // _BORROWED_SETS, 1)) if given else ()
    others = [n for n in spread if given and digest(Sample(b"", given.load(n))) != own]
    others = others[:_BORROWED_SETS]

    def load(number: int) -> Mapping[str, Array]:
        return given.load(others[number - 1]) if given and number else sample.inputs

    names = ("the input", *(given.names[number] for number in others if given))
    identity = f"{own.hex()}{given.digest if given else ''}"
    return InputSets(names, load, identity, form_of(sample.inputs)), 1
