"""A large pool as a chain of small ones.

A window over a whole side that has no small factors, such as a prime, is padded to a side that
has: with zeros and a correcting factor for a mean, with copies of the edge for a maximum.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.windows import PoolingWindow, pool_at

# A short chain first, then one for accelerators whose windows stop at 7 or 8.
LONGEST_SIDES = (32, 7)


class ChainedPool(NamedTuple):
    window: int
    stride: int


def variants(site: Site) -> Variants:
    pool = pool_at(site)
    if pool is None or not _is_plain(pool):
        return
    for longest in LONGEST_SIDES:
        sides = zip(pool.shape[2:], pool.window, pool.attributes["strides"], strict=True)
        axes = [_steps(size, window, stride, longest) for size, window, stride in sides]
        chain = list(itertools.zip_longest(*axes, fillvalue=ChainedPool(1, 1)))
        if len(chain) < 2:
            continue
        covered = [math.prod(step.window for step in steps) for steps in axes]
        windows = ", ".join(spell([step.window for step in link]) for link in chain)
        padding = f"padding to {spell(covered)}, then " if covered != pool.window else ""
        yield site.replaced(
            f"{padding}a chain of pools: {windows}", partial(_build, pool, chain, covered)
        )


def _is_plain(pool: PoolingWindow) -> bool:
    given = pool.attributes
    return (
        not any(given.get("pads", ()))
        and not given.get("auto_pad", "").startswith("SAME")
        and set(given.get("dilations", [1])) == {1}
        and all(
            # Rounding up changes nothing where the last window ends at the edge.
            size >= window and not (given.get("ceil_mode") and (size - window) % stride)
            for size, window, stride in zip(
                pool.shape[2:], pool.window, given["strides"], strict=True
            )
        )
    )


def _steps(size: int, window: int, stride: int, longest: int) -> list[ChainedPool]:
    if window == size:
        chains = (_factored(side, side, longest) for side in itertools.count(size))
        return next(steps for steps in chains if steps[-1].window <= longest)
    # Where only one window fits either way, it may as well move by its own length.
    alone = size < window + min(window, stride)
    return _factored(window, window if alone else stride, longest)


def _factored(window: int, stride: int, longest: int) -> list[ChainedPool]:
    """Tiles whose side divides both the window and its stride can be pooled first."""
    steps = []
    while window > longest:
        shared = math.gcd(window, stride)
        tile = max(side for side in range(1, longest + 1) if shared % side == 0)
        if tile == 1:
            break
        steps.append(ChainedPool(tile, tile))
        window, stride = window // tile, stride // tile
    return [*steps, ChainedPool(window, stride)]


def _build(
    pool: PoolingWindow, chain: list[tuple[ChainedPool, ...]], covered: list[int], g: Patch
) -> Value:
    x = g.operand(0)
    is_mean = pool.operator == "AveragePool"
    extra = [side - window for side, window in zip(covered, pool.window, strict=True)]
    if any(extra):
        x = g.Pad(x, pads=[0] * (len(pool.shape) + 2) + extra, mode=None if is_mean else "edge")
    for link in chain:
        window, strides = zip(*link, strict=True)
        x = g[pool.operator](x, kernel_shape=window, strides=strides)
    if any(extra) and is_mean:
        return g.Mul(x, math.prod(covered) / math.prod(pool.window))
    return x
