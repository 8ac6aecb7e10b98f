"""A MatMul or a Gemm as a Conv, on matrices of rank 4, with its operands swapped, or as a sum."""

import math
from functools import partial

from opmatrix.graphs.rewrites.contract import Array, Patch, Site, Value, Variants

_MOST_PRODUCTS = 1 << 22


def variants(site: Site) -> Variants:
    left, right, result = map(site.shape, (site.input(0), site.input(1), site.output))
    if site.operator not in ("MatMul", "Gemm") or not (left and right) or result is None:
        return
    if site.operator == "Gemm":
        yield site.replaced("a MatMul and an Add", partial(_gemm, site))
        return
    # A vector is a matrix of one row on the left, and of one column on the right.
    first, second = (1, *left)[-max(len(left), 2) :], (*right, 1)[: max(len(right), 2)]
    rank = max(len(first), len(second))

    def at_rank(g: Patch, position: int, wanted: int) -> Value:
        shape = (first, second)[position]
        return g.operand_as(position, (1,) * (wanted - len(shape)) + shape)

    def on_matrices(wanted: int, g: Patch) -> Value:
        return g.reshaped(g.MatMul(at_rank(g, 0, wanted), at_rank(g, 1, wanted)), result)

    def swapped(g: Patch) -> Value:
        order = [*range(rank - 2), rank - 1, rank - 2]
        turned = []
        for position in (1, 0):
            before = site.made_by(site.input(position), "Transpose")
            if before and before.attributes.get("perm") == order:
                turned.append(g.tensor(before.input(0)))
            else:
                turned.append(g.transposed(at_rank(g, position, rank), order))
        return g.reshaped(g.transposed(g.MatMul(*turned), order), result)

    def by_sum(g: Patch) -> Value:
        a, b = at_rank(g, 0, rank), at_rank(g, 1, rank)
        a, b = g.reshaped(a, (*a.shape, 1)), g.reshaped(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        return g.reshaped(g.ReduceSum(g.Mul(a, b), axes=[rank - 1], keepdims=0), result)

    def by_convolution(weights: Array, along_rows: bool, g: Patch) -> Value:
        (depth, columns), rows = weights.shape, math.prod(first[:-1])
        kernel = (columns, 1, 1, depth) if along_rows else (columns, depth, 1, 1)
        x = g.reshaped(g.operand(0), (rows, *kernel[1:]))
        return g.reshaped(
            g.Conv(x, g.const(weights.T.reshape(kernel)), kernel_shape=kernel[2:]), result
        )

    if min(len(left), len(right)) == 1:
        yield site.replaced("a MatMul of matrices", partial(on_matrices, rank))
    yield site.replaced("a MatMul with its operands swapped and transposed", swapped)
    known = site.constant(site.input(1))
    if known is not None and math.prod(second[:-2]) == 1 and site.is_float:
        weights = known.reshape(second[-2:])
        yield site.replaced("a 1×1 Conv", partial(by_convolution, weights, False))
        yield site.replaced("a Conv as wide as a row", partial(by_convolution, weights, True))
    if rank < 4:
        yield site.replaced("a MatMul at rank 4", partial(on_matrices, 4))
    if math.prod(result) * left[-1] <= _MOST_PRODUCTS:
        yield site.replaced("a Mul and a ReduceSum", by_sum)


def _gemm(site: Site, g: Patch) -> Value:
    def matrix(position: int, flag: str) -> Value:
        if not site.attributes.get(flag):
            return g.operand(position)
        known = site.constant(site.input(position))
        return g.transposed(g.operand(position), (1, 0)) if known is None else g.const(known.T)

    y = g.scaled(
        g.MatMul(matrix(0, "transA"), matrix(1, "transB")), site.attributes.get("alpha", 1)
    )
    return g.Add(y, g.scaled(g.operand(2), site.attributes.get("beta", 1))) if site.input(2) else y
