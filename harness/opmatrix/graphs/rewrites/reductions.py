"""A reduction in one form, whichever operator and opset it has."""

import math
from dataclasses import dataclass

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value

RESHAPING = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
# Each element of the output is one of the first input's.
MOVING = RESHAPING | {"Transpose", "Slice", "Gather", "GatherElements", "GatherND", "Expand"}
MOVING |= {"Tile", "DepthToSpace", "SpaceToDepth", "ReverseSequence", "Split"}
_GLOBAL_POOLS = {"GlobalAveragePool": "Mean", "GlobalMaxPool": "Max"}


@dataclass(frozen=True)
class ReducingNode:
    site: Site
    # The operator's name after "Reduce".
    kind: str
    shape: Shape
    axes: tuple[int, ...]
    result: Shape

    @property
    def source(self) -> str:
        return self.site.input(0)

    @property
    def kept_shape(self) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.shape))

    @property
    def count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    def by(self, g: Patch, kind: str, x: Value) -> Value:
        """Another reduction of the same axes, with the same shape of result."""
        keeps = len(self.result) == len(self.shape)
        return g[f"Reduce{kind}"](x, axes=list(self.axes), keepdims=int(keeps))


def reduction_at(site: Site | None) -> ReducingNode | None:
    if site is None or not (site.operator.startswith("Reduce") or site.operator in _GLOBAL_POOLS):
        return None
    shape, result = site.shape(site.input(0)), site.shape(site.output)
    if not shape or result is None:
        return None
    if site.operator in _GLOBAL_POOLS:
        spatial = tuple(range(2, len(shape)))
        return ReducingNode(site, _GLOBAL_POOLS[site.operator], shape, spatial, result)
    axes = site.setting("axes", [])
    if axes is None or (not axes and site.attributes.get("noop_with_empty_axes")):
        return None
    axes = tuple(sorted(axis % len(shape) for axis in axes or range(len(shape))))
    return ReducingNode(site, site.operator.removeprefix("Reduce"), shape, axes, result)


def broadcast_reduction(site: Site, name: str) -> tuple[ReducingNode, list[Site]] | None:
    """The reduction that this tensor holds, lined up with what was reduced; and the nodes between.
    Exporters drop the axes and put them back in many ways."""
    between, shape = [], site.shape(name)
    source = site.source(name)
    while source and not (found := reduction_at(source)):
        between.append(source)
        others = [each for each in source.node.input if source.uniform(each) != -math.inf]
        if source.operator == "Expand" and len(between) == 1:
            shape = source.shape(source.input(0))
        elif not (source.operator in RESHAPING or (source.operator == "Max" and len(others) == 1)):
            return None
        source = source.source(others[0]) if others else None
    if not (source and found) or shape is None:
        return None
    lined_up = (1,) * (len(found.shape) - len(shape)) + shape
    return (found, [*between, source]) if lined_up == found.kept_shape else None


def is_own_maximum(site: Site, name: str, of: str) -> bool:
    found = broadcast_reduction(site, name)
    return found is not None and (found[0].kind, found[0].source) == ("Max", of)


def around(shape: Shape, first: int, last: int) -> tuple[int, int, int]:
    """The number of elements before these axes, in them, and after them."""
    return (
        math.prod(shape[:first]),
        math.prod(shape[first : last + 1]),
        math.prod(shape[last + 1 :]),
    )


def softmax_axes(site: Site) -> tuple[int, ...] | None:
    """Before opset 13 it spans every axis from its own on."""
    if not (shape := site.shape(site.input(0))):
        return None
    first = site.attributes.get("axis", -1 if site.opset >= 13 else 1) % len(shape)
    return (first,) if site.opset >= 13 else tuple(range(first, len(shape)))
