"""Nodes that only move elements, such as a Gather, a Pad or a channel shuffle, as Slices.

They are run on the numbers of their input's elements, which shows where each one goes.
"""

import math
from functools import partial

import numpy as np
import onnx
from onnx import helper

from opmatrix.graphs.rewrites.contract import Array, Patch, Shape, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import MOVING, RESHAPING

_OPERATORS = (MOVING | {"Pad", "CenterCropPad"}) - {"Split"}
_MOST_ELEMENTS = 1 << 22
_MOST_SLICES = 48
_MOST_NODES = 3
_MOST_CHANNELS = 1024
# In place of an element's number, where the output holds a zero.
_ZERO = -1


def variants(site: Site) -> Variants:
    chain: list[Site] = []
    step: Site | None = site
    while step and step.operator in _OPERATORS and len(chain) < _MOST_NODES:
        chain.insert(0, step)
        if any(each.operator not in RESHAPING for each in chain):
            yield from _of_chain(site, list(chain))
        step = step.source(step.input(0))


def _of_chain(site: Site, chain: list[Site]) -> Variants:
    start, result = chain[0].input(0), site.shape(site.output)
    shape = site.shape(start)
    if not shape or result is None or max(map(math.prod, (shape, result))) > _MOST_ELEMENTS:
        return
    if (numbers := _moved(chain, shape)) is None or numbers.shape != result:
        return
    picks = _by_axis(numbers, shape)

    def by_slices(runs: list[list[range | int]], g: Patch) -> Value:
        x = g.tensor(start)
        for axis, own in enumerate(runs):
            pieces = {run: _piece(g, x, axis, run) for run in dict.fromkeys(own)}
            x = g.joined([pieces[run] for run in own], axis)
        return g.reshaped(x, result)

    def by_convolution(channels: Array, g: Patch) -> Value:
        x = g.tensor(start)
        weights = (channels[:, None] == np.arange(shape[1]))[..., None, None]
        return g.reshaped(g.Conv(x, g.like(x, weights), kernel_shape=[1, 1]), result)

    def by_gather(g: Patch) -> Value:
        flat = g.reshaped(g.tensor(start), [math.prod(shape)])
        return g.reshaped(g.Gather(flat, g.const(numbers.ravel(), "int64")), result)

    if picks is not None:
        moved = [axis for axis, own in enumerate(picks) if own.tolist() != list(range(shape[axis]))]
        is_dense = site.dtype(start).kind == "f" and len(shape) == 4 and moved == [1]
        if is_dense and shape[1] <= _MOST_CHANNELS:
            yield site.replaced(
                "a 1×1 Conv of ones and zeros",
                partial(by_convolution, picks[1]),
                covers=chain,
                needs_finite=True,
            )
        runs = [_runs(own) for own in picks]
        is_same = (
            [each.operator for each in chain] == ["Slice"]
            and len(site.node.input) == 5
            and sum(map(len, runs)) == len(runs)
        )
        if sum(len(set(own)) for own in runs) <= _MOST_SLICES and not is_same:
            text = "Slices and Concats" if any(len(own) > 1 for own in runs) else "Slices"
            yield site.replaced(text, partial(by_slices, runs), covers=chain)
    if numbers.min() >= 0 and site.operator != "Gather" and len(chain) == 1:
        yield site.replaced("a Gather between Reshapes", by_gather)


def _moved(chain: list[Site], shape: Shape) -> Array | None:
    """For each element of the output, the number of the input's element that it holds."""
    from onnx.reference import ReferenceEvaluator

    values = np.arange(1, math.prod(shape) + 1, dtype=np.float64).reshape(shape)
    for step in chain:
        given = {name: step.constant(name) for name in step.node.input[1:] if name}
        if any(each is None for each in given.values()):
            return None
        if step.operator == "Pad" and (step.setting("constant_value") or step.setting("value")):
            return None
        try:
            pads = step.setting("pads") if step.operator == "Pad" else None
            if pads and min(pads) < 0 and not step.input(3):  # The evaluator can't crop.
                crops = np.maximum(np.negative(pads), 0).reshape(2, -1)
                values = values[
                    tuple(slice(a, n - b) for a, b, n in zip(*crops, values.shape, strict=True))
                ]
                grown = np.maximum(pads, 0).reshape(2, -1).T
                values = np.pad(values, grown, step.attributes.get("mode", "constant"))
                continue
            fed = given | {step.input(0): values}
            inputs, outputs = (
                [onnx.ValueInfoProto(name=n) for n in names] for names in (fed, [step.output])
            )
            # Given a lone node, the evaluator can't run an Unsqueeze of an older opset.
            model = helper.make_model(
                helper.make_graph([step.node], "move", inputs, outputs),
                opset_imports=step.model.opset_import,
            )
            values = np.asarray(ReferenceEvaluator(model).run(None, fed))[0]
        except (ValueError, TypeError, IndexError, RuntimeError, NotImplementedError):
            return None
    return np.asarray(values, np.int64) - 1


def _by_axis(numbers: Array, shape: Shape) -> list[Array] | None:
    """The places picked on each axis of the input, if each axis is picked from on its own."""
    kept = numbers >= 0
    if not kept.any():
        return None
    places = np.unravel_index(np.maximum(numbers, 0), shape)
    if numbers.ndim != len(shape):  # As after a Gather with a scalar, or with a table of indices.
        counts = [len(np.unique(own)) for own in places]
        if not kept.all() or numbers.size % math.prod(counts):
            return None
        short = next((axis for axis, size in enumerate(shape) if counts[axis] < size), 0)
        counts[short] *= numbers.size // math.prod(counts)
        return _by_axis(numbers.reshape(counts), shape)
    picks, rebuilt = [], np.zeros((), np.int64)
    for axis, own in enumerate(places):
        others = tuple(each for each in range(len(shape)) if each != axis)
        picks.append(np.where(kept, own, _ZERO).max(axis=others))
        earlier = rebuilt[..., None]
        rebuilt = np.where(
            (earlier < 0) | (picks[-1] < 0), _ZERO, earlier * shape[axis] + picks[-1]
        )
    return picks if np.array_equal(rebuilt, numbers) else None


def _runs(places: Array) -> list[range | int]:
    """Each stretch of neighbours as a range, and each stretch of zeros as its length."""
    runs: list[range | int] = []
    for place in places.tolist():
        last = runs[-1] if runs else None
        if place == _ZERO and isinstance(last, int):
            runs[-1] = last + 1
        elif isinstance(last, range) and last.stop == place:
            runs[-1] = range(last.start, place + 1)
        else:
            runs.append(1 if place == _ZERO else range(place, place + 1))
    return runs


def _piece(g: Patch, x: Value, axis: int, run: range | int) -> Value:
    if isinstance(run, range):
        return g.sliced(x, axis, run.start, run.stop)
    return g.like(x, np.zeros([run if each == axis else size for each, size in enumerate(x.shape)]))
