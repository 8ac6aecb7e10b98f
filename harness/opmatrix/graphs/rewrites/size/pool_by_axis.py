"""A pool as one pool for each axis: a window's volume falls to its longest side."""

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.windows import pool_at


def variants(site: Site) -> Variants:
    pool = pool_at(site)
    if pool is None or sum(side > 1 for side in pool.window) < 2:
        return
    axes = range(len(pool.window))
    steps = [[axis if axis == moved else None for axis in axes] for moved in axes]

    def build(g: Patch) -> Value:
        x = g.operand(0)
        for step in steps:
            x = pool.along(g, x, step)
        return x

    windows = (spell([1 if a is None else pool.window[a] for a in step]) for step in steps)
    yield site.replaced(f"one pool for each axis: {', '.join(windows)}", build)
