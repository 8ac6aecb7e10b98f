"""Cutting and joining tensors."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
INT64_MAX = 2**63 - 1

# Start, end and step.
SPANS = {
    "middle": (1, 4, 1),
    "last": (-1, INT64_MAX, 1),
    "negative": (-4, -1, 1),
    "past": (2, 1000, 1),
    "odd": (1, INT64_MAX, 2),
    "reversed": (-1, -INT64_MAX, -1),
    "backwards": (4, 0, -2),
}


@family(span=list(SPANS), axis=[1, 2, -1])
@family(span=["middle", "past"], axis=[0], opset=[9, 10, 11])
def slice_axis(g: Graph, span: str, axis: int) -> Value:
    """Bounds that are negative or past the end, and steps in both directions."""
    start, end, step = SPANS[span]
    steps = None if step == 1 else [step]
    x = g.input(5 if axis == 0 else 1, 6, 7, 8)
    return g.Slice(x, starts=[start], ends=[end], axes=[axis], steps=steps)


@family(rank=[1, 2, 3, 4, 5])
def slice_all_axes(g: Graph, rank: int) -> Value:
    """Cutting every axis at once, with `axes` left out."""
    return g.Slice(g.input(*(6, 5, 4, 5, 4)[:rank]), [1] * rank, [-1] * rank)


@family(
    sizes=[(4, 4), (3, 5), (1, 1, 1), (16, 1, 7)], axis=[1, 2, -1, 0], rank=[4, 3, 5], pairs=True
)
@family(sizes=[(4,), (2,) * 17], axis=[1], rank=[4])
@family(sizes=[(3, 5)], axis=[1], rank=[2], opset=[9, 11])
def concat(g: Graph, sizes: Shape, axis: int, rank: int) -> Value:
    """Joining parts that are off alignment, along each axis, from one part to many."""
    shape, at = [1, 4, 3, 5, 2][:rank], axis % rank
    return g.Concat(*(g.input(*shape[:at], size, *shape[at + 1 :]) for size in sizes), axis=axis)


@family(other=["itself", "constant", "wider"], axis=[1, 3])
def concat_source(g: Graph, other: str, axis: int) -> Value:
    """Joining a tensor to itself, to a constant, and to one that int8 must scale differently."""
    x = g.Relu(g.input(1, 4, 3, 5))
    if other == "wider":
        return g.Concat(x, g.input(*x.shape, low=-4, high=4), axis=axis)
    return g.Concat(x, x if other == "itself" else g.weight(*x.shape), axis=axis)


@family(parts=[2, 3, (1, 5), (2, 3, 1)], axis=[1, -1, 2], opset=[11, 13, 18], pairs=True)
@family(parts=[4], axis=[1], opset=[18])
def split(g: Graph, parts: int | Shape, axis: int) -> tuple[Value, ...]:
    """Equal parts, listed sizes, and from opset 18 a count that leaves the last part short."""
    x = g.input(1, 7 if parts == 4 else 6, 6, 6)
    if isinstance(parts, tuple):
        return g.Split(x, split=parts, axis=axis, outputs=len(parts))
    return g.Split(x, axis=axis, num_outputs=parts if g.opset >= 18 else None, outputs=parts)


@family(op=["Concat", "Slice", "Reshape", "Relu", "ReduceSum", "MatMul"], opset=[14])
def empty_tensor(g: Graph, op: str) -> Value:
    """A tensor with no elements, such as a detector's list of no boxes."""
    x = g.input(3, 4)
    if op == "Slice":
        return g.Concat(g.Slice(x, [2], [2], [1]), x, axis=1)
    nothing = g.input(3, 0)
    if op == "Reshape":
        return g.Concat(g.Reshape(nothing, [0, 4], allowzero=1), x, axis=0)
    if op == "ReduceSum":
        return g.Add(g.ReduceSum(nothing, axes=[1]), x)
    if op == "MatMul":
        return g.Add(g.MatMul(nothing, g.input(0, 4)), x)
    return g.Concat(g.Relu(nothing) if op == "Relu" else nothing, x, axis=1)


@family(opset=[14])
def slice_every_axis_from_the_end(g: Graph) -> Value:
    """Slice of all four axes, named from the end, with a step on one of them."""
    starts, ends = [1, 7, 1, 0], [-1, 2**63 - 1, 4, 4]
    return g.Slice(g.input(3, 8, 9, 4), starts, ends, [-4, -3, -2, -1], [1, 1, 2, 1])


@family()
def same_tensor_joined_twice(g: Graph) -> Value:
    """A Concat that reads one squeezed tensor several times."""
    squeezed = g.Squeeze(g.input(1, 4, 6, 6), [0])
    return g.Concat(squeezed, g.input(3, 6, 6), squeezed, g.input(3, 6, 6), squeezed, axis=0)


@family()
def vectors_joined_with_constants(g: Graph) -> list[Value]:
    """A Concat of vectors and single constants, of which two are also multiplied."""
    pair, single = g.input(2), g.const([1.5])
    joined = g.Concat(g.input(20), pair, single, g.const([0.75]), g.const([-1.25]), axis=0)
    return [g.Mul(single, pair), joined]


@family()
def idle_split(g: Graph) -> list[Value]:
    """A Split into one part, of a tensor that is also an output."""
    y = g.Relu(g.input(1, 4, 6, 5))
    return [y, g.Split(y, [4], axis=1)]


@family(opset=[12])
def sums_split(g: Graph) -> tuple[Value, ...]:
    """A Split of a vector, which a compiler moves before the sum and the Gemm that made it."""
    y = g.Gemm(g.input(3, 12), g.weight(12, 16), g.weight(16))
    return g.Split(g.ReduceSum(y, axes=[-1], keepdims=0), split=[1, 2], axis=0, outputs=2)


@family(opset=[11])
def equal_split_of_one_hot(g: Graph) -> Value:
    """A Split with no sizes, of a tensor whose shape a compiler fails to infer."""
    hot = g.OneHot(g.input(6, dtype="int64", low=0, high=3), [4], g.const([-1.0, 2.0]), axis=-2)
    return g.Split(hot, axis=0)
