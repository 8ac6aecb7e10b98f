"""An Exp that is divided by its own sum, as a Softmax."""

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.reductions import around, broadcast_reduction, is_own_maximum


def variants(site: Site) -> Variants:
    power = site.made_by(site.input(0), "Exp") if site.operator == "Div" else None
    found = broadcast_reduction(site, site.input(1)) if power else None
    if not (power and found) or (found[0].kind, found[0].source) != ("Sum", site.input(0)):
        return
    (total, covers), source = found, power.input(0)
    axes, shape = total.axes, total.shape
    if axes[-1] - axes[0] >= len(axes) or shape != site.shape(site.output):
        return
    # A Softmax subtracts the maximum itself.
    shift = site.made_by(source, "Sub")
    largest = broadcast_reduction(site, shift.input(1)) if shift else None
    is_shifted = shift and is_own_maximum(site, shift.input(1), shift.input(0))
    if shift and largest and is_shifted and largest[0].axes == axes:
        source, covers = shift.input(0), [*covers, shift, *largest[1]]

    def build(g: Patch) -> Value:
        if axes == (len(shape) - 1,) or (len(axes) == 1 and g.opset >= 13):
            return g.Softmax(g.tensor(source), axis=axes[0])
        x = g.transposed(g.reshaped(g.tensor(source), around(shape, axes[0], axes[-1])), (0, 2, 1))
        return g.reshaped(g.transposed(g.Softmax(x, axis=2), (0, 2, 1)), shape)

    yield site.replaced("a Softmax", build, covers=[power, *covers])
