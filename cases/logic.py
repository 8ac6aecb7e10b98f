"""Comparisons, booleans, bits and selection."""

import numpy as np

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
IMAGE = (1, 4, 6, 5)


def whole_numbers(g: Graph, shape: Shape, dtype: str = "float32") -> Value:
    """From -2 to 2, so that two values are either equal or far apart at any precision."""
    return g.input(
        values=g.rng.permutation(np.resize(range(-2, 3), shape).ravel()).reshape(shape), dtype=dtype
    )


@family(
    op=["Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"],
    other=["same", "row", "constant"],
    dtype=["float32", "int32"],
    opset=[13, 19],
    pairs=True,
)
@family(op=["Equal", "Greater"], other=["same"], dtype=["int64"], opset=[9])
def comparison(g: Graph, op: str, other: str, dtype: str) -> Value:
    """Comparisons in which some pairs are equal, to tell < from ≤."""
    x = whole_numbers(g, IMAGE, dtype)
    if other == "constant":
        return g[op](x, 0)
    return g[op](x, whole_numbers(g, IMAGE if other == "same" else IMAGE[-1:], dtype))


@family(op=["And", "Or", "Xor"], other=[IMAGE, (6, 5)])
@family(op=["Not"], other=[None])
def boolean(g: Graph, op: str, other: Shape | None) -> Value:
    """Boolean inputs and outputs."""
    return g[op](g.input(*IMAGE, dtype="bool"), other and g.input(*other, dtype="bool"))


@family(
    op=["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"], dtype=["int32", "uint8"], opset=[18]
)
def bitwise(g: Graph, op: str, dtype: str) -> Value:
    """Operators on the bits of signed and unsigned integers."""
    count = 1 if op == "BitwiseNot" else 2
    return g[op](*(g.input(4, 8, dtype=dtype, low=-100, high=100) for _ in range(count)))


@family(direction=["LEFT", "RIGHT"], dtype=["uint8", "uint32"])
def bit_shift(g: Graph, direction: str, dtype: str) -> Value:
    """Shifts that stay inside the type."""
    x, by = (g.input(4, 8, dtype=dtype, high=high) for high in (31, 3))
    return g.BitShift(x, by, direction=direction)


@family(
    mask=[IMAGE, (1, 1, 6, 5), (6, 1)],
    source=["fed", "computed", "constant"],
    other=["tensor", "scalar"],
    opset=[9, 16],
    pairs=True,
)
def where(g: Graph, mask: Shape, source: str, other: str) -> Value:
    """Selection by a mask that is an input, a comparison or a constant, and that broadcasts."""
    x = g.input(*IMAGE)
    if source == "computed":
        condition = g.Greater(whole_numbers(g, mask), 0.5)
    else:
        flags = g.rng.permutation(np.prod(mask)).reshape(mask) % 2 == 0
        condition = g.input(values=flags, dtype="bool") if source == "fed" else g.const(flags)
    return g.Where(condition, x, g.input(*IMAGE) if other == "tensor" else -1.5)


@family(op=["IsNaN", "IsInf"], opset=[13, 20])
@family(op=["Neg", "Abs", "Transpose"])
def special_values(g: Graph, op: str) -> Value:
    """NaN and both infinities, through the operators whose result for them is settled."""
    values = np.resize([1.5, np.nan, -np.inf, 0, -2, np.inf, 0.5], IMAGE)
    return g[op](g.input(values=values))


@family(opset=[13])
def replace_nan(g: Graph) -> list[Value]:
    """`nan_to_num`: the root of a negative number is NaN, and is then replaced."""
    roots = g.Sqrt(g.input(values=g.rng.choice([-4, -1, 1, 2, 4], IMAGE)))
    # The roots are an output too, so that the judge sees a NaN and asks nothing of int8.
    return [g.Where(g.IsNaN(roots), -1, roots), roots]


@family(rank=[4, 5])
def where_broadcast(g: Graph, rank: int) -> Value:
    """Where with a fed branch of one value, at rank 4 and 5."""
    shape = (1, 4, 7, 8) if rank == 4 else (1, 1, 1, 2, 16)
    return g.Where(g.input(*shape, dtype="bool", low=0), g.input(1), g.input(*shape))


@family(mask=["scalar", "map"], opset=[17])
def where_constant_mask(g: Graph, mask: str) -> Value:
    """Where with a constant mask that broadcasts, between an input and a constant or a value."""
    if mask == "scalar":
        return g.Where(g.const(False, "bool"), g.input(2, 6, 2, 3), g.weight(2, 6, 2, 3))
    chosen = g.const(g.rng.random((17, 16)) < 0.5, "bool")
    return g.Where(chosen, g.input(3, 6, 17, 16), g.input(1, 1, 1, 1))
