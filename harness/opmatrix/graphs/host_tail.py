"""Divides a model into a part for the chip and a tail that the host runs after it."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import onnx

from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.draft import Draft
from opmatrix.records.case import Sample


@dataclass(frozen=True)
class Division:
    chip: Sample
    # Its inputs are outputs of `chip` or inputs of the whole, by name.
    tail: Sample
    # The labels of the tail's nodes, and their share of all multiplications.
    labels: tuple[str, ...]
    work_share: float


def multiplications(cutter: Cutter) -> dict[int, int]:
    """By node, of the layers that a chip is bought for."""
    counts = {}
    for index in cutter.wiring.working():
        node = cutter.model.graph.node[index]
        if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU"):
            first, second, result = (cutter.shape_of(n) for n in (*node.input[:2], node.output[0]))
            if node.op_type == "Conv":
                counts[index] = math.prod(result) * math.prod(second[1:])
            else:
                counts[index] = math.prod(first) * (second[-1] if second else 1)
    return counts


def after(cutter: Cutter, nodes: Iterable[int]) -> set[int]:
    """These nodes, and all that depend on their values."""
    wiring, tail = cutter.wiring, set(nodes)
    for index in wiring.working():
        if not tail.isdisjoint(wiring.before(index)):
            tail.add(index)
    return tail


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


def divide(cutter: Cutter, tail_nodes: Collection[int]) -> Division | None:
    """None if nothing would be left for the chip, or if what would cross is no plain tensor."""
    wiring, whole = cutter.wiring, cutter.model.graph
    chip_nodes = [index for index in wiring.working() if index not in tail_nodes]
    if not (chip_nodes and tail_nodes) or len(cutter.feedable(tail_nodes)) < len(tail_nodes):
        return None
    outputs = {value.name for value in whole.output}
    tail = _keeping_outputs(Draft.of(cutter.cut(tail_nodes)), outputs).sample()
    chip = Draft.of(cutter.cut(wiring.with_static(chip_nodes)))
    _keeping_outputs(chip, outputs | set(tail.inputs))
    # With all the inputs of the whole, the user's data fits it as it is.
    constants = [value for value in chip.model.graph.input if value.name not in chip.inputs]
    del chip.model.graph.input[:]
    chip.model.graph.input.extend(v for v in whole.input if v.name in cutter.sample.inputs)
    chip.model.graph.input.extend(constants)
    work = multiplications(cutter)
    return Division(
        replace(cutter.sample, model=chip.model.SerializeToString(), expected=None),
        tail,
        tuple(cutter.labels[index] for index in wiring.in_order(tail_nodes)),
        sum(work.get(index, 0) for index in tail_nodes) / (sum(work.values()) or 1),
    )


def _keeping_outputs(draft: Draft, names: Collection[str]) -> Draft:
    kept = [onnx.ValueInfoProto(name=v.name, type=v.type) for v in draft.model.graph.output]
    del draft.model.graph.output[:]
    draft.model.graph.output.extend(value for value in kept if value.name in names)
    return draft
