"""A Split as one Slice for each part."""

import itertools

from opmatrix.graphs.rewrites.contract import Site, Variants


def variants(site: Site) -> Variants:
    shape = site.shape(site.input(0)) if site.operator == "Split" else None
    if not shape:
        return
    axis, count = site.attributes.get("axis", 0) % len(shape), len(site.node.output)
    sizes = site.setting("split", [-(-shape[axis] // count)] * count)
    if sizes is None or not all(sizes):
        return
    ends = [min(end, shape[axis]) for end in itertools.accumulate(sizes, initial=0)]
    yield site.replaced(
        "Slices",
        lambda g: [g.sliced(g.operand(0), axis, *pair) for pair in itertools.pairwise(ends)],
    )
