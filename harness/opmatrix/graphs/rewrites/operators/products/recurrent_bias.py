"""A bias of zeros for a GRU, LSTM or RNN that leaves its bias out."""

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

BIAS = 3


def variants(site: Site) -> Variants:
    if site.operator not in ("GRU", "LSTM", "RNN") or site.input(BIAS):
        return
    weights = site.shape(site.input(1))
    if weights is None:
        return
    directions, gate_rows, _ = weights
    dtype = site.dtype(site.input(1))

    def build(g: Patch) -> tuple[Value, ...]:
        operands = [g.optional(i) for i in range(max(len(site.node.input), BIAS + 1))]
        # One half is added to the input's product, and one to the state's.
        operands[BIAS] = g.const(np.zeros((directions, 2 * gate_rows), dtype))
        return g[site.operator](*operands, outputs=len(site.node.output), **site.attributes)

    yield site.replaced(f"the same {site.operator} with a bias of zeros", build)
