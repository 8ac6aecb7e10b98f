"""Pieces of a user's model, with the sizes, weights and values that they have there."""

import random
from collections.abc import Sequence
from functools import partial

import onnx

from opmatrix.graphs.builder import Value
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.intermediates import Runner
from opmatrix.graphs.generator.sketch import Maker, Sketch, Unfit
from opmatrix.graphs.reading.nodes import STANDARD_DOMAINS, attributes, opset_of, subgraphs
from opmatrix.records.case import Array, Sample

_MOST_NODES = 8


class PieceSource:
    def __init__(self, sample: Sample, run: Runner) -> None:
        self._cutter = Cutter(sample, run)
        self.opset = opset_of(self._cutter.model) or 0
        nodes, wiring = self._cutter.model.graph.node, self._cutter.wiring
        self._usable = {
            index
            for index in wiring.working()
            if nodes[index].domain in STANDARD_DOMAINS and not any(subgraphs(nodes[index]))
        }
        self._by_operator: dict[str, list[int]] = {}
        for index in sorted(self._usable):
            self._by_operator.setdefault(nodes[index].op_type, []).append(index)

    @property
    def is_empty(self) -> bool:
        return not self._usable

    def draw(self, chance: random.Random) -> Maker:
        """Around a node. Each operator is as likely, since a model's rare ones break most."""
        wiring = self._cutter.wiring
        nodes = {chance.choice(chance.choice(list(self._by_operator.values())))}
        for _ in range(chance.randrange(_MOST_NODES)):
            near = {n for at in nodes for n in (*wiring.before(at), *wiring.after(at))}
            if more := sorted((near & self._usable) - nodes):
                nodes.add(chance.choice(more))
        return partial(self._add, list(wiring.in_order(nodes)))

    def _add(self, nodes: Sequence[int], s: Sketch) -> Value:
        made: dict[str, Value] = {}
        for index in nodes:
            node = self._cutter.model.graph.node[index]
            for name in filter(None, node.input):
                made[name] = made.get(name) or self._from_outside(s, name)
            inputs = [made.get(name) for name in node.input]
            outputs = s.several(node.op_type, len(node.output), *inputs, **_bent(s, node))
            made.update(zip(filter(None, node.output), outputs, strict=False))
        return outputs[0]

    def _from_outside(self, s: Sketch, name: str) -> Value:
        value, wiring = self._cutter.value_of(name), self._cutter.wiring
        if value is None:
            raise Unfit
        producer = wiring.producer.get(name)
        if name in self._cutter.sample.inputs or not (
            producer is None or producer in wiring.static
        ):
            return s.fed(_cropped(s, value))
        if value.dtype.kind != "f":
            return s.graph.const(value)
        return s.stored(s.bend(value, value[None], value.squeeze()), value.dtype)


def _cropped(s: Sketch, value: Array) -> Array:
    """As another input size would make it."""
    if not value.ndim:
        return value
    axis = s.pick(*range(value.ndim))
    size = value.shape[axis]
    kept = s.bend(size, 1, max(size - 1, 1), max(size // 2, 1), 2 * size)
    return value.take(range(kept), axis, mode="wrap")


def _bent(s: Sketch, node: onnx.NodeProto) -> dict[str, object]:
    given = attributes(node)
    for name in ("axis", "keepdims", "ceil_mode"):
        if name in given:
            given[name] = s.bend(given[name], *((0, 1, -1, 2) if name == "axis" else (0, 1)))
    for name in ("strides", "dilations"):
        if name in given:
            given[name] = s.bend(given[name], *([size] * len(given[name]) for size in (1, 2, 3)))
    return given
