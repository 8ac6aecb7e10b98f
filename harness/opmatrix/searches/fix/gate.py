"""Every candidate goes through here: it must compute the same, and then each column judges it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from opmatrix.catalog.toolchains.vendor_options import with_options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.editing.division import Division
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.records.case import Case
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.searches.fix.accuracy import Accuracy, AccuracyMeter
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.candidate import FixCandidate, HostNodes
from opmatrix.searches.fix.equivalence import EquivalenceCheck
from opmatrix.searches.fix.order import is_lost
from opmatrix.searches.fix.split import divided
from opmatrix.searches.shared.locate import locate
from opmatrix.searches.shared.trials import ColumnTrials

# Beside a build this long, a new worker costs less than building the model again at the end.
_SLOW_SECONDS = 3


class Gate:
    def __init__(self, evaluator: Evaluator, case: Case, columns: Sequence[Column]) -> None:
        self._evaluator, self._case, self._columns = evaluator, case, columns
        self._trials = ColumnTrials(evaluator, case, columns[0])
        self.equivalence = EquivalenceCheck(case.load(), self._trials, more_inputs=2)
        self._meters: dict[int, AccuracyMeter] = {}
        # The models that are known to compute the same. The evaluator caches their results.
        self._same: dict[tuple[bytes, HostNodes], Division | None] = {
            (case.load().model, HostNodes()): None
        }

    def judged(self, new: FixCandidate) -> FixCandidate:
        """`new` still holds the findings of the one it was made from. Raises `DoesNotApply`."""
        new = replace(new, division=self._division(new), culprits={})
        is_slow = not new.accuracies and max(each.seconds for each in new.results) > _SLOW_SECONDS

        def judge(position: int) -> tuple[Result, Accuracy | None]:
            if position not in new.accuracies:
                result = self._evaluate(new, position, fresh=is_slow)
                return result, self._measure(new, position)[1] if is_lost(result) else None
            return self._measure(new, position)

        found = self._evaluator.in_parallel(judge, range(len(self._columns)))
        return replace(
            new,
            results=tuple(result for result, _ in found),
            accuracies={n: accuracy for n, (_, accuracy) in enumerate(found) if accuracy},
            is_from_new_worker=is_slow,
        )

    def measured(self, original: FixCandidate) -> FixCandidate:
        """Of the user's own model, whose results are known."""
        lost = [n for n, each in enumerate(original.results) if is_lost(each)]
        found = self._evaluator.in_parallel(lambda n: (n, self._measure(original, n)[1]), lost)
        return replace(original, accuracies={n: accuracy for n, accuracy in found if accuracy})

    def located(self, candidate: FixCandidate, budget: Budget) -> FixCandidate:
        """It may be the best so far, so it is returned even if its places stay unknown."""
        case, culprits = self._case.with_sample(candidate.for_chip), {}
        with suppress(BudgetSpent):
            for n, each in enumerate(candidate.verdicts):
                # The passes against a loss find it themselves, where it is the only fault.
                if not (is_lost(each) and each.precision == "int8"):
                    culprits[n] = locate(self._evaluator, case, each.column, each, budget.go_on)
        return replace(candidate, culprits=culprits)

    def in_new_workers(self, candidate: FixCandidate) -> FixCandidate:
        """On the user's own inputs alone and with no cache, as `check` will try it."""
        positions = range(len(self._columns))
        results = self._evaluator.in_parallel(
            lambda n: self._evaluate(candidate, n, fresh=True), positions
        )
        return replace(candidate, results=tuple(results), is_from_new_worker=True)

    def _division(self, new: FixCandidate) -> Division | None:
        if (key := (new.sample.model, new.host)) not in self._same:
            division = None
            if new.host != HostNodes():
                division = divided(new.sample, new.host, self._trials)
                if division is None:
                    raise DoesNotApply("the model can't be divided there")
            parts = replace(new, division=division).parts
            if problem := self.equivalence.difference(*parts).problem:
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

    def _measure(self, candidate: FixCandidate, position: int) -> tuple[Result, Accuracy | None]:
        column = self._column(candidate, position)
        if position not in self._meters:
            self._meters[position] = AccuracyMeter(self._evaluator, self._case, column)
        return self._meters[position].measure(candidate.for_chip, candidate.division, column)
