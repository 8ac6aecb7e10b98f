"""Matrix products."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]


@family(suite="smoke")
@family(shape=[(3, 8), (16, 16), (2, 4, 6), (1, 2, 4, 6)])
def gram_matmul(g: Graph, shape: Shape = (4, 4)) -> Value:
    """A matrix times its own transpose: one tensor reaches both sides of a MatMul."""
    x = g.input(*shape)
    *batch, rows, columns = range(len(shape))
    return g.MatMul(x, g.Transpose(x, perm=[*batch, columns, rows]))


@family(
    left=[(3, 6), (6,), (2, 3, 6), (2, 1, 3, 6)],
    right=[(6, 5), (6,), (2, 6, 5), (1, 2, 6, 5)],
    constant=["right", "left", None],
    pairs=True,
)
@family(left=[(2, 2, 2, 3, 6)], right=[(2, 2, 2, 6, 5)], constant=["right", None])
@family(left=[(3, 6)], right=[(6, 5)], constant=["right"], opset=[9])
def matmul(g: Graph, left: Shape, right: Shape, constant: str | None) -> Value:
    """Vectors, matrices and batches that broadcast, with a constant on either side or neither."""

    def factor(side: str, shape: Shape) -> Value:
        values = g.rng.uniform(-0.5, 1, shape)
        return g.const(values, "float32") if side == constant else g.input(values=values)

    return g.MatMul(factor("left", left), factor("right", right))


@family(
    mkn=[
        (1, 1, 1),
        (5, 1, 7),
        (17, 33, 9),
        (2, 8193, 4),
        (8193, 4, 2),
        (2, 4, 8193),
        (197, 64, 197),
    ],
    fed=[False, True],
)
def matmul_size(g: Graph, mkn: Shape, fed: bool) -> Value:
    """Each of a product's three sizes at 1, off alignment, and past 8192."""
    m, k, n = mkn
    return g.MatMul(g.input(m, k), g.input(k, n) if fed else g.weight(k, n))


@family(
    transpose=["B", None, "A", "AB"],
    bias=[(5,), None, (), (3, 1), (3, 5)],
    scaled=[False, True],
    fed=[False, True],
    pairs=True,
)
@family(transpose=["B"], bias=[(5,)], scaled=[False], fed=[False], opset=[9, 11])
def gemm(g: Graph, transpose: str | None, bias: Shape | None, scaled: bool, fed: bool) -> Value:
    """Every pair of transposes, forms of bias, alpha and beta, and weights fed or constant."""
    flip_a, flip_b = (side in (transpose or "") for side in "AB")
    a = g.input(6, 3) if flip_a else g.input(3, 6)
    b = (g.input if fed else g.weight)(*((5, 6) if flip_b else (6, 5)))
    c = None if bias is None else g.rng.uniform(0.5, 1.5, bias)
    factors = {"alpha": 0.5, "beta": -2} if scaled else {}
    return g.Gemm(a, b, c, transA=int(flip_a), transB=int(flip_b), **factors)


EQUATIONS = {
    "matmul": "ij,jk->ik",
    "batched": "bij,bjk->bik",
    "scores": "bhid,bhjd->bhij",
    "outer": "i,j->ij",
    "implicit": "kj,ji",
    "transpose": "bij->bji",
    "diagonal": "ii->i",
    "sum": "bij->bi",
    "three": "ij,jk,kd->id",
}


@family(form=list(EQUATIONS))
def einsum(g: Graph, form: str) -> Value:
    """Einsum as a product, a transpose, a diagonal and a sum."""
    sizes = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 6, "d": 7}
    terms = EQUATIONS[form].partition("->")[0].split(",")
    operands = [g.input(*(sizes[letter] for letter in term)) for term in terms]
    return g.Einsum(*operands, equation=EQUATIONS[form])


@family(side=[2, 3])
def determinant(g: Graph, side: int) -> Value:
    """An operator that few accelerators have, which should be refused in plain words."""
    return g.Det(g.input(6, side, side))


@family()
def gemm_fed_bias(g: Graph) -> Value:
    """A Gemm with `transA` whose bias is an input."""
    return g.Gemm(g.input(1, 8), g.weight(1, 4), g.input(4), transA=1, alpha=1.0, beta=1.0)


@family(channels=[1, 2])
def image_times_fed_matrix(g: Graph, channels: int) -> Value:
    """MatMul of a tensor of rank 4 and a matrix that is an input."""
    return g.MatMul(g.input(1, channels, 6, 5), g.input(5, 8))


@family(then=["Add", "Mul"])
def outer_product_then(g: Graph, then: str) -> Value:
    """A product of two inputs over an axis of length 1, and a constant that can't be folded in."""
    if then == "Add":
        return g.Add(g.MatMul(g.input(1, 6, 1, 1, 1), g.input(1, 6)), g.weight(6))
    return g.Mul(g.MatMul(g.input(8, 1), g.input(1, 2)), [[-1.25, 0.75]])


@family()
def negated_operand_of_a_product(g: Graph) -> Value:
    """A Neg before a MatMul of two inputs, which has no weights to fold it into."""
    return g.MatMul(g.input(6, 13, 1), g.Neg(g.input(1, 35)))


@family()
def transposed_times_a_vector(g: Graph) -> Value:
    """A Transpose of square matrices, which a compiler folds into their product with a vector."""
    return g.MatMul(g.Transpose(g.input(3, 8, 8), perm=[0, 2, 1]), g.input(8))
