"""An operator with its two operands swapped, which a compiler's pattern may then miss."""

from collections.abc import Iterator

from opmatrix.graphs.rewrites.contract import Site, Variant

_MIRRORS = {name: name for name in ("Add", "Mul", "Max", "Min", "And", "Or", "Xor", "Equal")}
_MIRRORS |= {"Greater": "Less", "Less": "Greater"}
_MIRRORS |= {"GreaterOrEqual": "LessOrEqual", "LessOrEqual": "GreaterOrEqual"}


def variants(site: Site) -> Iterator[Variant]:
    if (mirror := _MIRRORS.get(site.operator)) and len(set(site.node.input)) == len(
        site.node.input
    ) == 2:
        yield site.replaced(
            f"{mirror} with the operands swapped", lambda g: g[mirror](g.operand(1), g.operand(0))
        )
