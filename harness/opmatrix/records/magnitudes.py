"""When two sizes count as far apart."""

import numpy as np

from opmatrix.records.case import Array

FAR_APART = 8
FP16_MAX = 65504.0
# The smallest fp16 number with all its digits. Chips may take what is smaller for zero.
FP16_TINY = 2.0**-14


def size_classes(sizes: Array) -> Array:
    """For each size its class: 0 for the largest, and one more below each wide gap. A zero has no
    size, and goes with the smallest."""
    sizes = np.asarray(sizes, np.float64)
    ordered = np.unique(sizes[sizes > 0])
    gap_tops = ordered[1:][ordered[1:] >= FAR_APART * ordered[:-1]]
    return np.asarray(len(gap_tops) - np.searchsorted(gap_tops, sizes, side="right"))


def magnitude(array: Array | None) -> float:
    """The largest of its finite floats."""
    if array is None or array.dtype.kind not in "fc":
        return 0
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))
