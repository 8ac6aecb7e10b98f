"""A cubic or linear Resize of the last two axes as two MatMuls: it is linear in its input."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from onnx import helper

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch
from opmatrix.records.case import Array

# Where in the input the output's index `i` lies.
COORDINATES: dict[str, Callable[[Array, float, int, int], Array]] = {
    "asymmetric": lambda i, scale, old, new: i / scale,
    "align_corners": lambda i, scale, old, new: i * (old - 1) / max(new - 1, 1),
    "half_pixel": lambda i, scale, old, new: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale, old, new: ((i + 0.5) / scale - 0.5) * (new > 1),
    "half_pixel_symmetric": lambda i, scale, old, new: (i + 0.5 - new / 2) / scale + (old - 1) / 2,
}


def variants(site: Site) -> Iterator[Variant]:
    source, result = site.shape(site.input(0)), site.shape(site.node.output[0])
    if site.operator != "Resize" or source is None or result is None or len(source) < 2:
        return
    default = "half_pixel" if site.opset > 10 else "asymmetric"
    given = {"coordinate_transformation_mode": default} | site.attributes
    scales = _scales(site, source, result)
    dtype = helper.tensor_dtype_to_np_dtype(site.types[site.input(0)].element)
    if (
        scales is None
        or any(scale != 1 for scale in scales[:-2])
        or dtype.kind != "f"
        or given.get("mode") not in ("cubic", "linear")
        or given["coordinate_transformation_mode"] not in COORDINATES
        or given.get("antialias")
        # Runtimes differ on whether an axis that keeps its length is resampled.
        or any(source[axis] == result[axis] and scales[axis] != 1 for axis in (-2, -1))
    ):
        return

    def build(g: Patch) -> Any:
        rows, columns = (_matrix(given, scales[a], source[a], result[a]) for a in (-2, -1))
        return g.MatMul(g.const(rows, dtype), g.MatMul(g.operand(0), g.const(columns.T, dtype)))

    yield site.replaced(f"two MatMuls that hold its {given['mode']} weights", build)


def _scales(site: Site, source: tuple[int, ...], result: tuple[int, ...]) -> list[float] | None:
    if site.input(3):
        stretched = site.attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        return [new / old for old, new in zip(source, result, strict=True)] if stretched else None
    listed = site.constant(site.input(2 if site.opset > 10 else 1))
    if listed is None:
        return None
    scales = np.ones(len(source))
    scales[site.attributes.get("axes", slice(None))] = listed
    return list(scales)


def _matrix(given: dict[str, Any], scale: float, old: int, new: int) -> Array:
    """The weight of each input index in each output index."""
    centres = COORDINATES[given["coordinate_transformation_mode"]](np.arange(new), scale, old, new)
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(taps - centres[:, None])
    if given["mode"] == "linear":
        weights = np.maximum(1 - distance, 0)
    else:
        a = given.get("cubic_coeff_a", -0.75)
        near = np.polyval([a + 2, -(a + 3), 0, 1], distance)
        weights = np.where(distance <= 1, near, a * np.polyval([1, -5, 8, -4], distance))
    if given.get("exclude_outside"):
        weights *= (taps >= 0) & (taps < old)
        weights /= weights.sum(axis=1, keepdims=True)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
