"""Divides a model into a part for the chip, and a head and a tail that the host runs around it."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.draft import Draft
from opmatrix.graphs.editing.steps import remove_named
from opmatrix.graphs.reading.nodes import STANDARD_DOMAINS
from opmatrix.records.case import Sample

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class Division:
    """Tensors pass by name. The first part has all the inputs of the whole."""

    head: Sample | None
    chip: Sample
    tail: Sample | None
    head_labels: tuple[str, ...]
    tail_labels: tuple[str, ...]
    # The host's share of all multiplications.
    work_share: float
    # Those of the whole, in order.
    output_names: tuple[str, ...]

    @property
    def parts(self) -> list[Sample]:
        return [part for part in (self.head, self.chip, self.tail) if part]


def multiplications(cutter: Cutter) -> dict[int, int]:
    """By node, of the layers that a chip is bought for."""
    counts = {}
    for index in cutter.wiring.working():
        node = cutter.model.graph.node[index]
        if (
            node.op_type not in _LAYERS
            or len(node.input) < 2
            or node.domain not in STANDARD_DOMAINS
        ):
            continue
        first, second, result = map(
            cutter.shape_of, (*node.input[:2], cutter.wiring.writes[index][0])
        )
        if node.op_type in ("Conv", "ConvTranspose"):
            spread = result if node.op_type == "Conv" else first
            counts[index] = math.prod(spread) * math.prod(second[1:])
        elif node.op_type == "MatMul":
            counts[index] = math.prod(result) * math.prod(first[-1:])
        elif node.op_type in ("Gemm", "Einsum"):
            # Exact for a product of two matrices, however they are turned.
            counts[index] = math.isqrt(math.prod((*first, *second, *result)))
        else:
            weights = math.prod(second) + math.prod(cutter.shape_of(node.input[2]))
            counts[index] = math.prod(first[:2]) * weights
    return counts


def after(cutter: Cutter, nodes: Iterable[int]) -> set[int]:
    """These nodes, and all that depend on their values."""
    wiring, tail = cutter.wiring, set(nodes)
    # Where the data decides sizes, what measures a tensor depends on its values too.
    for index in wiring.order if cutter.sizes_vary else wiring.working():
        if not tail.isdisjoint(wiring.before(index)):
            tail.add(index)
    return tail


def before(cutter: Cutter, nodes: Iterable[int]) -> set[int]:
    """These nodes, and all on whose values they depend."""
    return cutter.wiring.with_earlier(nodes, set(cutter.wiring.working()))


def light_tail(cutter: Cutter, most_share: float) -> set[int]:
    """All that follows the model's real layers, as the decoding of boxes does."""
    wiring, work = cutter.wiring, multiplications(cutter)
    working, tail, left = set(wiring.working()), set[int](), most_share * sum(work.values())
    for index in reversed(wiring.working()):
        is_last = all(each in tail or each not in working for each in wiring.after(index))
        # A layer with weights to speak of stays, however little it computes.
        weights = sum(math.prod(cutter.shape_of(name)) for name in wiring.reads[index][1:2])
        if is_last and (index not in work or (work[index] <= left and weights <= 64)):
            tail.add(index)
            left -= work.get(index, 0)
    return tail


def divide(
    cutter: Cutter, tail_nodes: Collection[int], head_nodes: Collection[int] = ()
) -> Division | None:
    """None if nothing would be left for the chip, or if what would cross is no plain tensor."""
    wiring, whole, on_host = cutter.wiring, cutter.model.graph, {*head_nodes, *tail_nodes}
    working = [index for index in wiring.working() if index not in on_host]
    if not (on_host and working) or not set(head_nodes).isdisjoint(tail_nodes):
        return None
    measuring = {reader for index in on_host for reader in wiring.after(index)}
    chip_nodes = wiring.with_static(working, on_host | measuring)
    wanted = set(cutter.sample.output_names)
    drafts: list[Draft | None] = []
    for nodes in (tail_nodes, chip_nodes, head_nodes):
        if len(cutter.feedable(nodes)) < len(nodes):
            return None
        draft = Draft.of(cutter.cut(nodes, for_any_input=True))
        outputs = draft.model.graph.output
        remove_named(outputs, {value.name for value in outputs} - wanted)
        if nodes and not outputs:
            return None
        wanted.update(draft.inputs)
        drafts.append(draft if nodes else None)
    # With all the inputs of the whole, the user's data fits it as it is.
    first = drafts[2] or drafts[1]
    assert first
    constants = [value for value in first.model.graph.input if value.name not in first.inputs]
    del first.model.graph.input[:]
    first.model.graph.input.extend(v for v in whole.input if v.name in cutter.sample.inputs)
    first.model.graph.input.extend(constants)
    tail, chip, head = (
        replace(each.sample(), inputs=cutter.sample.inputs if each is first else each.inputs)
        if each
        else None
        for each in drafts
    )
    assert chip
    work = multiplications(cutter)
    head_labels, tail_labels = (
        tuple(cutter.labels[index] for index in wiring.in_order(nodes))
        for nodes in (head_nodes, tail_nodes)
    )
    share = sum(work.get(index, 0) for index in on_host) / (sum(work.values()) or 1)
    return Division(head, chip, tail, head_labels, tail_labels, share, cutter.sample.output_names)
