"""How near a build comes to the original's outputs on the user's data, after any tail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.outputs import compare
from opmatrix.graphs.editing.division import Division
from opmatrix.records.case import Array, Case, Cell, InputSets, Sample, form_of
from opmatrix.records.column import Column
from opmatrix.records.result import PRECISION_LOSS, Result, Status
from opmatrix.records.task import TaskScore
from opmatrix.searches.fix.equivalence import run_chain
from opmatrix.searches.fix.order import is_lost, works
from opmatrix.searches.shared.layers import output_error
from opmatrix.searches.shared.trials import ColumnTrials, digest
from opmatrix.tasks.kind import Observed

# Each is judged for every build, so only a few of the calibration's help to choose.
_BORROWED_SETS = 4


@dataclass(frozen=True)
class Score:
    """On some sets of inputs."""

    inputs: int
    wrong: int
    # The judge's error on the worst input, and the mean of the root mean square errors.
    error: float
    noise: float
    task: TaskScore | None = None

    @property
    def is_right(self) -> bool:
        return not self.wrong and (self.task is None or self.task.is_kept)


@dataclass(frozen=True)
class Accuracy:
    """Of one build in one column."""

    on_all: Score
    on_choosing: Score
    reported: Score
    has_tail: bool
    meter: "AccuracyMeter"

    @property
    def guiding(self) -> Score:
        return self.on_choosing if self.meter.holds_out else self.on_all

    def verdict(self, of_chip: Result) -> Result:
        """The chip's part has no task, and may lose what the tail never needs."""
        if works(of_chip) and not self.on_all.is_right:
            return structs.replace(
                of_chip, status=Status.MISMATCH, cause="precision", signature=PRECISION_LOSS
            )
        if is_lost(of_chip) and self.has_tail and self.on_all.is_right:
            status = Status.FALLBACK if of_chip.cpu_nodes else Status.PASS
            return structs.replace(of_chip, status=status, cause=None, signature=None, message="")
        return of_chip


class AccuracyMeter:
    """Holds one column's sets of inputs: those that the search chooses by, and the others."""

    def __init__(self, evaluator: Evaluator, case: Case, column: Column) -> None:
        self._evaluator, self._case, self._precision = evaluator, case, column.precision
        self._trials = ColumnTrials(evaluator, case, column)
        self._borrowed = _to_borrow(case.load().judged_in(self._precision))
        sample = self._on_all_sets(case.load())
        assert sample.given_sets
        self._names, self._original = sample.given_sets.names, self._trials.references(sample)
        halves = range(0, len(self._names), 2), range(1, len(self._names), 2)
        is_single = len(self._names) == len(self._borrowed) + 1
        self._choosing, self._reporting = (
            (range(1, len(self._names)), range(1)) if is_single else halves
        )
        # Whether the reported sets have had no part in the choice.
        self.holds_out = bool(self._choosing)
        # Builds of one model get the very same sample, so that they share its reference runs.
        self._last_chip = case.load(), sample

    def measure(
        self, chip: Sample, division: Division | None, column: Column
    ) -> tuple[Result, Accuracy | None]:
        if self._last_chip[0] is not chip:
            self._last_chip = chip, self._on_all_sets(chip)
        evidence = self._evaluator.examine(Cell(self._case.with_sample(self._last_chip[1]), column))
        result, answer = evidence.result, evidence.answer
        if not (answer and result.depth in ("emulated", "executed")):
            return result, None
        everything = range(len(self._names))
        sets = [self._judge_set(n, answer.outputs_of(n), division) for n in everything]
        whole = self._task_score(sets)
        is_trusted = whole is not None and not whole.doubt

        def score(numbers: range) -> Score:
            some = [sets[number] for number in numbers]
            return Score(
                len(some),
                sum(each.is_wrong_beside_task if is_trusted else each.is_wrong for each in some),
                max(each.error for each in some),
                sum(min(each.noise, 1) for each in some) / len(some),
                self._task_score(some),
            )

        scores = list(map(score, (everything, self._choosing or everything, self._reporting)))
        if scores[0].is_right != scores[1].is_right:
            self.holds_out = False  # The other sets have decided.
        has_tail = bool(division and division.tail)
        return result, Accuracy(scores[0], scores[1], scores[2], has_tail, self)

    def _task_score(self, sets: Sequence["_JudgedSet"]) -> TaskScore | None:
        task, observed = self._original.task, [each.observed for each in sets if each.observed]
        return task.score(observed) if task and observed else None

    def _judge_set(
        self, number: int, of_chip: Sequence[Array | None], division: Division | None
    ) -> "_JudgedSet":
        references, task = self._original.of_set(number), self._original.task
        outputs = of_chip
        if division:
            names = references.output_names
            chained = self._around(division, of_chip, references.sample.inputs, names)
            outputs = chained or [None] * len(names)
        criteria = Criteria(
            self._precision,
            references.sample.tolerances,
            keeps_types=False,
            keeps_scalars=False,
            asks_cause=False,
        )
        lenient = criteria.leaving_to_task(task.outputs if task else ())
        comparison = compare(outputs, references, criteria)
        return _JudgedSet(
            any(map(criteria.finds_wrong, comparison.outputs)),
            any(map(lenient.finds_wrong, comparison.outputs)),
            comparison.error or 0,
            output_error(outputs, references),
            task.observe(self._names[number], outputs, references.outputs)
            if task and references.outputs
            else None,
        )

    def _around(
        self,
        division: Division,
        of_chip: Sequence[Array | None],
        inputs: Mapping[str, Array],
        names: Sequence[str],
    ) -> Sequence[Array] | None:
        """The reference runs the host's parts. A toolchain's outputs may have another type."""

        def run(part: Sample, fed: Mapping[str, Array]) -> Sequence[Array] | None:
            if part is division.chip:
                given = [each for each in of_chip if each is not None]
                return given if len(given) == len(of_chip) else None
            if any(fed[name].size != like.size for name, like in part.inputs.items()):
                return None
            fitted = {n: fed[n].reshape(x.shape).astype(x.dtype) for n, x in part.inputs.items()}
            return self._trials.reference(replace(part, inputs=fitted))

        return run_chain(division.parts, inputs, names, run)

    def _on_all_sets(self, sample: Sample) -> Sample:
        """After a single set come a few of the calibration's, which have no labels."""
        sample = replace(sample.judged_in(self._precision), holds_out=False)
        if sample.all_input_sets:
            return sample
        given, others = sample.given_calibration, self._borrowed

        def load(number: int) -> Mapping[str, Array]:
            return given.load(others[number - 1]) if given and number else sample.inputs

        names = ("the input", *(given.names[number] for number in others if given))
        identity = f"{digest(Sample(b'', sample.inputs)).hex()}{given.digest if given else ''}"
        sets = InputSets(names, load, identity, form_of(sample.inputs))
        return replace(sample.judged_on(sets), task=None)


@dataclass(frozen=True)
class _JudgedSet:
    is_wrong: bool
    is_wrong_beside_task: bool
    error: float
    noise: float
    observed: Observed | None


def _to_borrow(sample: Sample) -> list[int]:
    """The numbers of the calibration's sets that join a single set of inputs."""
    if sample.all_input_sets or not (given := sample.given_calibration):
        return []
    own = digest(Sample(b"", sample.inputs))
    spread = range(0, len(given), max(len(given) // _BORROWED_SETS, 1))
    return [n for n in spread if digest(Sample(b"", given.load(n))) != own][:_BORROWED_SETS]
