"""Finds every place in a model where a toolchain goes wrong."""

import hashlib
import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from onnx import helper

from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.installs.environments import Progress
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.intermediates import declare
from opmatrix.graphs.editing.names import strip_names
from opmatrix.graphs.editing.steps import editable_copy
from opmatrix.graphs.reading.nodes import node_label
from opmatrix.records.case import Case, Sample
from opmatrix.records.column import Column
from opmatrix.records.result import Result, Status
from opmatrix.searches.shared.likeness import likeness, same_patterns
from opmatrix.searches.shared.loss_causes import Loss
from opmatrix.searches.shared.narrow import narrow
from opmatrix.searches.shared.precision_loss import find_loss, within_range
from opmatrix.searches.shared.trials import ColumnTrials, FollowedFault, digest, on_worst_input

# The first stretch of a sweep, and how far stretches overlap: compilers fuse up to five nodes.
_STRETCH = 16
_OVERLAP = 4
# A fault of sheer size has no small pattern. Past this many tries, a place stays as wide as it is.
_TRIES_PER_PLACE = 100
_NAMED_PLACES = 3


@dataclass(frozen=True)
class Culprit:
    """Nodes that show a fault together. With wrong numbers, the last one's output is wrong."""

    # Indices into the model's `graph.node`, in running order.
    nodes: tuple[int, ...]
    labels: tuple[str, ...]
    operators: tuple[str, ...]
    # What they do on their own; or the result that named them, if it is a fallback or simulated.
    result: Result
    # Where the cause is the precision: how this node loses the values.
    loss: Loss | None = None

    @property
    def overflows(self) -> bool:
        return self.loss is not None and self.loss.kind == "overflow"

    @property
    def is_only_served(self) -> bool:
        """Of a fallback: what is on the CPU is not this node, but one that the compiler added."""
        return self.labels[0] not in self.result.cpu_nodes


class SearchCutShort(Exception):
    """The time for further places has run out. These were found before."""

    def __init__(self, culprits: Sequence[Culprit]) -> None:
        super().__init__()
        self.culprits = tuple(culprits)


def needs_search(result: Result) -> bool:
    """Whether `locate` has to try parts of the model, because the result names no node."""
    if result.simulated or result.is_refused_untried:
        return False
    return result.status.is_fault and result.status is not Status.FALLBACK


def locate(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    result: Result,
    progress: Progress = lambda text: None,
    seconds_for_more: float = math.inf,
) -> list[Culprit]:
    """The places of `result`'s fault, then those of the faults that it hides.

    Of wrong numbers it finds the first place only. The list is empty if no node is to blame, as
    when the toolchain refuses the model's opset. It raises `SearchCutShort` if it needs another try
    later than `seconds_for_more` after it has found the first place.
    """
    if not result.status.is_fault:
        return []
    case = on_worst_input(case, result)
    search = _PlaceSearch(
        ColumnTrials(evaluator, case, column), case.load(), progress, seconds_for_more
    )
    return search.everywhere(result) if needs_search(result) else search.named_by(result)


