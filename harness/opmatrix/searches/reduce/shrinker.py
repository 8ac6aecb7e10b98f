"""Makes a failing model smaller, by passes that repeat until none helps."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from opmatrix.executors.installs.environments import Progress
from opmatrix.executors.runtime import RuntimeName
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.draft import Draft, questionable_forms
from opmatrix.graphs.reading.nodes import REJECTIONS
from opmatrix.graphs.storage.weights import checker_complaint, inline_weights
from opmatrix.records.case import Sample
from opmatrix.records.result import Result
from opmatrix.searches.reduce import edits
from opmatrix.searches.reduce.sizes import Size, groups, resize
from opmatrix.searches.shared.narrow import bisect, narrow
from opmatrix.searches.shared.trials import ColumnTrials, FollowedFault, digest

_STEPS_KEPT = 16
# Cropping weights copies them, so that waits until the cuts have left no more than this.
_EDITABLE_WEIGHT_BYTES = 128 << 20


class OutOfTime(Exception):
    pass


class Shrinker:
    """`best` shows the fault at every moment, so the work can stop anywhere."""

    def __init__(
        self,
        trials: ColumnTrials,
        sample: Sample,
        fault: FollowedFault,
        deadline: float,
        progress: Progress,
    ) -> None:
        self._trials, self._fault = trials, fault
        self._deadline, self._progress = deadline, progress
        # The latest improvements, to go back through if the last one doesn't repeat.
        self.steps: deque[Sample] = deque(maxlen=_STEPS_KEPT)
        # Of each candidate that was tried, its result if it shows the fault.
        self._verdicts: dict[bytes, Result | None] = {}
        self._is_fit: Callable[[Sample], bool] = lambda _: True
        # A candidate must be as valid as the model that it comes from.
        self._checked = False
        self._runtime: RuntimeName | None = None
        self._keep(sample)

    @property
    def best(self) -> Sample:
        return self.steps[-1]

    @property
    def result_of_best(self) -> Result | None:
        """None if that is the model which it began with."""
        return self._verdicts.get(digest(self.best))

    def shrink_nodes(self, is_fit: Callable[[Sample], bool]) -> None:
        """Only the passes that take nodes away, and only to candidates that are fit."""
        self._is_fit, self._runtime = is_fit, self._trials.runtime_for(self.best)
        previous = None
        while previous is not self.best and self._nodes > 1:
            self._cut_nodes()
            previous = self.best
            self._edit(edits.bypass_nodes, "nodes")
            self._edit(edits.drop_outputs, "outputs")

    def shrink(self) -> None:
        previous = None
        while previous is not self.best:
            previous = self.best
            self._cut_nodes()
            inlined = inline_weights(self.best, _EDITABLE_WEIGHT_BYTES)
            if inlined is not self.best and self._fails(inlined, "weights"):
                self._keep(inlined)
            self._runtime = self._trials.runtime_for(self.best)
            if self._runtime:
                # With no reference, nothing tells what an edit does to the shapes after it.
                self._edit(edits.lift_branches, "nodes")
                self._edit(edits.bypass_nodes, "nodes")
                self._edit(edits.drop_outputs, "outputs")
                self._edit(edits.drop_last_inputs, "inputs")
                self._shrink_sizes()
                self._edit(edits.drop_attributes, "attributes")
            self._edit(edits.level_constants, "constants")

    def _cut_nodes(self) -> None:
        cutter = Cutter(self.best, self._trials.reference)

        def fails(nodes: Sequence[int], or_as_many: bool = False) -> bool:
            kept = cutter.feedable(nodes)
            if len(kept) in (0, len(cutter.labels)):
                return bool(kept)
            candidate = cutter.cut(kept)
            failed = self._fails(candidate, "nodes")
            if failed and len(kept) < self._nodes + or_as_many:
                self._keep(candidate)
            return failed

        def look_ahead(guesses: list[list[int]]) -> None:
            if (width := self._trials.width) > 1:
                parts = (cutter.feedable(nodes) for nodes in guesses[:width])
                samples = [cutter.cut(kept) for kept in parts if 0 < len(kept) < len(cutter.labels)]
                if samples and digest(samples[0]) not in self._verdicts:
                    self._trials.in_parallel(partial(self._fails, what="nodes"), samples)

        if working := cutter.wiring.working():
            # An earlier try may have had as few nodes, but only the last is known to need them.
            fails(narrow(cutter.wiring, working, fails, (), look_ahead), or_as_many=True)

    def _edit(self, propose: edits.SimplificationFinder, what: str) -> None:
        refused = 0
        while (proposed := list(propose(Draft.of(self.best)))) and refused < len(proposed):
            refused += not self._try(self.best, proposed[refused], what)

    def _shrink_sizes(self) -> None:
        stuck: set[tuple[Size, ...]] = set()
        while group := next((g for g in groups(Draft.of(self.best)) if g not in stuck), None):
            stuck.add(group)
            self._shrink_group(group)

    def _shrink_group(self, group: tuple[Size, ...]) -> None:
        start, value = self.best, group[0].value

        def fails(lead: int) -> bool:
            return self._try(start, partial(resize, group=group, lead=lead), "sizes")

        # Halving keeps a multiple of 16; two less keeps an odd size odd.
        passing = 0
        for probe in sorted({n for n in (1, 2, value // 2, value - 2, value - 1) if 0 < n < value}):
            if fails(probe):
                bisect(passing, probe, fails)
                return
            passing = probe

    def _try(self, start: Sample, edit: edits.Simplification, what: str) -> bool:
        self._check_time()
        draft = Draft.of(start)
        edit(draft)
        draft.prune()
        if self._runtime:
            draft.forget_shapes()
            try:
                draft.infer_outputs()
            except REJECTIONS:
                return False
            outputs = self._trials.reference(draft.sample(), self._runtime)
            if outputs is None or questionable_forms(draft.model) - questionable_forms(start.proto):
                return False
            draft.declare_outputs(outputs)
        candidate = draft.sample()
        # Compilers have faults of their own for a model with no input.
        if (start.inputs and not draft.inputs) or not self._fails(candidate, what):
            return False
        self._keep(candidate)
        return True

    def _keep(self, sample: Sample) -> None:
        self.steps.append(sample)
        self._nodes = len(sample.proto.graph.node)
        self._checked = self._checked or not checker_complaint(sample)

    def _fails(self, candidate: Sample, what: str) -> bool:
        """The one gate that every candidate goes through."""
        key = digest(candidate)
        if key not in self._verdicts:
            self._check_time()
            if (self._checked and checker_complaint(candidate)) or not self._is_fit(candidate):
                return False
            self._progress(
                f"try {self._trials.count + 1}: shrinking {what}; nodes left: {self._nodes}"
            )
            result = self._trials.evaluate(candidate)
            self._verdicts[key] = result if self._fault.shown_by(result) else None
        return self._verdicts[key] is not None

    def _check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime
