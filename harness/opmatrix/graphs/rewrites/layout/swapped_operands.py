"""An operator with its two operands swapped, which a compiler's pattern may then miss."""

from opmatrix.graphs.rewrites.contract import Site, Variants

_MIRRORS = {name: name for name in ("Add", "Mul", "Max", "Min", "And", "Or", "Xor", "Equal")}
_MIRRORS |= {"Greater": "Less", "Less": "Greater"}
_MIRRORS |= {"GreaterOrEqual": "LessOrEqual", "LessOrEqual": "GreaterOrEqual"}


def variants(site: Site) -> Variants:
    mirror = _MIRRORS.get(site.operator)
    if mirror and len(set(site.node.input)) == len(site.node.input) == 2:
        yield site.replaced(
            f"{mirror} with the operands swapped", lambda g: g[mirror](g.operand(1), g.operand(0))
        )