class _PlaceSearch:
    def __init__(
        self, trials: ColumnTrials, sample: Sample, progress: Progress, seconds_for_more: float
    ) -> None:
        self._trials, self._progress = trials, progress
        self._seconds_for_more, self._deadline = seconds_for_more, math.inf
        self._cutter = Cutter(sample, trials.reference)
        self._wiring = self._cutter.wiring
        self._graph = self._cutter.model.graph
        self._found: list[Culprit] = []
        self._removed: set[int] = set()
        self._by_nodes: dict[tuple[int, ...], Result] = {}
        self._by_content: dict[bytes, Result] = {}

    def named_by(self, result: Result) -> list[Culprit]:
        """The nodes that a simulation or a placement lists."""
        named = set(result.details.get("nodes", ()) if result.simulated else ())
        named.update(result.cpu_places)
        labels = [node_label(node) for node in self._graph.node]
        pairs = zip(self._cutter.labels, labels, strict=True)
        if any(given in named and given != unique for given, unique in pairs):
            # Several nodes go by that name. Ask again with names that tell them apart.
            renamed = self._cutter.model.SerializeToString()
            again = self._trials.evaluate(replace(self._cutter.sample, model=renamed))
            return self.named_by(again) if again.signature == result.signature else []
        return [self._culprit([i], result) for i in self._wiring.order if labels[i] in named]

    def everywhere(self, result: Result) -> list[Culprit]:
        """Follows only the faults of the model less the places found so far. Any other failure
        of a part may come from the cut, as from an input of a type that the toolchain refuses."""
        rest = self._wiring.working()
        while rest and needs_search(result):
            fault, before = FollowedFault(result), len(self._removed)
            if result.status is Status.MISMATCH:
                return self._first_wrong(rest, result)
            if self._fails_on_anything(fault):
                return self._found
            self._try_named_place(rest, fault)
            if len(self._removed) == before and not self._sweep(rest, fault):
                self._pin(rest, fault)
            if len(self._removed) == before:
                return self._found
            rest = [index for index in rest if index not in self._removed]
            if not (left := self._cutter.feedable(self._wiring.with_static(rest, self._removed))):
                return self._found
            self._require_time()
            # Not by content: a placement names nodes.
            result = self._trials.evaluate(self._cutter.cut(left))
        return self._found + self.named_by(result)

    def _first_wrong(self, nodes: list[int], result: Result) -> list[Culprit]:
        """Not by stretches: rounding can be large in a part, and harmless in the whole."""
        if result.cause != "precision":
            self._pin(nodes, FollowedFault(result))
            return self._found
        part = self._cutter.feedable(self._wiring.with_static(nodes, self._removed))
        cutter = self._cutter
        if self._removed:
            cutter = Cutter(cutter.cut(part), self._trials.reference)
        if not (loss := find_loss(self._trials.references(cutter.sample), cutter, result)):
            return self._found
        node = part[loss.node] if self._removed else loss.node
        self._found.append(replace(self._culprit([node], result), loss=loss))
        if loss.kind == "overflow":  # It may hide a fault of the toolchain's.
            rest = within_range(self._cutter, nodes)
            kept = self._cutter.feedable(self._wiring.with_static(rest, self._removed))
            if kept and (hidden := self._try(kept)).cause == "toolchain":
                self._pin(rest, FollowedFault(hidden))
        return self._found

    def _try_named_place(self, nodes: list[int], fault: FollowedFault) -> None:
        """A message that names a node or a tensor saves the sweep of a large model."""
        if len(nodes) <= 2 * _STRETCH:
            return
        words = set(re.findall(r"[^\s'\"`,()\[\]]{3,}", fault.first.message))
        words |= {word.rstrip(".:!") for word in words}
        named = (i for i in nodes if words & {self._cutter.labels[i], *self._wiring.writes[i]})
        for index in islice(named, _NAMED_PLACES):
            earlier = self._wiring.nearest_first(index, set(nodes) - {index})
            for count in (0, _OVERLAP, _STRETCH, 4 * _STRETCH):
                around = self._wiring.in_order([index, *earlier[:count]])
                if self._shows(self._wiring.with_static(around, self._removed), fault):
                    self._pin(around, fault)
                    return

    def _look_ahead(self, guesses: list[list[int]]) -> None:
        if (width := self._trials.width) > 1:
            parts = [
                tuple(kept) for nodes in guesses[:width] if (kept := self._cutter.feedable(nodes))
            ]
            if parts and parts[0] not in self._by_nodes:
                # Cut here: only the toolchain's work is shared among the cores.
                samples = {
                    nodes: self._cutter.cut(nodes) for nodes in parts if nodes not in self._by_nodes
                }
                self._trials.in_parallel(
                    lambda nodes: self._try(list(nodes), samples[nodes]), list(samples)
                )

    def _sweep(self, nodes: list[int], fault: FollowedFault) -> bool:
        """Tries stretches that double while they pass, so the work grows as the model does."""
        before = len(self._found)
        place = {index: position for position, index in enumerate(nodes)}
        start, length = 0, _STRETCH
        while start < len(nodes):
            end = start + length
            stretch = [i for i in nodes[max(start - _OVERLAP, 0) : end] if i not in self._removed]
            whole = self._wiring.with_static(stretch, self._removed)
            if self._shows(whole, fault) and (culprit := self._pin(stretch, fault)):
                start = max([start, *(place.get(i, -1) + 1 for i in culprit.nodes)])
                length = _STRETCH
            else:
                start, length = end, 2 * length
        return len(self._found) > before

    def _pin(self, nodes: list[int], fault: FollowedFault) -> Culprit | None:
        last_try = self._trials.count + _TRIES_PER_PLACE

        def fails(some: Sequence[int]) -> bool:
            return self._trials.count < last_try and self._shows(some, fault)

        fewest = self._cutter.feedable(
            narrow(self._wiring, nodes, fails, self._removed, self._look_ahead)
        )
        if not self._shows(fewest, fault):
            return None
        self._found.append(self._culprit(fewest, self._try(fewest)))
        self._removed.update(fewest)
        self._deadline = min(self._deadline, time.monotonic() + self._seconds_for_more)
        culprit = self._found[-1]
        if fault.first.status is not Status.MISMATCH:
            self._take_like_places(culprit, fault)
        return culprit

    def _take_like_places(self, first: Culprit, fault: FollowedFault) -> None:
        """Each other size of the pattern takes one try, and no search."""
        results = {likeness(self._cutter.cut(first.nodes), ()): first.result}
        for nodes in same_patterns(self._graph, self._wiring, first.nodes):
            if not self._removed.isdisjoint(nodes) or self._cutter.feedable(nodes) != nodes:
                continue
            # A fault at run time may come from the values.
            key = likeness(self._cutter.cut(nodes), ())
            if key not in results or results[key].stage not in ("load", "compile"):
                results[key] = self._try(nodes)
            if fault.shown_by(results[key]):
                self._found.append(self._culprit(nodes, results[key]))
                self._removed.update(nodes)

    def _require_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise SearchCutShort(self._found)

    def _shows(self, nodes: Sequence[int], fault: FollowedFault) -> bool:
        kept = self._cutter.feedable(nodes)
        return bool(kept) and fault.shown_by(self._try(kept))

    def _try(self, nodes: list[int], cut: Sample | None = None) -> Result:
        """Networks repeat their blocks, and parts that differ only in names are tried once."""
        if (key := tuple(nodes)) not in self._by_nodes:
            sample = cut or self._cutter.cut(nodes)
            keys = list(_content_keys(sample))
            result = next((self._by_content[k] for k in keys if k in self._by_content), None)
            if result is None:
                self._require_time()
                self._progress(
                    f"try {self._trials.count + 1}: {len(nodes)} of {len(self._graph.node)} "
                    f"nodes; places found: {len(self._found)}"
                )
                result = self._trials.evaluate(sample)
                # What happens before a run can't depend on the values fed.
                built_only = result.depth == "compiled" or (
                    result.status.is_fault
                    and result.stage in ("load", "compile")
                    and result.precision != "int8"
                )
                self._by_content[keys[0] if built_only else keys[1]] = result
            self._by_nodes[key] = result
        return self._by_nodes[key]

    def _fails_on_anything(self, fault: FollowedFault) -> bool:
        """Whether two harmless models with this one's opsets have the fault too."""
        model, value = self._cutter.model, np.ones((1, 4, 8, 8), np.float32)
        for operator in ("Relu", "Sigmoid"):
            node = helper.make_node(operator, ["x"], ["y"])
            graph = helper.make_graph([node], "g", [declare("x", value)], [declare("y", value)])
            control = helper.make_model(
                graph, ir_version=model.ir_version, opset_imports=model.opset_import
            )
            result = self._trials.evaluate(Sample(control.SerializeToString(), {"x": value}))
            if not fault.shown_by(result):
                return False
        return True

    def _culprit(self, nodes: list[int], result: Result) -> Culprit:
        labels = tuple(self._cutter.labels[index] for index in nodes)
        operators = tuple(self._graph.node[index].op_type for index in nodes)
        return Culprit(tuple(nodes), labels, operators, result)


def _content_keys(sample: Sample) -> Iterator[bytes]:
    """A key for the model without its names, and one for that with its inputs."""
    model = editable_copy(sample)
    strip_names(model)
    nameless = hashlib.sha256(model.SerializeToString()).digest()
    yield nameless
    yield nameless + digest(Sample(b"", sample.inputs))
