"""An elementwise operator of another rank, reshaped to rank 4 and back."""

import itertools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Shape, Site, Value, Variants, spell
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE

MOST_VARIANTS = 4


def variants(site: Site) -> Variants:
    result = site.shape(site.node.output[0])
    if site.operator not in ELEMENTWISE or result is None or len(result) == 4:
        return
    # Scalars, and inputs left out, fit any shape as they are.
    shapes = {}
    for position, name in enumerate(site.node.input):
        shape = site.shape(name) if name else ()
        if shape is None:
            return
        if shape:
            shapes[position] = (1,) * (len(result) - len(shape)) + shape
    constants = {position: site.constant(site.input(position)) for position in shapes}

    def build(groups: list[slice], g: Patch) -> Value:
        operands = g.operands()
        for position, shape in shapes.items():
            spread = _spread(shape, result, groups)
            if (constant := constants[position]) is None:
                operands[position] = g.Reshape(operands[position], _merged(spread, groups))
            else:
                filled = np.broadcast_to(constant, spread)
                operands[position] = g.const(filled.reshape(_merged(spread, groups)))
        return g.reshaped(g[site.operator](*operands, **site.attributes), result)

    def growth(groups: list[slice]) -> float:
        """The elements added to constants. Other inputs can't grow."""
        added = {p: math.prod(_spread(s, result, groups)) - math.prod(s) for p, s in shapes.items()}
        return sum(math.inf if n and constants[p] is None else n for p, n in added.items())

    # Below rank 4 some groups hold no axis, and the batch is the first to be left empty.
    all_cuts = (
        itertools.combinations(range(1, len(result)), 3)
        if len(result) > 4
        else itertools.combinations_with_replacement(range(len(result) + 1), 3)
    )
    groupings = [
        [slice(*ends) for ends in itertools.pairwise((0, *cuts, len(result)))] for cuts in all_cuts
    ]
    if len(result) < 4:
        groupings = [each for each in groupings if all(g.stop - g.start < 2 for g in each)]
    usable: dict[Shape, list[slice]] = {}
    for groups in sorted(groupings, key=growth):
        if growth(groups) < math.inf:
            usable.setdefault(_merged(result, groups), groups)
    for shape, groups in list(usable.items())[:MOST_VARIANTS]:
        text = f"the same {site.operator} on {spell(shape)}, between Reshapes"
        yield site.replaced(text, partial(build, groups))


def _merged(shape: Shape, groups: Sequence[slice]) -> Shape:
    return tuple(math.prod(shape[group]) for group in groups)


def _spread(shape: Shape, result: Shape, groups: Sequence[slice]) -> Shape:
    """Axes merge only if the operand is broadcast along all of them or along none."""
    parts = (shape[group] if math.prod(shape[group]) == 1 else result[group] for group in groups)
    return tuple(itertools.chain.from_iterable(parts))
