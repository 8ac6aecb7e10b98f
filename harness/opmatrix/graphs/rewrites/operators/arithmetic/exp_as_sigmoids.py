"""An Exp of values that are never above zero, as one Sigmoid over another."""

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants
from opmatrix.graphs.rewrites.ranges import range_of


def exp_of_negative(g: Patch, x: Value) -> Value:
    """The divisor is at least a half. Above zero it would round to nothing."""
    return g.Div(g.Sigmoid(x), g.Sigmoid(g.Mul(x, -1)))


def variants(site: Site) -> Variants:
    if site.operator == "Exp" and range_of(site.view, site.input(0))[1] <= 0:
        yield site.replaced(
            "one Sigmoid over another",
            lambda g: exp_of_negative(g, g.operand(0)),
            condition="its input is at most 0",
        )
