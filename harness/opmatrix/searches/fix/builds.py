"""One way to build a model against a loss of precision, and how well it does on the user's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.outputs import compare
from opmatrix.engine.references import References
from opmatrix.graphs.division import Division
from opmatrix.records.case import Array, Case, Cell, InputSets, Sample, form_of
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.records.task import TaskScore
from opmatrix.searches.fix.checks import works
from opmatrix.searches.shared.layers import output_error
from opmatrix.searches.shared.trials import Trials, digest
from opmatrix.tasks.kind import Observed
from opmatrix.tasks.task import Task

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
    task: TaskScore | None = None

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
    # The model's task, and by the number of a set what it has observed there.
    task: Task | None = None
    observed: Mapping[int, Observed] = field(default_factory=dict)

    def score(self, numbers: Sequence[int]) -> Score | None:
        if not self.scores:
            return None
        observed = [self.observed[n] for n in sorted(set(numbers)) if n in self.observed]
        task = self.task.score(observed) if self.task and observed else None
        return replace(Score.of([self.scores[number] for number in numbers]), task=task)


class Builder:
    """Holds the sets of inputs: those that the search chooses by, and those that it reports on."""

    def __init__(
        self, evaluator: Evaluator, case: Case, column: Column, first: TaskScore | None
    ) -> None:
        """`first` is the task's score on the model as it is."""
        self._evaluator, self._case, self._column = evaluator, case, column
        self.trials = Trials(evaluator, case, column)
        self._sample = case.load()
        sample = self._sample.judged_in(column.precision)
        self.sets, self.own_count = _with_borrowed(sample)
        everything = range(len(self.sets))
        is_enough = self.own_count > 1
        self.choosing = list(everything[::2] if is_enough else everything[1:])
        self.reporting = list(everything[1::2] if is_enough else everything[:1])
        # Builds of one model get the very same sample, so that they share its reference runs.
        self._last_chip: tuple[Sample | None, Sample] = None, sample
        # Borrowed sets have no labels.
        self._original = self.trials.references(
            replace(sample.judged_on(self.sets), task=sample.task if is_enough else None)
        )
        self._task = self._original.task
        is_trusted = first and not first.doubt
        self._left_to_task = self._task.outputs if self._task and is_trusted else frozenset()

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
        scores, observed = [], {}
        for number, name in enumerate(self.sets.names):
            references = self._original.of_set(number)
            tensors = dict(zip(names, answer.outputs_of(number), strict=False))
            if plan.division and plan.division.tail:
                tensors |= self._after_tail(
                    plan.division.tail, {**references.sample.inputs, **tensors}
                )
            outputs = [tensors.get(each) for each in references.output_names]
            scores.append(self._score(outputs, references))
            if self._task and references.outputs:
                observed[number] = self._task.observe(name, outputs, references.outputs)
        return Build(plan, result, tuple(scores), self._task, observed)

    def confirm(self, build: Build) -> Result:
        """On the user's own inputs alone, in a new worker, as `check` will try it."""
        column = self._column.with_options({**self._column.options, **build.plan.options})
        sets = self._sample.given_sets or self.sets.some([0])
        own = replace(build.plan.for_chip.judged_on(sets), task=self._sample.task)
        case = self._case.with_sample(own, is_candidate=False)
        return self._evaluator.evaluate(Cell(case, column), fresh=True)

    def _score(self, outputs: Sequence[Array | None], references: References) -> Score:
        criteria = Criteria(
            self._column.precision,
            self._sample.tolerances,
            keeps_types=False,
            keeps_scalars=False,
            asks_cause=False,
        ).leaving_to_task(self._left_to_task)
        comparison = compare(outputs, references, criteria)
        is_wrong = any(map(criteria.finds_wrong, comparison.outputs))
        return Score(1, is_wrong, comparison.error or 0, output_error(outputs, references))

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
    if not is_sound or score is None or score.wrong:
        return False
    return score.task is None or score.task.is_kept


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
