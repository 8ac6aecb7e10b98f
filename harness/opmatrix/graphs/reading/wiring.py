"""Which node of a graph feeds which."""

from collections.abc import Callable, Collection, Iterable
from graphlib import TopologicalSorter

import onnx

from opmatrix.graphs.reading.nodes import fed_inputs, subgraphs

# With fixed input shapes, these don't depend on the values that they are given.
_MEASURING = frozenset({"Shape", "Size"})
_RANDOM = frozenset({"RandomNormal", "RandomUniform"})


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node needs, with those that its If, Loop or Scan takes from outside."""
    names = list(node.input)
    for inner in subgraphs(node):
        own = {each.name for each in inner.input} | {each.name for each in inner.initializer}
        own.update(name for each in inner.node for name in each.output)
        used = [name for each in inner.node for name in reads(each)]
        names += [name for name in (*used, *(v.name for v in inner.output)) if name not in own]
    return list(dict.fromkeys(filter(None, names)))


class Wiring:
    """Nodes go by their index in `graph.node`."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.reads = [reads(node) for node in graph.node]
        self.writes = [[name for name in node.output if name] for node in graph.node]
        self.producer = {name: i for i, names in enumerate(self.writes) for name in names}
        self.consumers: dict[str, list[int]] = {}
        for index, names in enumerate(self.reads):
            for name in names:
                self.consumers.setdefault(name, []).append(index)

        self.order = list(range(len(self.reads)))
        if any(earlier > index for index in self.order for earlier in self.before(index)):
            self.order = list(
                TopologicalSorter({i: self.before(i) for i in self.order}).static_order()
            )
        self._place = {index: place for place, index in enumerate(self.order)}

        # Nodes that a compiler can fold: they compute weights and shapes, not activations.
        self.static: set[int] = set()
        varying = {value.name for value in fed_inputs(graph)}
        for index in self.order:
            operator = graph.node[index].op_type
            follows_input = operator not in _MEASURING and not varying.isdisjoint(self.reads[index])
            if follows_input or operator in _RANDOM:
                varying.update(self.writes[index])
            else:
                self.static.add(index)

    def before(self, index: int) -> list[int]:
        return [self.producer[name] for name in self.reads[index] if name in self.producer]

    def after(self, index: int) -> list[int]:
        return [each for name in self.writes[index] for each in self.consumers.get(name, ())]

    def in_order(self, nodes: Iterable[int]) -> list[int]:
        return sorted(nodes, key=self._place.__getitem__)

    def working(self) -> list[int]:
        """All nodes but the static ones that only serve another."""
        return [i for i in self.order if i not in self.static or not self.after(i)]

    def makers(self, names: Iterable[str], follows: Callable[[str], bool]) -> set[int]:
        """The nodes that compute these tensors, back along the tensors that `follows` accepts."""
        found: set[int] = set()
        waiting = list(names)
        while waiting:
            index = self.producer.get(name := waiting.pop())
            if index is not None and index not in found and follows(name):
                found.add(index)
                waiting += self.reads[index]
        return found

    def with_earlier(self, nodes: Iterable[int], among: Collection[int]) -> set[int]:
        """These nodes, and those of `among` that feed them, directly or through each other."""
        own = set(nodes)
        read = (name for index in own for name in self.reads[index])
        return own | self.makers(read, lambda name: self.producer[name] in among)

    def with_static(self, nodes: Iterable[int], without: Collection[int] = ()) -> list[int]:
        """These nodes, and the static ones that compute their weights and shapes."""
        return self.in_order(self.with_earlier(nodes, self.static.difference(without)))

    def nearest_first(self, start: int, nodes: Collection[int]) -> list[int]:
        """`nodes` by their distance from `start`, and last those that have no path to it."""
        left = set(nodes)
        reached = [start]
        for index in reached:
            for neighbour in (*self.before(index), *self.after(index)):
                if neighbour in left:
                    left.remove(neighbour)
                    reached.append(neighbour)
        return reached[1:] + self.in_order(left)[::-1]
