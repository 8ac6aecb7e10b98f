"""Seeded data for a model's inputs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from opmatrix.graphs.reading.nodes import (
    TensorType,
    attributes,
    fed_inputs,
    node_label,
    tensor_types,
    type_of,
    uses_by_tensor,
)
from opmatrix.graphs.storage.bounds import check_input_bytes
from opmatrix.records.case import Array
from opmatrix.records.errors import BadInput


def random_tensor(
    rng: np.random.Generator, shape: Sequence[int], dtype: DTypeLike, low: float, high: float
) -> Array:
    """Values from `low` to `high`; for integers, both ends included."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        return np.asarray(rng.integers(int(low), int(high), shape, endpoint=True), dtype)
    unit = np.asarray(rng.random(shape, np.float32))
    if len(shape) >= 3 and shape[1] > 1:
        # Pure noise pools to the same value in every channel, which would hide a swap of two.
        levels = np.resize(np.array([0.9, 0.1, 0.6, 0.3, 1.0, 0.0, 0.75], np.float32), shape[1])
        unit *= 0.6
        unit += 0.4 * levels.reshape(-1, *[1] * (len(shape) - 2))
    unit *= high - low
    unit += low
    return unit.astype(dtype, copy=False)


_SHAPING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
_SHAPING |= {"Tile", "Transpose", "Unsqueeze"}
_INDEXING = {"Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"}
# By operator and input position, the values that it is defined and well behaved for.
_RANGES = {
    **dict.fromkeys([("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Pow", 0)], (0.25, 1.0)),
    **dict.fromkeys([("Div", 1), ("Mod", 1), ("BatchNormalization", 4)], (1.0, 2.0)),
    **dict.fromkeys([("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)], (1.0, 1.0)),
    ("ReduceLogSum", 0): (0.25, 1.0),
    ("Acosh", 0): (1.25, 3.0),
    ("Atanh", 0): (-0.9, 0.9),
    ("RoiAlign", 2): (0.0, 0.0),
}
# Inputs whose values decide a shape: no guess at them is valid.
_SIZES = {("Reshape", 1), ("Expand", 1), ("Tile", 1), ("ConstantOfShape", 0), ("TopK", 1)}
_SIZES |= {("Resize", 2), ("Resize", 3), ("Upsample", 1), ("Pad", 1), ("Split", 1)}
_SIZES |= {("Squeeze", 1), ("Unsqueeze", 1), *(("Slice", position) for position in (1, 2, 3, 4))}

Uses = dict[str, list[tuple[onnx.NodeProto, int]]]


def other_inputs(
    model: onnx.ModelProto, own: Mapping[str, Array], seed: int
) -> Iterator[dict[str, Array]]:
    """Seeded inputs in place of `own`, the boldest first. Integers and short lists may decide a
    shape by way of arithmetic, which only running the model shows."""
    seeded = make_inputs(model, seed, own)
    yield seeded
    is_data = {name: array.dtype.kind == "f" and array.size > 8 for name, array in own.items()}
    yield {name: seeded[name] if is_data[name] else array for name, array in own.items()}


def make_inputs(
    model: onnx.ModelProto, seed: int = 0, own: Mapping[str, Array] | None = None
) -> dict[str, Array]:
    """Values that suit the operators that they reach. The inputs' shapes must be fixed. One that
    decides a shape keeps its value in `own`."""
    types = {value.name: type_of(value.type) for value in fed_inputs(model.graph)}
    shapes = {name: [size or 0 for size in each.shape or ()] for name, each in types.items()}
    dtypes = {name: onnx.helper.tensor_dtype_to_np_dtype(t.element) for name, t in types.items()}
    check_input_bytes(sum(math.prod(shapes[name]) * dtypes[name].itemsize for name in types))
    uses = uses_by_tensor(model.graph)
    inferred = cache(lambda: tensor_types(model))

    rng = np.random.default_rng(seed)
    inputs = {}
    for name, dtype in dtypes.items():
        try:
            low, high = _valid_range(name, dtype, uses, inferred)
        except BadInput:
            if own is None:
                raise
            inputs[name] = own[name]
            continue
        inputs[name] = random_tensor(rng, shapes[name], dtype, low, high)
        if dtype.kind == "b" and shapes[name]:
            inputs[name][..., :1] = True  # No row of a mask is all false.
    return inputs


def _valid_range(
    name: str, dtype: np.dtype[Any], uses: Uses, types: Callable[[], dict[str, TensorType]]
) -> tuple[float, float]:
    ranges: list[tuple[float, float]] = []
    reached, seen = [name], {name}
    while reached:
        for node, position in uses.get(reached.pop(), ()):
            if (node.op_type, position) in _SIZES:
                raise BadInput(
                    f"input {name!r} decides the shape that {node_label(node)} gives, so no "
                    "random value suits it; give real inputs with --inputs FILE.npz"
                )
            if node.op_type in _INDEXING and position == 1:
                ranges.append((0, _axis_size(node, types()) - 1))
            elif (node.op_type, position) in _RANGES:
                ranges.append(_RANGES[node.op_type, position])
            elif (node.op_type in _SHAPING and position == 0) or node.op_type == "Concat":
                reached += set(node.output) - seen
                seen.update(node.output)
    if ranges:
        low = max(low for low, _ in ranges)
        return low if dtype.kind == "f" else math.ceil(low), max(low, min(h for _, h in ranges))
    if "mask" in name.lower():
        return 1, 1
    if dtype.kind == "f":
        return -1, 1
    # Bytes are images. Other integers are small, and not zero in case they divide or count.
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in ("uint8", "int8") else (1, 3)


def _axis_size(node: onnx.NodeProto, types: dict[str, TensorType]) -> int:
    """How many places the node's indices may point to; 1 where that isn't known."""
    shape = types[node.input[0]].shape if node.input[0] in types else None
    if not shape:
        return 1
    if node.op_type.endswith("ND"):
        return min(size or 1 for size in shape)
    return shape[attributes(node).get("axis", 0) % len(shape)] or 1
