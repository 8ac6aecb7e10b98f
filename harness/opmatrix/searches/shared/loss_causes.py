"""Says why a number format loses the values of one tensor, where that is plain."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from opmatrix.engine.judge.parts import find_parts
from opmatrix.engine.references import References
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.reading.origins import Origins
from opmatrix.records.case import Array
from opmatrix.records.column import Precision
from opmatrix.records.magnitudes import FAR_APART, FP16_MAX, FP16_TINY, magnitude

# A few values this many times the size of nearly all others take most of int8's steps.
_OUTLYING = 16
_PAST_CALIBRATION = 1.25


@dataclass(frozen=True)
class Loss:
    # Its index in `graph.node`.
    node: int
    # joined: values far apart in size get one scale. rounding: nothing plainer was found.
    kind: Literal["overflow", "underflow", "joined", "outliers", "uncalibrated", "rounding"]
    # The largest magnitude of the tensor at fault, and the one that it is held against: of its
    # smallest part, of nearly all its values, or of the calibration.
    largest: float
    other: float = 0


def explain_loss(
    references: References, cutter: Cutter, node: int, tensor: str, precision: Precision
) -> Loss:
    value = cutter.value_of(tensor)
    largest = magnitude(value)
    if value is None or not largest or precision == "fp32":
        return Loss(node, "rounding", largest)
    if precision == "fp16":
        is_within = FP16_TINY <= largest <= FP16_MAX
        return Loss(
            node, "rounding" if is_within else "overflow" if largest > 1 else "underflow", largest
        )

    ranges = references.rounding.ranges if references.rounding.rounder else None
    fed = [name for name in cutter.wiring.reads[node] if name in cutter.sample.inputs]
    for name in (each for each in (*fed, tensor) if ranges and each in ranges):
        calibrated, actual = max(map(abs, (ranges or {})[name])), magnitude(cutter.value_of(name))
        if actual > _PAST_CALIBRATION * calibrated:
            return Loss(node, "uncalibrated", actual, calibrated)
    sizes = [magnitude(value[mask]) for mask in inner_parts(cutter, node, value)]
    if (smallest := min(filter(None, sizes), default=largest)) * FAR_APART <= largest:
        return Loss(node, "joined", largest, smallest)
    usual = float(np.percentile(np.abs(value[value != 0]), 98))
    is_scores = cutter.model.graph.node[node].op_type in ("Sigmoid", "Softmax")
    if usual * _OUTLYING <= largest and not is_scores:
        return Loss(node, "outliers", largest, usual)
    return Loss(node, "rounding", largest)


def inner_parts(cutter: Cutter, node: int, value: Array) -> list[Array]:
    """The masks of the parts of this node's output, as the judge would find them in an output."""
    proto = cutter.model.graph.node[node]
    labels = np.array(0)
    if proto.op_type == "Concat":
        axis = next((each.i for each in proto.attribute if each.name == "axis"), 0) % value.ndim
        lengths = [(cutter.shape_of(name) or (0,) * value.ndim)[axis] for name in proto.input]
        if sum(lengths) == value.shape[axis]:
            along = np.repeat(np.arange(len(lengths)), lengths)
            labels = np.broadcast_to(along.reshape(-1, *[1] * (value.ndim - axis - 1)), value.shape)
    origins = Origins(labels, np.array(proto.op_type in ("Concat", "Exp", "Sigmoid", "Softmax")))
    return [part.mask for part in find_parts(value, origins, in_fp16=False) if not part.incidental]
