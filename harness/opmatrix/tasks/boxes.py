"""Boxes as rows of left, top, right, bottom, score and class; and their average precision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opmatrix.records.case import Array
from opmatrix.tasks.kind import Scorer

SCORE, CLASS = 4, 5
MATCHING_IOU = 0.5
# As in COCO's own evaluation.
MOST_BOXES = 100
_RECALLS = np.linspace(0, 1, 101)
_MOST_CANDIDATES = 3000


class Matches(NamedTuple):
    """Of one input: for each box that was found, its score, its class and whether it is right;
    and the classes of the true boxes."""

    scores: Array
    classes: Array
    is_right: Array
    true_classes: Array


def nms(boxes: Array | Sequence[Sequence[float]], iou: float = 0.45) -> Array:
    """Non-maximum suppression within each class, of rows of left, top, right, bottom, score and
    class. It keeps the best 100 at most."""
    left = best_first(np.asarray(boxes, np.float64).reshape(-1, 6))[:_MOST_CANDIDATES]
    kept: list[Array] = []
    while len(left) and len(kept) < MOST_BOXES:
        kept.append(best := left[0])
        left = left[1:]
        left = left[(left[:, CLASS] != best[CLASS]) | (overlaps(best[None], left)[0] <= iou)]
    return np.array(kept).reshape(-1, 6)


def within_input(found: Array) -> Array:
    """A box that lies outside has no area left, and matches nothing."""
    found = np.hstack([found[:, :4].clip(0, 1), found[:, 4:]])
    return found[(found[:, 2:4] > found[:, :2]).all(1)]


def best_first(boxes: Array) -> Array:
    return boxes[np.argsort(-boxes[:, SCORE], kind="stable")]


def overlaps(these: Array, those: Array, is_crowd: Array | bool = False) -> Array:
    """The IoU of each pair; with a crowd, the share of the box that lies in it."""
    low = np.maximum(these[:, None, :2], those[None, :, :2])
    high = np.minimum(these[:, None, 2:4], those[None, :, 2:4])
    shared = (high - low).clip(min=0).prod(2)
    own, other = ((each[:, 2:4] - each[:, :2]).clip(min=0).prod(1) for each in (these, those))
    whole = np.where(is_crowd, own[:, None], own[:, None] + other - shared)
    return np.asarray(shared / np.maximum(whole, 1e-30))


def match(found: Array, truth: Array) -> Matches:
    """A true box with a score of 0 is a crowd: a box in it is neither right nor wrong."""
    found, is_crowd = best_first(found), truth[:, SCORE] == 0
    ious = overlaps(found, truth, is_crowd) * (found[:, None, CLASS] == truth[:, CLASS])
    is_free, is_right = ~is_crowd, np.zeros(len(found), bool)
    for number in np.flatnonzero((ious >= MATCHING_IOU).any(1)):
        if (free := ious[number] * is_free).max() >= MATCHING_IOU:
            is_free[free.argmax()], is_right[number] = False, True
    counts = is_right | ~(ious[:, is_crowd] >= MATCHING_IOU).any(1)
    found = found[counts]
    return Matches(found[:, SCORE], found[:, CLASS], is_right[counts], truth[~is_crowd, CLASS])


def average_precision(matches: Sequence[Matches]) -> Scorer:
    """COCO's, at 101 recalls, averaged over the classes that have a true box."""
    scores, classes, is_right, true_classes = map(np.concatenate, zip(*matches, strict=True))
    inputs = np.repeat(np.arange(len(matches)), [len(each.scores) for each in matches])
    true_inputs = np.repeat(np.arange(len(matches)), [len(each.true_classes) for each in matches])
    order = np.argsort(-scores, kind="stable")
    by_class = [
        (order[classes[order] == each], true_inputs[true_classes == each])
        for each in np.unique(true_classes)
    ]

    def score(draws: Array) -> Array:
        total, present = np.zeros(len(draws)), np.zeros(len(draws))
        for boxes, holders in by_class:
            true_count, weights = draws[:, holders].sum(1), draws[:, inputs[boxes]]
            hits = (weights * is_right[boxes]).cumsum(1)
            precision = hits / np.maximum(weights.cumsum(1), 1)
            best_ahead = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = _RECALLS.searchsorted(hits / np.maximum(true_count, 1)[:, None], "right")
            total += (best_ahead * np.diff(reached, prepend=0)).sum(1) / len(_RECALLS)
            present += true_count > 0
        return np.asarray(100 * total / np.maximum(present, 1))

    return score
