"""Every candidate goes through here: it must compute the same, and then each column judges it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from opmatrix.catalog.toolchains.vendor_options import with_options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.evidence import Evidence
from opmatrix.graphs.editing.division import Division
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.records.case import Case, Sample
from opmatrix.records.column import Column
from opmatrix.records.result import Result, Status
from opmatrix.searches.fix.accuracy.meter import Accuracy, AccuracyMeter
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.candidate import FixCandidate, HostNodes
from opmatrix.searches.fix.equivalence import Deviation, EquivalenceCheck
from opmatrix.searches.fix.order import is_lost, works
from opmatrix.searches.fix.split import divided
from opmatrix.searches.shared.locate import SearchCutShort, locate
from opmatrix.searches.shared.trials import ColumnTrials

# Beside a build this long, a new worker costs less than building the model again at the end.
_SLOW_SECONDS = 3
# Of the time that is left, what finding further places may take. The rest is for their cures.
_LOCATING_SHARE = 0.15


class Gate:
    def __init__(self, evaluator: Evaluator, case: Case, columns: Sequence[Column]) -> None:
        self._evaluator, self._case, self._columns = evaluator, case, columns
        self._trials = ColumnTrials(evaluator, case, columns[0])
        self.equivalence = EquivalenceCheck(case.load(), self._trials, more_inputs=2)
        self._after_move: tuple[Sample, EquivalenceCheck] | None = None
        self._meters: dict[int, AccuracyMeter] = {}
        # The positions of the columns where some candidate has given wrong outputs.
        self._were_wrong: set[int] = set()
        # The models that are known to compute the same. The evaluator caches their results.
        self._same: dict[tuple[bytes, HostNodes], Division | None] = {
            (case.load().model, HostNodes()): None
        }

    def judged(self, new: FixCandidate) -> FixCandidate:
        """`new` still holds the findings of the one it was made from. Raises `DoesNotApply`."""
        if new.is_inexact and not new.moved:
            new = replace(new, moved=new.sample)
        new = replace(new, division=self._division(new), culprits={})
        is_slow = not new.accuracies and max(each.seconds for each in new.results) > _SLOW_SECONDS

        def judge(position: int) -> tuple[Result, Accuracy | None]:
            if position not in new.accuracies:
                result = self._evaluate(new, position, fresh=is_slow)
                return result, self._measure(new, position)[1] if is_lost(result) else None
            return self._measure(new, position)

        new = self._on_every_column(new, judge)
        return replace(new, is_from_new_worker=is_slow and not new.accuracies)

    def measured(self, original: FixCandidate, seen: Mapping[str, Evidence]) -> FixCandidate:
        """Of the user's own model, whose results are known. `seen` goes by a result's id."""

        def measure(position: int) -> tuple[int, Accuracy | None]:
            evidence = seen.get(original.results[position].id)
            return position, self._meter(position).of_original(self._columns[position], evidence)

        lost = [n for n, each in enumerate(original.results) if is_lost(each)]
        found = self._evaluator.in_parallel(measure, lost)
        return replace(original, accuracies={n: accuracy for n, accuracy in found if accuracy})

    def in_fp16(self, plain: FixCandidate, position: int) -> tuple[Result, Accuracy | None] | None:
        """None if the chip has no fp16."""
        column = structs.replace(self._column(plain, position), precision="fp16")
        targets = self._evaluator.toolchains[column.toolchain].targets
        if column.precision not in targets[column.target].precisions:
            return None
        return self._meter(position).measure(plain.for_chip, plain.division, column)

    def located(self, candidate: FixCandidate, budget: Budget) -> FixCandidate:
        """It may be the best so far, so it is returned even if its places stay unknown."""
        case, culprits = self._case.with_sample(candidate.for_chip), {}
        with suppress(BudgetSpent):
            for n, each in enumerate(candidate.verdicts):
                # The passes against a loss find it themselves, where it is the only fault.
                if is_lost(each) and each.precision == "int8":
                    continue
                seconds = _LOCATING_SHARE * budget.seconds_left
                try:
                    found = locate(self._evaluator, case, each.column, each, budget.go_on, seconds)
                except SearchCutShort as early:
                    found = list(early.culprits)
                culprits[n] = found
        return replace(candidate, culprits=culprits)

    def in_new_workers(self, candidate: FixCandidate) -> FixCandidate:
        """On all the user's own inputs and with no cache, as `check` will try it."""

        def judge(position: int) -> tuple[Result, Accuracy | None]:
            if position not in candidate.accuracies:
                return self._evaluate(candidate, position, fresh=True), None
            result, accuracy = self._measure(candidate, position, is_final=True)
            if not self._meter(position).is_as_checked:
                result = self._evaluate(candidate, position, fresh=False)
            return result, accuracy

        return replace(self._on_every_column(candidate, judge), is_from_new_worker=True)

    def _on_every_column(
        self, candidate: FixCandidate, judge: Callable[[int], tuple[Result, Accuracy | None]]
    ) -> FixCandidate:
        """Only outputs that were compared can show that wrong ones are gone. A build that gave
        none, or too few to be scored, has no verdict."""
        earlier = enumerate(candidate.verdicts)
        self._were_wrong.update(n for n, each in earlier if each.status is Status.MISMATCH)
        found = self._evaluator.in_parallel(judge, range(len(self._columns)))
        results = []
        for n, (result, accuracy) in enumerate(found):
            is_unscored = n in candidate.accuracies and not accuracy
            if n in self._were_wrong and works(result) and (result.unchecked or is_unscored):
                result = structs.replace(result, status=Status.UNAVAILABLE, unchecked=True)
            results.append(result)
        accuracies = {n: accuracy for n, (_, accuracy) in enumerate(found) if accuracy}
        return replace(candidate, results=tuple(results), accuracies=accuracies)

    def deviation(self, candidate: FixCandidate) -> Deviation:
        """From the user's own model."""
        return self.equivalence.difference(*candidate.parts, is_inexact=candidate.is_inexact)

    def _strictest(self, new: FixCandidate) -> Deviation:
        """Only the change that moves the outputs may do so, and none after it."""
        if not new.moved or new.moved is new.sample:
            return self.deviation(new)
        if not self._after_move or self._after_move[0] is not new.moved:
            self._after_move = new.moved, EquivalenceCheck(new.moved, self._trials, more_inputs=2)
        return self._after_move[1].difference(*new.parts)

    def _division(self, new: FixCandidate) -> Division | None:
        if (key := (new.sample.model, new.host)) not in self._same:
            division = None
            if new.host != HostNodes():
                division = divided(new.sample, new.host, self._trials)
                if division is None:
                    raise DoesNotApply("the model can't be divided there")
            new = replace(new, division=division)
            if problem := self._strictest(new).problem:
                raise DoesNotApply(problem)
            self._same[key] = division
        return self._same[key]

    def _column(self, candidate: FixCandidate, position: int) -> Column:
        """With the options as FIXED.toml will give them to every column of a toolchain."""
        column = self._columns[position]
        if column.simulated or not (options := candidate.options.get(column.toolchain)):
            return column
        toolchain = self._evaluator.toolchains[column.toolchain]
        return with_options(column.with_options({**column.options, **options}), toolchain, {})

    def _evaluate(self, candidate: FixCandidate, position: int, fresh: bool) -> Result:
        trials = ColumnTrials(self._evaluator, self._case, self._column(candidate, position))
        return trials.evaluate(candidate.for_chip, fresh)

    def _measure(
        self, candidate: FixCandidate, position: int, is_final: bool = False
    ) -> tuple[Result, Accuracy | None]:
        column, meter = self._column(candidate, position), self._meter(position)
        return meter.measure(candidate.for_chip, candidate.division, column, is_final)

    def _meter(self, position: int) -> AccuracyMeter:
        if position not in self._meters:
            column = self._columns[position]
            self._meters[position] = AccuracyMeter(self._evaluator, self._case, column)
        return self._meters[position]
