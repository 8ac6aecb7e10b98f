"""Finds the node at which a number format begins to lose a model's values.

No toolchain is asked: the reference runs the model with only some of its tensors rounded.
"""

from collections.abc import Sequence

import numpy as np

from opmatrix.engine.judge.parts import find_parts
from opmatrix.engine.judge.values import severity
from opmatrix.engine.references import References
from opmatrix.graphs.editing.cut import Cutter
from opmatrix.records.case import NumberFormat
from opmatrix.records.magnitudes import FP16_MAX, magnitude
from opmatrix.records.result import Result
from opmatrix.searches.shared.loss_causes import Loss, explain_loss


def find_loss(references: References, cutter: Cutter, result: Result) -> Loss | None:
    """`result` is a mismatch whose cause is the precision."""
    number_format: NumberFormat = (
        "overflowing fp16" if result.precision == "fp16" else result.precision
    )
    rounder, expected = references.rounding.rounder, references.outputs
    if rounder is None or expected is None or not (suspects := rounder.tensors(number_format)):
        return None
    index = max(range(len(result.outputs)), key=lambda each: severity(result.outputs[each]))
    wanted = expected[index].astype(np.float64)
    parts = find_parts(wanted, references.origins[index], result.precision == "fp16")
    worst = result.outputs[index].worst or ()
    mask = next((part.mask for part in parts if part.mask[worst]), np.isfinite(wanted))

    def harm(tensors: Sequence[str]) -> float:
        run = references.rounding.run(references.sample.inputs, number_format, only=set(tensors))
        if not run or run[index].shape != wanted.shape:
            return 0
        with np.errstate(all="ignore"):
            off = np.linalg.norm((run[index] - wanted)[mask])
        return float(off) if np.isfinite(off) else np.inf

    while len(suspects) > 1:
        early, late = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        # A tensor that only passes a loss on does as much harm as the one before it.
        suspects = early if harm(early) >= 0.8 * harm(late) else late
    return _describe(references, cutter, suspects[0], result)


def _describe(references: References, cutter: Cutter, tensor: str, result: Result) -> Loss | None:
    wiring = cutter.wiring
    node = wiring.producer.get(tensor, next(iter(wiring.consumers.get(tensor, ())), None))
    if node is None:
        return None  # It is inside a local function.
    if node in wiring.static:
        node = next(iter(wiring.after(node)), node)
    return explain_loss(references, cutter, node, tensor, result.precision)


def within_range(cutter: Cutter, nodes: Sequence[int]) -> list[int]:
    """Those of the nodes that neither make nor read a value past the range of fp16."""
    wiring = cutter.wiring
    outside: set[int] = set()
    for index in (each for each in wiring.order if each not in wiring.static):
        for name in wiring.writes[index]:
            if magnitude(cutter.values.peek(name)) > FP16_MAX:
                outside.update((index, *wiring.consumers.get(name, ())))
    return [index for index in nodes if index not in outside]
