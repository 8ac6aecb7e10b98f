"""Splits an output into parts of very different size, so that large values hide no small ones."""

from dataclasses import dataclass

import numpy as np

from opmatrix.graphs.reading.origins import Origins
from opmatrix.records.case import Array
from opmatrix.records.magnitudes import FAR_APART, FP16_MAX, size_classes
from opmatrix.records.outputs import Slices

# Fewer values than this are too often small by chance to be a channel with a size of its own.
_SMALLEST_SLICE = 8
_MOST_PARTS = 16
# Training leaves dead channels, which are this much smaller than the rest, or this few.
_DEAD_SIZE = 1e-5
_DEAD_SHARE = 0.02


@dataclass(frozen=True)
class Part:
    mask: Array
    # It is small by accident, as the dark rows of a photo or a dead channel are: nothing to lose.
    incidental: bool = False


def find_parts(expected: Array, origins: Origins, in_fp16: bool) -> list[Part]:
    """Divides the finite values into parts, and lists the largest first. `origins.labels` are equal
    for values that one node computed. `origins.saturating` marks results of a Sigmoid or the like,
    which are never divided further."""
    finite = np.isfinite(expected)
    sizes = np.where(finite, np.abs(expected), 0)
    # A mask of -1e9 would otherwise set the scale of all that stands beside it.
    too_large = sizes > FP16_MAX if in_fp16 else np.zeros_like(finite)
    parts = [Part(too_large)]
    for mask in _by_origin(sizes, finite & ~too_large, origins.labels):
        parts += _by_slices(sizes, mask, origins.saturating)
    return [part for part in parts if part.mask.any()]


def _by_origin(sizes: Array, mask: Array, labels: Array) -> list[Array]:
    """One mask for each label, except that labels whose values are of like size share one."""
    if labels.shape != sizes.shape or not labels.ndim:
        return [mask]
    kinds, numbered = np.unique(labels, return_inverse=True)
    largest = np.zeros(len(kinds))
    np.maximum.at(largest, numbered.ravel(), np.where(mask, sizes, 0).ravel())
    classes, top, count = np.zeros(len(kinds), int), largest.max(initial=0), 0
    for kind in np.argsort(-largest):
        if 0 < largest[kind] * FAR_APART <= top and count < _MOST_PARTS:
            top, count = largest[kind], count + 1
        classes[kind] = count
    return [mask & (classes[numbered.reshape(mask.shape)] == each) for each in range(count + 1)]


def _by_slices(sizes: Array, mask: Array, saturating: Array) -> list[Part]:
    """One node can give channels of very different size too, as when its weights are so."""
    if saturating.all():
        return [Part(mask)]
    held = np.where(mask, sizes, 0)
    for axis in sorted(range(sizes.ndim), key=lambda axis: not _holds_channels(sizes.shape, axis)):
        if sizes.shape[axis] < 2 or sizes.size < _SMALLEST_SLICE * sizes.shape[axis]:
            continue
        others = tuple(each for each in range(sizes.ndim) if each != axis)
        largest = held.max(others, keepdims=True)
        if not ((largest > 0) & (largest * FAR_APART <= largest.max())).any():
            continue
        # A channel that Relu has almost emptied is merely near zero.
        filled = ((held > 0) & ~saturating).sum(others, keepdims=True)
        is_dense = filled >= np.maximum(mask.sum(others, keepdims=True) / 4, _SMALLEST_SLICE)
        is_alive = is_dense & (largest > _DEAD_SIZE * largest.max())
        classes = size_classes(np.where(is_alive, largest, largest.max())).clip(max=_MOST_PARTS)
        if classes.any():
            shares = np.bincount(classes.ravel()) / classes.size
            is_minor = (shares < _DEAD_SHARE) | (not _holds_channels(sizes.shape, axis))
            return [
                Part(mask & (classes == number), incidental=bool(number and is_minor[number]))
                for number in range(len(shares))
            ]
    return [Part(mask)]


def _holds_channels(shape: tuple[int, ...], axis: int) -> bool:
    """Whether the axis is not the height or the width of an image."""
    if len(shape) < 4:
        return True
    # An image with its channels last has far fewer of them than it is wide or high.
    channels_last = shape[-1] < shape[-2] / 2 <= shape[1]
    return axis == (len(shape) - 1 if channels_last else 1)


def span_of(mask: Array) -> Slices | None:
    """The slices that make up the mask, if it is a choice of them along one axis."""
    for axis in range(mask.ndim):
        others = tuple(each for each in range(mask.ndim) if each != axis)
        taken = mask.any(others)
        if not taken.all() and np.array_equal(taken, mask.all(others)):
            edges = np.flatnonzero(np.diff(taken, prepend=False, append=False)).reshape(-1, 2)
            return Slices(axis, tuple((int(start), int(stop) - 1) for start, stop in edges))
    return None
