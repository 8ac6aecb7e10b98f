"""A reduction that names its axes and keeps them, or one that drops them, and then a Reshape."""

from functools import partial

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import reduction_at


def variants(site: Site) -> Variants:
    found = reduction_at(site)
    if found is None or not site.operator.startswith("Reduce"):
        return

    def build(keeps: bool, g: Patch) -> Value:
        x = g[site.operator](g.operand(0), axes=found.axes, keepdims=int(keeps))
        return g.reshaped(x, found.result)

    if found.result != found.kept_shape:
        yield site.replaced("the same with its axes kept, and a Reshape", partial(build, True))
    elif not site.setting("axes"):
        yield site.replaced("the same with its axes named", partial(build, True))
