"""Changes a model until the toolchains take it, and keeps only what is shown to help.

Each change was first proved on its place alone, so that one fault can't hide the cure of another.
It is kept if the whole model then has the same outputs and has advanced.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import onnx

from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.nodes import node_label, type_of
from opmatrix.graphs.rewrites.patch import MARK, DoesNotApply
from opmatrix.graphs.rewrites.tidying.constants import TIDYING
from opmatrix.records.case import Case, Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import HarnessError
from opmatrix.records.result import Result, Status
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.checks import EquivalenceCheck, is_better, is_no_worse, works
from opmatrix.searches.fix.places import Edit, rewritten
from opmatrix.searches.fix.plans import EditPlan, Experience, Planner
from opmatrix.searches.fix.repairs import (
    Attempt,
    HostSeeds,
    ModelChange,
    Repair,
    Revision,
    by_own_node,
)
from opmatrix.searches.fix.split import divided, more_seeds
from opmatrix.searches.shared.locate import Culprit, locate
from opmatrix.searches.shared.trials import Trials

# Beside a build this long, a new worker costs less than building the model again at the end.
_SLOW_SECONDS = 3
# Past the budget, for finding where the last model still fails.
_LAST_SEARCH_SECONDS = 30
_TIDY = EditPlan((Edit(TIDYING, ModelChange(None, None, TIDYING.text)),))


def fix(
    evaluator: Evaluator,
    case: Case,
    results: Sequence[Result],
    budget: Budget | None = None,
    split: bool = False,
    given: Sequence[ModelChange] = (),
) -> Repair:
    """`results` are those of `case` on each column that the model must suit. `given` are the
    changes that the user asked for, which `case` has already."""
    first = Revision(case.load(), tuple(results), ((),) * len(results), tuple(given))
    if not (any(each.status.is_fault for each in results) or (given and works(first.result))):
        obstacle = "it shows no fault" if results[0].status.is_verdict else "there is no verdict"
        return Repair(first, obstacle=obstacle)
    return _RewriteSearch(evaluator, case, first, budget or Budget()).run(split)


class _RewriteSearch:
    def __init__(self, evaluator: Evaluator, case: Case, first: Revision, budget: Budget) -> None:
        self._evaluator, self._case, self._budget = evaluator, case, budget
        self._trials = Trials(evaluator, case, first.result.column)
        self._equivalence = EquivalenceCheck(case.load(), self._trials, more_inputs=2)
        self._experience = Experience()
        self._planner: Planner | None = None
        self._position = 0
        self._current = first
        self._repair = Repair(
            self._current,
            attempts=self._experience.attempts,
            input_sets=self._equivalence.input_sets,
        )
        # The revisions that would be worth writing, the best last.
        self._worthy: list[Revision] = []
        self._fresh_results: list[tuple[Result, ...]] = []

    def run(self, split: bool) -> Repair:
        repair = self._repair
        try:
            self._search(split)
        except KeyboardInterrupt:
            repair.interrupted = True
        except BudgetSpent:
            repair.is_out_of_time = True
        except HarnessError as error:
            if not self._worthy:
                raise
            self._budget.tell(f"the search ends early: {error}")
        if self._planner and self._planner.found:
            # These are proved on their places. A second Ctrl-C gives them up.
            self._budget = Budget(_LAST_SEARCH_SECONDS, self._budget.tell)
            with suppress(KeyboardInterrupt, HarnessError):
                self._advance(self._planner.found)
        self._conclude()
        return repair

    def _search(self, split: bool) -> None:
        repair = self._repair
        self._current = repair.original = self._located(self._current)
        # What the user asked for may be all that the model needs.
        self._worthy += [self._current] * bool(
            self._current.changes and works(self._current.result)
        )
        if repair.input_sets < 2:
            repair.obstacle = (
                "the reference can't run the model on several inputs, "
                "so no rewrite could be shown to keep its meaning"
            )
            return
        while self._rewrite() or (split and self._move_to_host()):
            pass
        repair.split_may_help = not split and self._host_plan() is not None

    def _conclude(self) -> None:
        repair = self._repair
        repair.fixed = next(filter(None, map(self._confirmed, reversed(self._worthy))), None)
        if fixed := repair.fixed:
            repair.error = self._equivalence.difference(*_parts(fixed)).error
            repair.pinned = _pinned(self._case)
        else:
            repair.attempts += [
                Attempt(each, self._current.result)
                for each in by_own_node(self._current.changes[len(repair.original.changes) :])
            ]

    def _confirmed(self, revision: Revision) -> Revision | None:
        """In a new worker, so that no cached or lucky pass decides what the user gets."""
        results = revision.results
        if results not in self._fresh_results:
            self._budget.tell("checking the result in a new worker")
            results = self._evaluate(revision.for_chip, [each.column for each in results], True)
        if all(map(is_no_worse, results, revision.results)):
            return replace(revision, results=results, changes=by_own_node(revision.changes))
        self._repair.obstacle = "what helped once did not help again in a new worker"
        return None

    def _faulty_columns(self) -> list[int]:
        return [n for n in self._current.worst_first if self._current.results[n].status.is_fault]

    def _plan_for(self, position: int) -> Planner:
        self._position = position
        self._planner = Planner(
            self._evaluator, self._case, self._current, position, self._budget, self._experience
        )
        return self._planner

    def _rewrite(self) -> bool:
        for position in self._faulty_columns():
            planner = self._plan_for(position)
            if planner.is_untidy and self._experience.is_new("tidy") and self._advance([_TIDY]):
                return True
            for plans in planner.rounds():
                if plans and self._advance_by_halves(plans):
                    return True
        return False

    def _advance_by_halves(self, plans: Sequence[EditPlan]) -> bool:
        """Together if they can be, since each try of the whole model may take long."""
        if self._advance(plans):
            return True
        if len(plans) == 1:
            return False
        self._budget.go_on("trying the changes apart")
        halves = plans[: len(plans) // 2], plans[len(plans) // 2 :]
        return any(list(map(self._advance_by_halves, halves)))

    def _host_plan(self) -> EditPlan | None:
        current = self._current
        for position in self._faulty_columns():
            planner = self._plan_for(position)
            places = [
                [planner.cutter.wiring.writes[index][0] for index in each]
                for each in planner.places
            ]
            cutter = Cutter(current.sample, self._trials.reference)
            seeds = more_seeds(cutter, current.seeds, places, not works(current.results[position]))
            if seeds and self._experience.is_new(seeds):
                return EditPlan(seeds=seeds)
        return None

    def _move_to_host(self) -> bool:
        while plan := self._host_plan():
            self._budget.go_on("trying a head or a tail on the host")
            if self._advance([plan]):
                return True
        return False

    def _advance(self, plans: Sequence[EditPlan]) -> bool:
        current, changes = self._current, [change for plan in plans for change in plan.changes]
        self._budget.tell(
            f"trying the whole model with {len(current.changes) + len(changes)} changed"
        )
        outcome: Result | str
        try:
            new = self._tried(plans, changes)
        except DoesNotApply as error:
            outcome = str(error)
        else:
            outcome = new.results[self._position]
            if kept := self._if_advanced(new, plans[0]):
                self._current = kept
                self._worthy += [kept] * _is_worth_writing(self._repair.original, kept)
                return True
        if len(plans) == 1:
            told = by_own_node(changes) or [ModelChange(None, None, "a head or a tail on the host")]
            self._repair.attempts += [Attempt(change, outcome) for change in told]
        return False

    def _tried(self, plans: Sequence[EditPlan], changes: Sequence[ModelChange]) -> Revision:
        current, plan = self._current, plans[0]
        sample = rewritten(current.sample, [edit for each in plans for edit in each.edits])
        seeds = plan.seeds or current.seeds
        division = None if seeds == HostSeeds() else divided(sample, seeds, self._trials)
        if division is None and seeds != HostSeeds():
            raise DoesNotApply("the model can't be divided there")
        new = Revision(sample, (), (), (*current.changes, *changes), seeds, division)
        if problem := self._equivalence.difference(*_parts(new)).problem:
            raise DoesNotApply(problem)
        toolchain = current.results[self._position].toolchain
        columns = [
            each.column.with_options({**each.options, **plan.options})
            if each.toolchain == toolchain and not each.simulated
            else each.column
            for each in current.results
        ]
        is_slow = max(each.seconds for each in current.results) > _SLOW_SECONDS
        return replace(new, results=self._evaluate(new.for_chip, columns, is_slow))

    def _evaluate(
        self, sample: Sample, columns: Sequence[Column], fresh: bool
    ) -> tuple[Result, ...]:
        def evaluate(column: Column) -> Result:
            return Trials(self._evaluator, self._case, column).evaluate(sample, fresh)

        results = tuple(self._evaluator.in_parallel(evaluate, columns))
        self._fresh_results += [results] * fresh
        return results

    def _if_advanced(self, new: Revision, plan: EditPlan) -> Revision | None:
        old, position = self._current, self._position
        after, before = new.results[position], old.results[position]
        pairs = (
            pair
            for n, pair in enumerate(zip(new.results, old.results, strict=True))
            if n != position
        )
        if not all(is_no_worse(*pair, may_leave_more=not works(before)) for pair in pairs):
            return None
        # Tidying and dividing prepare the way, and are written only along with some progress.
        is_neutral = plan is _TIDY or (plan.seeds is not None and not works(before))
        if is_better(after, before) or (is_neutral and is_no_worse(after, before)):
            return self._located(new)
        if works(before) or not after.status.is_verdict:
            return None
        new = self._located(new)
        return new if _fails_elsewhere(new.culprits[position], old, position) else None

    def _located(self, revision: Revision) -> Revision:
        case = self._case.with_sample(revision.for_chip)
        culprits: list[Sequence[Culprit]] = [()] * len(revision.results)
        # The revision may be the best so far, so it is kept even if its places stay unknown.
        with suppress(BudgetSpent):
            for position, result in enumerate(revision.results):
                culprits[position] = locate(
                    self._evaluator, case, result.column, result, self._budget.go_on
                )
        return replace(revision, culprits=tuple(culprits))


def _parts(revision: Revision) -> list[Sample]:
    return revision.division.parts if revision.division else [revision.sample]


def _pinned(case: Case) -> dict[str, tuple[int, ...]]:
    if case.path is None or not case.load().resized:
        return {}
    graph = onnx.load_model_from_string(case.path.read_bytes()).graph
    declared = {value.name: type_of(value.type).shape for value in graph.input}
    return {name: x.shape for name, x in case.load().inputs.items() if declared[name] != x.shape}


def _fails_elsewhere(culprits: Sequence[Culprit], previous: Revision, position: int) -> bool:
    """Whether some place is gone, and all that stops the model now is at nodes that the last
    changes didn't bring."""
    old = set(map(node_label, onnx.load_model_from_string(previous.sample.model).graph.node))
    now, then = (
        {(each.labels, each.result.signature) for each in some if not works(each.result)}
        for some in (culprits, previous.culprits[position])
    )
    is_old = all(label in old or MARK not in label for labels, _ in now for label in labels)
    return bool(now) and is_old and not (then and then <= now)


def _is_worth_writing(original: Revision, new: Revision) -> bool:
    """A model that still fails is progress only if it fails aloud, at nodes left as they were."""
    pairs = list(zip(new.results, original.results, strict=True))
    if not all(is_no_worse(*pair, may_leave_more=not works(original.result)) for pair in pairs):
        return False
    if any(is_better(*pair) for pair in pairs):
        return True
    is_silent = any(each.status is Status.MISMATCH for pair in pairs for each in pair)
    return not (is_silent or new.division) and any(change.node for change in new.changes)
