"""Says what to try next on the whole model, from what cures its places when they are cut out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from opmatrix.catalog.vendor_options import with_options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.graphs.rewrites.view import ModelView
from opmatrix.records.case import Array, Case, Sample, form_of
from opmatrix.records.column import Column, toml_value
from opmatrix.records.result import Result, Status
from opmatrix.searches.fix.budget import Budget
from opmatrix.searches.fix.checks import EquivalenceCheck, is_better, is_no_worse, works
from opmatrix.searches.fix.input_range import RangeCheck, RangeFinding
from opmatrix.searches.fix.places import Cure, Edit, PlaceSearch, Step, likeness, rewritten
from opmatrix.searches.fix.repairs import Attempt, HostSeeds, ModelChange, Revision
from opmatrix.searches.shared.trials import Trials, on_worst_input

# How many nodes around a place make its wide part. A spelled-out GELU has nine.
_SURROUNDINGS = 16
_MOST_WORKAROUNDS = 24
# Each takes a run of the whole model, for every place whose rewrite needs a bound.
_MOST_USERS_SETS = 32


@dataclass(frozen=True)
class EditPlan:
    edits: tuple[Edit, ...] = ()
    # For the toolchain whose fault it is for.
    options: Mapping[str, Any] = field(default_factory=dict)
    seeds: HostSeeds | None = None

    @property
    def changes(self) -> list[ModelChange]:
        settings = (f"the option {key}={toml_value(value)}" for key, value in self.options.items())
        return [
            *(edit.change for edit in self.edits),
            *(ModelChange(None, None, each) for each in settings),
        ]


@dataclass
class Experience:
    """What one run has learnt. It outlasts each revision, so that nothing is tried twice."""

    attempts: list[Attempt] = field(default_factory=list)
    # By the column's id and the likeness of a place: the steps that cured it, or none.
    steps: dict[tuple[str, bytes], Sequence[Step]] = field(default_factory=dict)
    helps: dict[tuple[object, ...], bool] = field(default_factory=dict)
    tried: set[tuple[object, ...]] = field(default_factory=set)

    def is_new(self, *key: object) -> bool:
        is_new = key not in self.tried
        self.tried.add(key)
        return is_new


class Planner:
    """For one column of one revision."""

    def __init__(
        self,
        evaluator: Evaluator,
        case: Case,
        revision: Revision,
        position: int,
        budget: Budget,
        experience: Experience,
    ) -> None:
        self._evaluator, self._budget, self._experience = evaluator, budget, experience
        self._result = revision.results[position]
        self._case = on_worst_input(case.with_sample(revision.for_chip), self._result)
        self._column, self._sample = self._result.column, revision.for_chip
        self._others = [each.column for n, each in enumerate(revision.results) if n != position]
        self._trials = self._trials_on(self._column)
        self.cutter = Cutter(self._case.load(), self._trials.reference)
        self._view = ModelView(self.cutter.model, revision.sample.weights)
        # Until the model works, one node fewer on the CPU is no progress that can be seen.
        culprits = revision.culprits[position]
        self.places = [each.nodes for each in culprits if works(each.result) == works(self._result)]
        # By their likeness: like places are changed together, or not at all.
        self._cures: dict[bytes, list[Edit]] = {}

    @property
    def found(self) -> list[EditPlan]:
        """The plans of this round so far."""
        return [EditPlan(tuple(edits)) for edits in self._cures.values()]

    def rounds(self) -> Iterator[list[EditPlan]]:
        """Each holds plans that can be carried out together. The smallest changes come first."""
        for is_wide in (False, True):
            changed: set[str | None] = set()
            for place in self._with_twins:
                is_free = changed.isdisjoint(self._labels(place))
                if is_free and (found := self._cure(place, is_wide, changed)):
                    self._cures.setdefault(found[0], []).extend(found[1].edits)
                    changed.update(_touched(found[1].edits))
            plans, self._cures = self.found, {}
            yield plans
        yield from ([plan] for plan in self._for_the_model())
        yield from ([plan] for plan in self._workarounds())

    @property
    def is_untidy(self) -> bool:
        """Whether shapes or constants that rewrites would need are still left to be computed."""
        wiring, graph = self.cutter.wiring, self.cutter.model.graph
        for index in {index for place in self.places for index in self._wide(place)}:
            site = Site(self._view, graph.node[index])
            static = (
                name for name in wiring.reads[index] if wiring.producer.get(name) in wiring.static
            )
            if site.shape(site.output) is None or any(
                site.constant(name) is None for name in static
            ):
                return True
        return bool(self.cutter.model.functions)

    def _trials_on(self, column: Column) -> Trials:
        return Trials(self._evaluator, self._case, column)

    def _range_after(self, part: Sample, edits: Sequence[Edit]) -> RangeFinding:
        """On the changed nodes alone, which is far quicker, unless the edits read past them."""
        touched, nodes = _touched(edits), self.cutter.wiring.working()
        own = self.cutter.cut(n for n in nodes if self._labels([n])[0] in touched)
        with suppress(DoesNotApply):
            if self._trials.reference(new := rewritten(own, edits)) is not None:
                return self._range_check(own).of(new)
        return self._range_check(part).of(rewritten(part, edits))

    def _range_check(self, part: Sample, is_for_the_model: bool = False) -> RangeCheck:
        """What bounds one place says nothing of the others that a change to the model touches."""
        precisions = [each.precision for each in (self._column, *self._others)]
        if is_for_the_model and part is not self.cutter.sample:
            return RangeCheck(part, self._trials.reference, precisions)
        users_inputs = partial(self._users_inputs, part)
        return RangeCheck(part, self._trials.reference, precisions, self._view, users_inputs)

    def _users_inputs(self, part: Sample) -> Iterator[Mapping[str, Array]]:
        """What the user's own sets of inputs bring to this part."""
        if self._sample.inputs_from != "given":
            return
        yield part.inputs
        sets = self._sample.all_input_sets
        for number in range(0, len(sets), -(-len(sets) // _MOST_USERS_SETS)) if sets else ():
            assert sets
            cutter = Cutter(replace(self._sample, inputs=sets.load(number)), self._trials.reference)
            found = {name: x for name in part.inputs if (x := cutter.value_of(name)) is not None}
            if form_of(found) == form_of(part.inputs):
                yield found

    def _labels(self, nodes: Sequence[int]) -> list[str]:
        return [
            self.cutter.model.graph.node[index].name or self.cutter.labels[index] for index in nodes
        ]

    @cached_property
    def _with_twins(self) -> list[tuple[int, ...]]:
        """Of wrong numbers only the first place is known, and nodes just like it are wrong too."""
        if self._result.status is not Status.MISMATCH or [len(each) for each in self.places] != [1]:
            return self.places
        nodes = self.cutter.model.graph.node

        def form(index: int) -> object:
            types = [self._view.types.get(name) for name in nodes[index].input]
            return nodes[index].op_type, list(nodes[index].attribute), types

        wrong = form(self.places[0][0])
        twins = [(index,) for index in self.cutter.wiring.working() if form(index) == wrong]
        return list(dict.fromkeys([*self.places, *twins]))

    def _wide(self, place: Sequence[int]) -> list[int]:
        wiring = self.cutter.wiring
        # Another failure would hide the cure of this one.
        taken = {index for each in self.places if not works(self._result) for index in each}
        free = set(wiring.working()) - taken
        around = wiring.nearest_first(place[-1], free | set(place))
        return wiring.in_order({*place, *around[:_SURROUNDINGS]})

    def _part(self, place: Sequence[int], is_wide: bool) -> Sample:
        wiring = self.cutter.wiring
        nodes = self._wide(place) if is_wide else place
        if set(nodes) >= set(wiring.working()):
            return self.cutter.cut(wiring.order)
        # Cut off, static nodes leave constants, which can hide a fault that needs them.
        static = [index for index in wiring.with_static(nodes) if not wiring.reads[index]]
        return self.cutter.cut({*nodes, *static})

    def _shows_fault(self, result: Result, labels: Sequence[str]) -> bool:
        if works(self._result):
            return works(result) and not result.cpu_places.isdisjoint(labels)
        return result.status.is_fault and not works(result)

    def _cure(
        self, place: Sequence[int], is_wide: bool, changed: set[str | None]
    ) -> tuple[bytes, Cure] | None:
        labels, part = self._labels(place), self._part(place, is_wide)
        key = self._column.id, likeness(part, labels)
        known = self._experience.steps.get(key)
        if known == () or (*key, *labels) in self._experience.tried:
            return None
        search = PlaceSearch(
            part, labels, self._view, self._trials, partial(self._range_after, part)
        )
        if not (cure := search.repeat(known) if known else None):
            self._budget.go_on(f"trying {labels[-1]} on its own")
            first = self._trials.evaluate(part)
            if self._shows_fault(first, labels):
                cure = search.search(first, self._budget, lambda new: self._suits_others(new, part))
            self._experience.attempts += search.attempts
            self._experience.steps[key] = cure.steps if cure else known or ()
        if cure is None or not changed.isdisjoint(_touched(cure.edits)):
            return None
        self._experience.tried.add((*key, *labels))
        is_sure = is_wide or not works(self._result) or self._helps_around(place, cure)
        return (key[1], cure) if is_sure else None

    def _helps_around(self, place: Sequence[int], cure: Cure) -> bool:
        """A compiler places a node by its neighbours too, and they are quicker to ask than the
        whole model."""
        part = self._part(place, is_wide=True)
        key = self._column.id, likeness(part, self._labels(place)), cure.steps
        if key not in self._experience.helps:
            self._budget.go_on(f"trying {self._labels(place)[-1]} among its neighbours")
            try:
                pair = [rewritten(part, cure.edits), part]
            except DoesNotApply:
                return True
            after, before = self._trials.in_parallel(self._trials.evaluate, pair)
            is_shown = self._shows_fault(before, self._labels(place))
            self._experience.helps[key] = not is_shown or is_better(after, before)
        return self._experience.helps[key]

    def _suits_others(self, new: Sample, old: Sample) -> bool:
        def is_content(column: Column) -> bool:
            after, before = map(self._trials_on(column).evaluate, (new, old))
            return is_no_worse(after, before, may_leave_more=not works(self._result))

        return all(self._evaluator.in_parallel(is_content, self._others))

    def _faulty_parts(self) -> Iterator[tuple[Sequence[int], Sample, Result]]:
        """One for each kind of place. With no node to blame, as when the opset is refused, or if
        the fault needs all that is around it, the part is the model."""
        nodes = self.cutter.model.graph.node
        kinds = {frozenset(nodes[index].op_type for index in place): place for place in self.places}
        for place in kinds.values():
            self._budget.go_on(f"trying {self._labels(place)[-1]} on its own")
            result = self._trials.evaluate(part := self.cutter.cut(place))
            if self._shows_fault(result, self._labels(place)):
                yield place, part, result
            elif not works(self._result):
                yield place, self.cutter.sample, self._result
        if not kinds:
            yield self.cutter.wiring.order, self.cutter.sample, self._result

    def _for_the_model(self) -> Iterator[EditPlan]:
        for place, part, before in self._faulty_parts():
            equivalence = EquivalenceCheck(part, self._trials)
            ranges = self._range_check(part, is_for_the_model=True)
            sites = [Site(self._view, self.cutter.model.graph.node[index]) for index in place]
            kind = {site.operator: site for site in sites}
            for variant in (
                v for each in listing.OF_THE_MODEL for s in kind.values() for v in each(s)
            ):
                if not self._experience.is_new(self._column.id, variant.text, *kind):
                    continue
                edit = Edit(variant, ModelChange(None, None, variant.text))
                self._budget.go_on(f"trying the model with {variant.text}")
                outcome: Result | str
                try:
                    changed = rewritten(part, [edit])
                    problem = equivalence.difference(changed).problem
                    finding = RangeFinding(problem) if problem else ranges.of(changed)
                    edit = edit.within_users_data() if finding.needs_users_data else edit
                    outcome = finding.problem or self._trials.evaluate(changed)
                except DoesNotApply as error:
                    outcome = str(error)
                yield from self._if_better(EditPlan((edit,)), outcome, before, place)

    def _workarounds(self) -> Iterator[EditPlan]:
        toolchain = self._evaluator.toolchains[self._column.toolchain]
        if works(self._result) or self._column.simulated:
            return
        for place, part, before in self._faulty_parts():
            text, own = f"{before.message}\n{before.log}", self._column.options
            offers = (
                _filled(each.options, found, own)
                for each in toolchain.manifest.workarounds
                for found in re.finditer(each.when or r"\A", text, re.MULTILINE)
            )
            distinct = {toml_value(options): options for options in offers if options}
            for spelled, options in list(distinct.items())[:_MOST_WORKAROUNDS]:
                column = with_options(self._column.with_options(own | options), toolchain, {})
                if not column.obstacle and self._experience.is_new(column.id, before.signature):
                    self._budget.go_on(f"trying the options {spelled}")
                    outcome = self._trials_on(column).evaluate(part)
                    yield from self._if_better(EditPlan(options=options), outcome, before, place)

    def _if_better(
        self, plan: EditPlan, outcome: Result | str, before: Result, place: Sequence[int]
    ) -> Iterator[EditPlan]:
        if not isinstance(outcome, str) and is_better(outcome, before):
            yield plan
            return
        labels = tuple(self._labels(place)) if len(place) < len(self.cutter.labels) else ()
        self._experience.attempts += [Attempt(change, outcome, labels) for change in plan.changes]


def _touched(edits: Sequence[Edit]) -> set[str | None]:
    return {label for edit in edits for label in (edit.variant.node, *edit.variant.covers)}


def _filled(
    options: Mapping[str, Any], found: re.Match[str], own: Mapping[str, Any]
) -> dict[str, Any]:
    """A list grows, with what the pattern found put in. The user's other options stand."""
    filled = {}
    for key, value in options.items():
        if isinstance(value, list):
            added = (found.expand(each) if isinstance(each, str) else each for each in value)
            filled[key] = list(dict.fromkeys([*own.get(key, ()), *added]))
        elif key not in own:
            filled[key] = value
    return {key: value for key, value in filled.items() if value != own.get(key)}
