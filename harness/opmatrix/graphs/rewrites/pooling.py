"""A pooling node in one form, whichever of the four operators it is. Shared by three rewrites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import Patch


@dataclass(frozen=True)
class PoolingWindow:
    # AveragePool or MaxPool.
    operator: str
    shape: tuple[int, ...]
    # With `kernel_shape` and `strides` always there.
    attributes: dict[str, Any]

    @property
    def window(self) -> list[int]:
        return list(self.attributes["kernel_shape"])

    def along(self, g: Patch, x: Value, axes: Sequence[int | None]) -> Value:
        """Pool `x` as the node pools these spatial axes. None leaves an axis of `x` as it is.

        Both a maximum and a mean over a box can be taken an axis at a time, with any padding.
        """
        given = dict(self.attributes)
        for name in {"kernel_shape", "strides", "dilations"} & given.keys():
            given[name] = [1 if axis is None else given[name][axis] for axis in axes]
        if pads := given.get("pads"):
            ends = (0, len(self.window))
            given["pads"] = [0 if a is None else pads[end + a] for end in ends for a in axes]
        pooled: Value = getattr(g, self.operator)(x, **given)
        return pooled


def pool_at(site: Site) -> PoolingWindow | None:
    operator = site.operator.removeprefix("Global")
    shape = site.shape(site.input(0))
    # A second output holds the indices of the maxima, which no chain gives back.
    if operator not in ("AveragePool", "MaxPool") or shape is None or len(site.node.output) > 1:
        return None
    defaults = {"kernel_shape": list(shape[2:]), "strides": [1] * len(shape[2:])}
    return PoolingWindow(operator, shape, defaults | site.attributes)
