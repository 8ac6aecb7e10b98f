"""A scatter to places that are constant, as Gathers from the data and the updates."""

import math

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

_COMBINED = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}
_MOST_ELEMENTS = 1 << 20
_MOST_REPEATS = 8


def variants(site: Site) -> Variants:
    if site.operator not in ("Scatter", "ScatterElements", "ScatterND"):
        return
    shape, indices = site.shape(site.input(0)), site.constant(site.input(1))
    if not shape or indices is None or (size := math.prod(shape)) > _MOST_ELEMENTS:
        return
    numbers = np.arange(size).reshape(shape)
    if site.operator == "ScatterND":
        places = list(np.moveaxis(indices, -1, 0))
    else:
        places = list(np.indices(indices.shape))
        places[site.attributes.get("axis", 0)] = indices
    targets = numbers[tuple(places)].ravel()
    # Where several updates meet, each goes in a round of its own.
    order = np.argsort(targets, kind="stable")
    rounds = np.empty_like(order)
    rounds[order] = np.arange(order.size) - np.searchsorted(targets[order], targets[order])
    combine = _COMBINED.get(site.attributes.get("reduction", "none"))

    def build(g: Patch) -> Value:
        x, updates = g.reshaped(g.operand(0), [size]), g.reshaped(g.operand(2), [targets.size])
        for own in (np.flatnonzero(rounds == each) for each in range(rounds.max() + 1)):
            new = g.Gather(updates, g.const(own))
            if combine:
                new = g[combine](g.Gather(x, g.const(targets[own])), new)
            sources = np.arange(size)
            sources[targets[own]] = size + np.arange(own.size)
            x = g.Gather(g.joined([x, new], 0), g.const(sources))
        return g.reshaped(x, shape)

    if targets.size and rounds.max() < _MOST_REPEATS:
        yield site.replaced("a Concat and Gathers", build)
