"""Reading and writing at indices, which are always in range."""

import numpy as np

from opmatrix import Graph, Value, family

NEGATIVE_INDICES = "https://github.com/apache/tvm/issues/20217"

Shape = tuple[int, ...]


def indices(g: Graph, values: object, fed: bool, dtype: str = "int64") -> Value:
    array = np.asarray(values)
    return g.input(values=array, dtype=dtype) if fed else g.const(array, dtype)


PICKS = {
    "scalar": 2,
    "last": -1,
    "list": [3, 0, 3],
    "negative": [-1, 1, -4],
    "matrix": [[0, 2], [3, 1]],
}


@family(pick=list(PICKS), axis=[0, 1, -1], fed=[False, True], pairs=True)
@family(pick=["list"], axis=[2], fed=[False], opset=[9, 11])
def gather(g: Graph, pick: str, axis: int, fed: bool) -> Value:
    """Indices of rank 0 to 2, repeated and negative, fed and constant."""
    return g.Gather(g.input(4, 5, 4, 6), indices(g, PICKS[pick], fed), axis=axis)


@family(rows=[100, 2050, 65537], dtype=["int64", "int32"])
def embedding(g: Graph, rows: int, dtype: str) -> Value:
    """Looking up tokens in a table, at indices that fp16 or int16 can't hold."""
    tokens = indices(g, [[rows - 1, 0, rows // 2, 7, rows - 2]], fed=True, dtype=dtype)
    return g.Gather(g.weight(rows, 4), tokens)


@family(
    axis=[1, 0, -1],
    negative=[False, True],
    fed=[False, True],
    rank=[2, 4],
    pairs=True,
    report=NEGATIVE_INDICES,
)
def gather_elements(g: Graph, axis: int, negative: bool, fed: bool, rank: int) -> Value:
    """One index for each element of the output."""
    shape = [3, 4, 2, 5][:rank]
    x, size = g.input(*shape), shape[axis]
    shape[axis] = 3
    picks = g.rng.integers(-size if negative else 0, size, shape)
    return g.GatherElements(x, indices(g, picks, fed), axis=axis)


@family(
    depth=[1, 2],
    batch=[0, 1],
    negative=[False, True],
    fed=[False, True],
    pairs=True,
    report=NEGATIVE_INDICES,
)
def gather_nd(g: Graph, depth: int, batch: int, negative: bool, fed: bool) -> Value:
    """Tuples of indices that pick elements or whole rows, with and without a batch axis."""
    picks = g.rng.integers(-3 if negative else 0, 3, (3, 4, depth))
    return g.GatherND(g.input(3, 4, 5), indices(g, picks, fed), batch_dims=batch)


@family(
    op=["ScatterND", "ScatterElements"],
    negative=[False, True],
    fed=[False, True],
    report=NEGATIVE_INDICES,
)
@family(
    op=["ScatterND", "ScatterElements"],
    negative=[False],
    fed=[False],
    combine=["add", "mul", "max"],
    opset=[18],
)
@family(op=["Scatter"], negative=[False], fed=[False], opset=[9])
def scatter(g: Graph, op: str, negative: bool, fed: bool, combine: str | None = None) -> Value:
    """Writing at indices. One is repeated only where a reduction says what that means."""
    rows = np.array([4, 1, 4 if combine else 2]) - (5 if negative else 0)
    picks = rows[:, None] if op == "ScatterND" else rows[:, None].repeat(6, axis=1)
    return g[op](g.input(5, 6), indices(g, picks, fed), g.input(3, 6), reduction=combine)


@family(axis=[-1, 1], negative=[False, True], opset=[11], report=NEGATIVE_INDICES)
def one_hot(g: Graph, axis: int, negative: bool) -> Value:
    """Labels as vectors, with off and on values other than 0 and 1."""
    labels = indices(g, g.rng.integers(-5 if negative else 0, 5, (3, 4)), fed=True)
    return g.OneHot(labels, 5, [-0.5, 2.0], axis=axis)


@family(upper=[True, False], k=[None, 1, -2], opset=[14])
def triangle(g: Graph, upper: bool, k: int | None) -> Value:
    """The triangle of each matrix, as causal masks are made."""
    return g.Trilu(g.input(2, 5, 6), k, upper=int(upper))


@family(op=["NonZero", "Compress", "Unique"])
def data_dependent_shape(g: Graph, op: str) -> Value:
    """Outputs whose size depends on the values, which a static compiler must refuse or bound."""
    x = g.input(values=g.rng.integers(0, 4, (3, 5)))
    if op == "Compress":
        return g.Compress(x, g.input(values=[1, 0, 1, 1, 0], dtype="bool"), axis=1)
    return g[op](x)


@family(op=["ConstantOfShape", "Range", "EyeLike", "Size", "Constant"])
def generated_tensor(g: Graph, op: str) -> Value:
    """Tensors that are made in the graph, which a compiler should fold to constants."""
    x = g.input(4, 6)
    if op == "ConstantOfShape":
        made = g.ConstantOfShape(g.Shape(x), value=np.array([0.5], np.float32))
    elif op == "Range":
        made = g.Range(2.0, -1.0, -0.5)
    elif op == "Size":
        made = g.Div(g.Cast(g.Size(x), to=1), 16)
    else:
        made = g.EyeLike(x, k=1) if op == "EyeLike" else g.Constant(value_float=0.5)
    return g.Add(x, made)


@family()
def gather_between_reshapes(g: Graph) -> Value:
    """A Gather that repeats the one value of the last axis."""
    repeated = g.Gather(g.Reshape(g.input(1, 5, 16, 1), [1, 80, 1]), [0] * 5, axis=-1)
    return g.Reshape(repeated, [1, -1])


@family()
def gather_at_rank6(g: Graph) -> Value:
    """Gather of one index along the last of six axes."""
    return g.Gather(g.input(1, 2, 3, 2, 6, 6), 1, axis=5)


@family(opset=[18])
def gather_elements_last_axis(g: Graph) -> Value:
    """GatherElements with constant indices, along the last axis named from the end."""
    return g.GatherElements(
        g.input(1, 2, 6, 2), g.const(g.rng.integers(0, 2, (1, 2, 6, 2))), axis=-1
    )


@family(depth=[2, 3, 4])
def scatter_single_values(g: Graph, depth: int) -> Value:
    """ScatterND at constant places that each name one value, as `x[0, 2] = y` exports."""
    shape = ((3, 4), (1, 48, 1), (1, 8, 4, 12))[depth - 2]
    places = np.column_stack(np.unravel_index([7, 2, 9], shape))
    return g.ScatterND(g.input(*shape), g.const(places), g.input(3, low=2, high=3))


@family(width=[1, 8])
def scatter_one_row(g: Graph, width: int) -> Value:
    """ScatterND at one constant place, which a compiler turns into a Split and a Concat."""
    return g.ScatterND(g.input(1, 6, width), g.const([[0, 2]]), g.input(1, width, low=2, high=3))


@family()
def scatter_a_whole_item(g: Graph) -> list[Value]:
    """ScatterND of one item of the batch, which two nodes then read."""
    y = g.ScatterND(g.input(2, 12, 3), g.const([[1]]), g.input(1, 12, 3))
    return [g.Neg(y), g.Reshape(g.Gather(y, [2], axis=-1), [2, 12, -1])]


@family()
def one_hot_depth_in_a_vector(g: Graph) -> Value:
    """OneHot whose depth is a vector of one value, and not a scalar."""
    return g.OneHot(g.input(6, dtype="int64", low=0, high=3), g.const([4]), g.const([0.0, 1.0]))


@family(opset=[15])
def one_hot_of_one_class(g: Graph) -> Value:
    """OneHot with a depth of 1, along the first axis named from the end."""
    classes = g.input(values=[[0, 2, 0, 1]], dtype="int64")
    return g.OneHot(classes, 1, g.const([-1.0, 2.0]), axis=-3)
