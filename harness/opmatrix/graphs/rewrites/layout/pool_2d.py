"""A 3-D pool as two 2-D pools: over each plane, then through the planes."""

from collections.abc import Iterator
from typing import Any

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.graphs.rewrites.patch import Patch
from opmatrix.graphs.rewrites.pooling import pool_at


def variants(site: Site) -> Iterator[Variant]:
    pool = pool_at(site)
    pooled = site.shape(site.node.output[0])
    if pool is None or pooled is None or len(pool.window) != 3:
        return
    batch, channels, depth, height, width = pool.shape

    def build(g: Patch) -> Any:
        planes = g.Reshape(g.operand(0), [batch, channels * depth, height, width])
        planes = pool.along(g, planes, [1, 2])
        stack = g.Reshape(planes, [batch, channels, depth, pooled[3] * pooled[4]])
        return g.Reshape(pool.along(g, stack, [0, None]), pooled)

    yield site.replaced("two 2-D pools, with a Reshape around each", build)
