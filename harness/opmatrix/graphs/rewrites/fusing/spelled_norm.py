"""A normalisation as the means, products and root that it stands for."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from opmatrix.graphs.builder import Value
from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch

_EPSILON = 1e-5


def variants(site: Site) -> Iterator[Variant]:
    spell_out = _NORMS.get(site.operator)
    # In float16 the squares would overflow, where the operator itself computes in float32.
    is_wide = site.is_float and site.dtype(site.input(0)).itemsize > 2
    if spell_out and site.has_one_output and is_wide and site.shape(site.input(0)):
        yield site.replaced(
            "its arithmetic, spelled out", lambda g: spell_out(g, site, g.operand(0))
        )


def _normalized(g: Patch, x: Value, first_axis: int, site: Site, centres: bool = True) -> Value:
    axes = list(range(first_axis % len(x.shape), len(x.shape)))
    x = g.Sub(x, g.ReduceMean(x, axes=axes)) if centres else x
    variance = g.ReduceMean(g.Mul(x, x), axes=axes)
    return g.Mul(
        x, g.Pow(g.Add(variance, site.attributes.get("epsilon", _EPSILON)), g.like(x, -0.5))
    )


def _by_channel(g: Patch, site: Site, position: int, rank: int) -> Value:
    shape = (1, g.operand(position).shape[0], *[1] * (rank - 2))
    known = site.constant(site.input(position))
    return (
        g.reshaped(g.operand(position), shape) if known is None else g.const(known.reshape(shape))
    )


def _affine(g: Patch, site: Site, x: Value) -> Value:
    rank = len(x.shape)
    return g.Add(g.Mul(x, _by_channel(g, site, 1, rank)), _by_channel(g, site, 2, rank))


def _layer(g: Patch, site: Site, x: Value) -> Value:
    centres = site.operator == "LayerNormalization"
    y = g.Mul(_normalized(g, x, site.attributes.get("axis", -1), site, centres), g.operand(1))
    return g.Add(y, g.operand(2)) if site.input(2) else y


def _group(g: Patch, site: Site, x: Value) -> Value:
    groups = site.attributes["num_groups"]
    grouped = g.reshaped(x, (x.shape[0], groups, 1, math.prod(x.shape[1:]) // groups))
    y = _normalized(g, grouped, 3, site)
    # Before opset 21 the scale and the bias are by group.
    if site.opset < 21:
        return g.reshaped(_affine(g, site, y), x.shape)
    return _affine(g, site, g.reshaped(y, x.shape))


def _batch(g: Patch, site: Site, x: Value) -> Value:
    mean, variance = (_by_channel(g, site, position, len(x.shape)) for position in (3, 4))
    spread = g.Sqrt(g.Add(variance, site.attributes.get("epsilon", _EPSILON)))
    return _affine(g, site, g.Div(g.Sub(x, mean), spread))


def _mean_variance(g: Patch, site: Site, x: Value) -> Value:
    axes = site.attributes.get("axes", [0, 2, 3])
    x = g.Sub(x, g.ReduceMean(x, axes=axes))
    return g.Div(x, g.Add(g.Sqrt(g.ReduceMean(g.Mul(x, x), axes=axes)), 1e-9))


def _by_length(g: Patch, site: Site, x: Value) -> Value:
    axes = [site.attributes.get("axis", -1) % len(x.shape)]
    if site.attributes.get("p", 2) == 1:
        length = g.ReduceSum(g.Abs(x), axes=axes)
    else:
        length = g.Sqrt(g.ReduceSum(g.Mul(x, x), axes=axes))
    # Zeros stay zeros.
    return g.Div(x, g.Where(g.Greater(length, 0), length, 1))


def _local_response(g: Patch, site: Site, x: Value) -> Value:
    given = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | site.attributes
    size, channels, window = int(given["size"]), x.shape[1], [1] * (len(x.shape) - 2)
    offsets = np.arange(channels) - np.arange(channels)[:, None]
    band = (-((size - 1) // 2) <= offsets) & (offsets <= size // 2)
    weights = g.like(x, (band * given["alpha"] / size).reshape(channels, channels, *window))
    total = g.Conv(
        g.Mul(x, x), weights, g.like(x, np.full(channels, given["bias"])), kernel_shape=window
    )
    return g.Mul(x, g.Pow(total, g.like(x, -given["beta"])))


_NORMS: dict[str, Callable[[Patch, Site, Value], Value]] = {
    "LayerNormalization": _layer,
    "RMSNormalization": _layer,
    "InstanceNormalization": lambda g, site, x: _affine(g, site, _normalized(g, x, 2, site)),
    "GroupNormalization": _group,
    "BatchNormalization": _batch,
    "MeanVarianceNormalization": _mean_variance,
    "LpNormalization": _by_length,
    "LRN": _local_response,
}
