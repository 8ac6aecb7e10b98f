"""A 3-D pool as two 2-D pools: over each plane, then through the planes."""

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.windows import pool_at


def variants(site: Site) -> Variants:
    pool = pool_at(site)
    pooled = site.shape(site.node.output[0])
    if pool is None or pooled is None or len(pool.window) != 3:
        return
    batch, channels, depth, height, width = pool.shape

    def build(g: Patch) -> Value:
        planes = g.Reshape(g.operand(0), [batch, channels * depth, height, width])
        planes = pool.along(g, planes, [1, 2])
        stack = g.Reshape(planes, [batch, channels, depth, pooled[3] * pooled[4]])
        return g.Reshape(pool.along(g, stack, [0, None]), pooled)

    yield site.replaced("two 2-D pools, with a Reshape around each", build)
