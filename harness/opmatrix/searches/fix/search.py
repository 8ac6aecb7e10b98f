"""Rewrites the nodes that a toolchain fails on, and keeps only what is shown to help.

A variant is first judged on its place cut out of the model, so that one fault can't hide the
cure of another. It is kept if the whole model then has the same outputs and has advanced.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import onnx

from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.environments import Progress
from opmatrix.graphs import rewrites
from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.nodes import node_label, tensor_types, type_of
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.records.case import Case, Sample
from opmatrix.records.column import Column
from opmatrix.records.result import Result, Status
from opmatrix.searches.fix.checks import EquivalenceCheck, is_better, works
from opmatrix.searches.shared.locate import Culprit, locate
from opmatrix.searches.shared.trials import Trials


@dataclass(frozen=True)
class ModelChange:
    # The node's label and operator. None for a change to the whole model.
    node: str | None
    operator: str | None
    rewrite: str


@dataclass(frozen=True)
class Attempt:
    """A change that was not kept: what the toolchain did with it, or why it never got there."""

    change: ModelChange
    outcome: Result | str
    # The labels of the nodes that it was tried on, cut out of the model. Empty for all of it.
    part: tuple[str, ...] = ()


@dataclass(frozen=True)
class Revision:
    """The model after some changes, and where it still goes wrong."""

    sample: Sample
    result: Result
    culprits: Sequence[Culprit]
    changes: tuple[ModelChange, ...] = ()


@dataclass
class Repair:
    original: Revision
    # None unless a version means the same as the original and does better.
    fixed: Revision | None = None
    attempts: list[Attempt] = field(default_factory=list)
    # How many sets of inputs the two were compared on, and the largest difference.
    input_sets: int = 0
    error: float = 0
    # The inputs that are open in the user's file, and the shape that each has been given.
    pinned: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # Why nothing could be tried.
    obstacle: str = ""


@dataclass(frozen=True)
class _Offer:
    variant: Variant
    change: ModelChange
    # The same for the same change in a later round.
    key: tuple[object, ...]


def fix(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    result: Result,
    progress: Progress = lambda text: None,
) -> Repair:
    """`result` is that of `case` on `column`."""
    if not result.status.is_fault:
        obstacle = "it shows no fault" if result.status.is_verdict else "there is no verdict"
        return Repair(Revision(case.load(), result, ()), obstacle=obstacle)
    return _RewriteSearch(evaluator, case, column, progress).run(result)


class _RewriteSearch:
    def __init__(
        self, evaluator: Evaluator, case: Case, column: Column, progress: Progress
    ) -> None:
        self._evaluator, self._case, self._column = evaluator, case, column
        self._progress = progress
        self._trials = Trials(evaluator, case, column)
        self._equivalence = EquivalenceCheck(case.load(), self._trials, more_inputs=2)
        self._attempts: list[Attempt] = []
        self._used: set[tuple[object, ...]] = set()

    def run(self, result: Result) -> Repair:
        current = self._version(self._case.load(), result)
        repair = Repair(current, attempts=self._attempts, input_sets=self._equivalence.input_sets)
        if repair.input_sets < 2:
            repair.obstacle = (
                "the reference can't run the model on several inputs, "
                "so no rewrite could be shown to keep its meaning"
            )
            return repair
        while current.result.status.is_fault and (offers := self._plan(current)):
            # Together if they can be, since each try of the whole model may take long.
            groups = [offers, *([offer] for offer in offers if len(offers) > 1)]
            advances = (self._advance(current, group) for group in groups)
            current = next(filter(None, advances), current)
            if current.changes and _is_worth_writing(result, current):
                repair.fixed = current
        if repair.fixed:
            repair.error = self._equivalence.difference(repair.fixed.sample).error
            repair.pinned = _pinned(self._case)
        elif current.changes:
            self._attempts += [Attempt(change, current.result) for change in current.changes]
        return repair

    def _version(self, sample: Sample, result: Result) -> Revision:
        case = self._case.with_sample(sample)
        culprits = locate(self._evaluator, case, self._column, result, self._progress)
        return Revision(sample, result, culprits)

    def _plan(self, current: Revision) -> list[_Offer]:
        """The best variant for each place, or else one change to the whole model."""
        model = onnx.load_model_from_string(current.sample.model)
        try:
            types = tensor_types(model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            types = {}
        sites = [Site(model, node, types, current.sample.weights) for node in model.graph.node]
        cutter = Cutter(current.sample, self._trials.reference)
        everything = tuple(range(len(sites)))
        # Until the model works, one node fewer on the CPU is no progress that can be seen.
        pressing = [c.nodes for c in current.culprits if works(c.result) == works(current.result)]
        for whole_model in (False, True):
            chosen = []
            # With no node to blame, as when the opset is refused, any node can speak for all.
            places = pressing or [everything] * whole_model
            for place in places:
                offers = list(self._offers([sites[index] for index in place], whole_model))
                if offers and (best := self._choose(offers, cutter, place, current)):
                    chosen.append(best)
                    if whole_model:
                        break
            if chosen:
                return chosen
        return []

    def _offers(self, sites: list[Site], whole_model: bool) -> Iterator[_Offer]:
        # An opset is tried once for each kind of place, of which a model may have hundreds.
        kind = frozenset(site.operator for site in sites)
        seen = set()
        for site in sites:
            for variant in rewrites.variants(site):
                key = (variant.text, kind if whole_model else tuple(site.node.output))
                if (variant.node is None) == whole_model and not (key in seen or key in self._used):
                    seen.add(key)
                    operator = None if whole_model else site.operator
                    yield _Offer(variant, ModelChange(variant.node, operator, variant.text), key)

    def _choose(
        self, offers: list[_Offer], cutter: Cutter, place: Sequence[int], current: Revision
    ) -> _Offer | None:
        """The first that clears the part, or else the one that does best on it."""
        part, labels = cutter.cut(place), tuple(cutter.labels[index] for index in place)
        result = self._trials.evaluate(part)
        if not result.status.is_fault or len(place) == len(cutter.labels):
            # The fault needs the nodes around it, or there are none.
            part, labels, result = current.sample, (), current.result
        # The model's outputs may barely depend on this part, so it is compared as well.
        equivalence = EquivalenceCheck(part, self._trials)
        best = None
        for offer in offers:
            self._progress(f"trying {offer.change.node or 'the model'} as {offer.change.rewrite}")
            changed = _rewritten(part, [offer], equivalence)
            outcome = changed if isinstance(changed, str) else self._trials.evaluate(changed)
            if isinstance(outcome, str) or not is_better(outcome, result):
                self._reject(offer, outcome, labels)
                continue
            best, result = offer, outcome
            if not result.status.is_fault:
                break
        return best

    def _advance(self, current: Revision, offers: list[_Offer]) -> Revision | None:
        self._progress(f"trying the whole model with {len(current.changes) + len(offers)} changed")
        changed = _rewritten(current.sample, offers, self._equivalence)
        outcome: Result | str
        if isinstance(changed, str):
            outcome = changed
        else:
            # In a new worker, so that no cached or lucky pass decides what the user gets.
            outcome = self._trials.evaluate(changed, fresh=True)
            if is_better(outcome, current.result) or not works(current.result):
                version = self._version(changed, outcome)
                if is_better(outcome, current.result) or _fails_elsewhere(version, current):
                    self._used.update(offer.key for offer in offers)
                    changes = (*current.changes, *(offer.change for offer in offers))
                    return replace(version, changes=changes)
        if len(offers) == 1:
            self._reject(offers[0], outcome)
        return None

    def _reject(self, offer: _Offer, outcome: Result | str, part: tuple[str, ...] = ()) -> None:
        self._used.add(offer.key)
        self._attempts.append(Attempt(offer.change, outcome, part))


def _pinned(case: Case) -> dict[str, tuple[int, ...]]:
    if case.path is None or not case.load().resized:
        return {}
    graph = onnx.load_model_from_string(case.path.read_bytes()).graph
    declared = {value.name: type_of(value.type).shape for value in graph.input}
    return {name: x.shape for name, x in case.load().inputs.items() if declared[name] != x.shape}


def _rewritten(sample: Sample, offers: list[_Offer], equivalence: EquivalenceCheck) -> Sample | str:
    """The changed sample, or why there is none that means the same."""
    model = onnx.load_model_from_string(sample.model)
    try:
        for offer in offers:
            model = offer.variant.apply(model)
    except DoesNotApply as error:
        return str(error)
    changed = replace(sample, model=model.SerializeToString())
    difference = equivalence.difference(changed)
    return difference.problem or changed


def _fails_elsewhere(version: Revision, previous: Revision) -> bool:
    """Whether all that stops the model now is at nodes that the last changes didn't bring."""
    graph = onnx.load_model_from_string(version.sample.model).graph
    old = set(map(node_label, onnx.load_model_from_string(previous.sample.model).graph.node))
    blamed = [i for each in version.culprits if not works(each.result) for i in each.nodes]
    return bool(blamed) and all(node_label(graph.node[index]) in old for index in blamed)


def _is_worth_writing(original: Result, version: Revision) -> bool:
    """A model that still fails is progress only if it fails aloud, at nodes left as they were."""
    if is_better(version.result, original):
        return True
    is_silent = Status.MISMATCH in (original.status, version.result.status)
    return not is_silent and all(change.node is not None for change in version.changes)
