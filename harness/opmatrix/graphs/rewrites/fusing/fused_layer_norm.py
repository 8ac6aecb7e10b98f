"""A mean, a variance and a division that are spelled out, as a LayerNormalization."""

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import broadcast_reduction


def variants(site: Site) -> Variants:
    root = site.made_by(site.input(1), "Sqrt") if site.operator == "Div" else None
    centred = site.made_by(site.input(0), "Sub") if root else None
    guarded = site.made_by(root.input(0), "Add") if root else None
    if not (root and centred and guarded):
        return
    spread, small = sorted(guarded.node.input, key=lambda name: site.uniform(name) is not None)
    means = [broadcast_reduction(site, name) for name in (centred.input(1), spread)]
    if not (means[0] and means[1]) or (epsilon := site.uniform(small)) is None:
        return
    (mean, mean_nodes), (variance, variance_nodes) = means[0], means[1]
    square = site.made_by(variance.source, "Pow", "Mul")
    if not (
        square
        and square.input(0) == site.input(0)
        and (
            square.input(1) == site.input(0)
            if square.operator == "Mul"
            else site.uniform(square.input(1)) == 2
        )
        and mean.source == centred.input(0)
        and mean.kind == variance.kind == "Mean"
        and mean.axes == variance.axes == tuple(range(mean.axes[0], len(mean.shape)))
        and mean.shape == site.shape(site.output)
    ):
        return

    def build(g: Patch) -> Value:
        x, sizes = g.tensor(mean.source), mean.shape[mean.axes[0] :]
        scale, bias = g.like(x, np.ones(sizes)), g.like(x, np.zeros(sizes))
        return g.LayerNormalization(x, scale, bias, axis=-len(sizes), epsilon=epsilon)

    covers = [root, centred, guarded, square, *mean_nodes, *variance_nodes]
    yield site.replaced("a LayerNormalization", build, covers=covers, least_opset=17)
