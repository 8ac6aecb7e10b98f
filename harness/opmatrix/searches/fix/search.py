"""Changes a model until the toolchains take it and keep its values.

Passes offer candidates, the gate judges each on every column, and one that is ahead becomes the
best so far. The passes then begin again from it, until none helps.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.evidence import Evidence
from opmatrix.graphs.reading.nodes import node_label
from opmatrix.graphs.rewrites.patch import MARK, DoesNotApply
from opmatrix.records.case import Case
from opmatrix.records.errors import HarnessError, NoCalibration
from opmatrix.records.result import Result
from opmatrix.searches.fix.accuracy.harm import HarmEstimate
from opmatrix.searches.fix.accuracy.meter import Accuracy
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.candidate import Attempt, FixCandidate, ModelChange, Repair, by_own_node
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.gate import Gate
from opmatrix.searches.fix.order import (
    beats_rival,
    harms,
    is_ahead,
    is_free,
    is_lost,
    is_worth_writing,
    uncovers_loss,
    works,
)
from opmatrix.searches.fix.passes import (
    float_layers,
    float_model,
    host_ends,
    model_rewrites,
    place_rewrites,
    tidying,
    workarounds,
)
from opmatrix.searches.fix.passes.against_loss import (
    finer_steps,
    host_tail,
    precise_layers,
    quantizer_options,
    rescaling,
    unjoining,
)
from opmatrix.searches.fix.places import RewriteStep

# In each, the cheapest remedy comes first.
_AGAINST_A_FAULT = (float_layers, tidying, place_rewrites, model_rewrites, workarounds, host_ends)
_TO_FLOATS = (float_layers, float_model)
_AGAINST_A_LOSS = (rescaling, unjoining, host_tail, quantizer_options, finer_steps, precise_layers)
_ON_THE_HOST = ModelChange(None, None, "a head or a tail on the host")


def fix(
    evaluator: Evaluator,
    case: Case,
    results: Sequence[Result],
    budget: Budget | None = None,
    split: bool = False,
    given: Sequence[ModelChange] = (),
    seen: Mapping[str, Evidence] | None = None,
) -> Repair:
    """`results` are those of `case` on each column that the model must suit. `given` are the
    changes that the user asked for, which `case` has already. `seen` may hold, by a result's id,
    the try that gave it, which saves a build."""
    first = FixCandidate(case.load(), tuple(given), results=tuple(results))
    if not (any(each.status.is_fault for each in results) or (given and works(first.result))):
        obstacle = "it shows no fault" if results[0].status.is_verdict else "there is no verdict"
        return Repair(first, obstacle=obstacle)
    return FixSearch(evaluator, case, first, budget or Budget(), split).run(seen or {})


class FixSearch:
    def __init__(
        self, evaluator: Evaluator, case: Case, first: FixCandidate, budget: Budget, may_split: bool
    ) -> None:
        self.evaluator, self.case, self.budget, self.may_split = evaluator, case, budget, may_split
        self._gate = Gate(evaluator, case, [each.column for each in first.results])
        self.best = first
        self.repair = Repair(first, input_sets=self._gate.equivalence.input_sets)
        # The candidates that would be worth writing, the best last.
        self._worthy: list[FixCandidate] = []
        # What the passes have learnt, so that nothing is tried twice. By a column's id and the
        # likeness of a place: the steps that cured it, and whether they help among its neighbours.
        self.cures: dict[tuple[str, bytes], Sequence[RewriteStep]] = {}
        self.helps: dict[tuple[object, ...], bool] = {}
        self.tried: set[tuple[object, ...]] = set()
        # By the last model that was asked about.
        self.estimates: dict[bytes, HarmEstimate | None] = {}

    def is_new(self, *key: object) -> bool:
        is_new = key not in self.tried
        self.tried.add(key)
        return is_new

    def run(self, seen: Mapping[str, Evidence]) -> Repair:
        repair, gate = self.repair, self._gate
        try:
            self.best = repair.original = gate.located(gate.measured(self.best, seen), self.budget)
            if self.best.changes and works(self.best.result):
                self._worthy.append(self.best)  # What the user asked for may be all that it needs.
            while self._improve() or self._fails_on_other_inputs():
                pass
            repair.is_out_of_time = (
                self.budget.seconds_left <= 0 and self.best.result.status.is_fault
            )
            for position in repair.plain if self.budget.seconds_left > 0 else ():
                self.in_fp16(position)
        except KeyboardInterrupt:
            repair.interrupted = True
        except BudgetSpent:
            repair.is_out_of_time = True
        except HarnessError as error:
            if not self._worthy:
                raise
            self.budget.tell(f"the search ends early: {error}")
        # Where the cheapest build has failed on the other inputs, a dearer one may not.
        self._worthy.sort(key=lambda each: works(each.result))
        repair.fixed = next(filter(None, map(self._confirmed, reversed(self._worthy))), None)
        if repair.fixed:
            repair.error = gate.deviation(repair.fixed).error
            repair.pinned = _pinned(self.case)
        else:
            made = by_own_node(self.best.changes[len(repair.original.changes) :])
            noted = [each.change for each in repair.attempts if each.built]
            repair.attempts += [
                Attempt(each, self.best.result) for each in made if each not in noted
            ]
        return repair

    def _improve(self) -> bool:
        base = self.best
        for position in base.worst_first:
            focus = Focus(self, base, position)
            for run in self._passes(focus):
                run(focus)
                if self.best is not base:
                    self._try_rivals(focus, run)
                    return True
        return False

    def _try_rivals(self, focus: Focus, cured_by: Callable[[Focus], None]) -> None:
        """An option may cure a failure for less than the rewrite that has."""
        old, new = focus.result, self.best.verdicts[focus.position]
        has_costs = new.cpu_nodes or new.costs.cycles
        if cured_by is place_rewrites.run and works(new) and has_costs and not works(old):
            workarounds.run(focus)

    def _fails_on_other_inputs(self) -> bool:
        """Runs the chosen build on all inputs. If it fails there, they all guide from now on."""
        chosen = self.best
        is_chosen_by_some = any(not each.on_all for each in chosen.accuracies.values())
        if not (is_chosen_by_some and works(chosen.result) and chosen in self._worthy):
            return False
        self.budget.tell("checking the result on all inputs, in a new worker")
        self.best = self._gate.in_new_workers(chosen)
        self._worthy.remove(chosen)
        if is_worth_writing(self.repair.original, self.best):
            self._worthy.append(self.best)
        lost = [n for n in self.best.accuracies if is_lost(self.best.verdicts[n])]
        for position in lost:
            self.best.accuracies[position].meter.holds_out = False
            self.tried.discard((precise_layers.run, position))
        return bool(lost)

    def in_fp16(self, position: int) -> Accuracy | None:
        """What plain int8 is held against."""
        repair = self.repair
        if position in repair.plain and self.is_new("fp16", position):
            self.budget.tell("building it in fp16, to compare")
            if built := self._gate.in_fp16(repair.plain[position], position):
                repair.in_fp16[position] = built
        return repair.in_fp16[position][1] if position in repair.in_fp16 else None

    def _passes(self, focus: Focus) -> Iterator[Callable[[Focus], None]]:
        result = focus.result
        # Once layers are kept precise, their tensors' names must stay.
        may_edit = not focus.base.precise_nodes
        if result.is_refused_untried or (is_lost(result) and result.calibration == "model"):
            yield from (each.run for each in _TO_FLOATS)
        elif is_lost(result) and result.calibration == "generated":
            self.repair.obstacle = str(NoCalibration("the loss could be mended only by a build"))
        elif is_lost(result):
            if result.precision == "int8" and focus.position in focus.base.accuracies:
                self.repair.plain.setdefault(focus.position, focus.base)
            for each in _AGAINST_A_LOSS if may_edit else (precise_layers,):
                if self.is_new(each.run, focus.position):
                    yield each.run
        elif result.status.is_fault and self.repair.input_sets < 2:
            self.repair.obstacle = (
                "the reference can't run the model on several inputs, "
                "so no rewrite could be shown to keep its meaning"
            )
        elif result.status.is_fault and may_edit:
            yield from (each.run for each in _AGAINST_A_FAULT)
            if not works(result):
                yield float_model.run
        # A task that is only just kept on these inputs is often lost on the next.
        accuracy = focus.base.accuracies.get(focus.position)
        is_narrow = accuracy and accuracy.guiding.task and not focus.base.is_safe
        is_mended = works(result) and focus.position in self.repair.plain
        if is_mended and is_narrow and self.is_new(precise_layers.run, focus.position):
            yield precise_layers.run

    def offer(
        self,
        new: FixCandidate,
        focus: Focus,
        prepares: bool = False,
        is_noted: bool = True,
        must_be_free: bool = False,
    ) -> FixCandidate | None:
        self.budget.tell(f"trying the whole model with {len(new.changes)} changed")
        changes = by_own_node(new.changes[len(focus.base.changes) :]) or (_ON_THE_HOST,)
        judged = None
        outcome: Result | str
        try:
            judged = self._gate.judged(new)
        except DoesNotApply as error:
            outcome = str(error)
        else:
            outcome = judged.verdicts[focus.position]
            is_too_dear = must_be_free and not (works(outcome) or is_free(self.best, judged))
            prepares |= focus.base is not self.best and beats_rival(self.best, judged)
            if not is_too_dear and (kept := self._if_advanced(judged, focus.position, prepares)):
                self.best = kept
                if is_worth_writing(self.repair.original, kept):
                    self._worthy.append(kept)
                # Each build against a loss has a score to tell.
                is_noted = is_lost(focus.result) or bool(new.precise_nodes)
        if is_noted:
            noted = (Attempt(each, outcome, (), judged, focus.position) for each in changes)
            self.repair.attempts.extend(noted)
        return judged

    def _if_advanced(self, new: FixCandidate, position: int, prepares: bool) -> FixCandidate | None:
        old = self.best
        pairs = list(zip(old.verdicts, new.verdicts, strict=True))
        before, after = pairs.pop(position)
        if any(harms(*pair, not works(before)) and not uncovers_loss(*pair) for pair in pairs):
            return None
        is_no_step_back = not harms(before, after)
        if uncovers_loss(before, after) or (is_no_step_back and (prepares or is_ahead(old, new))):
            return self._gate.located(new, self.budget)
        if works(before) or is_lost(before) or not after.status.is_verdict:
            return None
        new = self._gate.located(new, self.budget)
        return new if _fails_elsewhere(old, new, position) else None

    def _confirmed(self, found: FixCandidate) -> FixCandidate | None:
        """In a new worker, so that no cached or lucky pass decides what the user gets."""
        again = found
        if not found.is_from_new_worker:
            self.budget.tell("checking the result in a new worker")
            again = self._gate.in_new_workers(found)
        holds = not any(map(harms, found.verdicts, again.verdicts))
        if found.accuracies:  # On all inputs it may be lost, and still the nearest.
            holds = is_worth_writing(self.repair.original, again)
        if holds:
            return replace(again, changes=by_own_node(found.changes))
        self.repair.obstacle = "what helped once did not help again in a new worker"
        return None


def _pinned(case: Case) -> dict[str, tuple[int, ...]]:
    sample = case.load()
    names = sample.loaded_from.open_inputs if sample.loaded_from else ()
    return {name: sample.inputs[name].shape for name in names}


def _fails_elsewhere(old: FixCandidate, new: FixCandidate, position: int) -> bool:
    """Whether some place is gone, and all that stops the model now is at nodes that the last
    changes didn't bring."""
    known = set(map(node_label, old.sample.proto.graph.node))
    now, then = (
        {(each.labels, each.result.signature) for each in some if not works(each.result)}
        for some in (new.culprits.get(position, ()), old.culprits.get(position, ()))
    )
    is_old = all(label in known or MARK not in label for labels, _ in now for label in labels)
    return bool(now) and is_old and not (then and then <= now)
