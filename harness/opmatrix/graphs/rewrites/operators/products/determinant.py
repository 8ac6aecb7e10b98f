"""The determinant of a small matrix, as the sum of its products."""

import itertools

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

_LONGEST_SIDE = 3


def variants(site: Site) -> Variants:
    shape = site.shape(site.input(0)) if site.operator == "Det" else None
    if not shape or shape[-1] > _LONGEST_SIDE:
        return
    side, last = shape[-1], len(shape) - 1

    def build(g: Patch) -> Value:
        rows = [g.sliced(g.operand(0), last - 1, row, row + 1) for row in range(side)]
        entries = [[g.sliced(row, last, n, n + 1) for n in range(side)] for row in rows]
        terms = []
        for columns in itertools.permutations(range(side)):
            swaps = sum(a > b for a, b in itertools.combinations(columns, 2))
            product = g.folded("Mul", [row[n] for row, n in zip(entries, columns, strict=True)])
            terms.append(g.scaled(product, (-1) ** swaps))
        return g.Reshape(g.folded("Add", terms), g.const(shape[:-2], "int64"))

    yield site.replaced("Slices, products and a sum", build)
