"""Reductions along axes."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
COMMON = ["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"]
RARE = ["ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"]


def terms(g: Graph, op: str, shape: Shape) -> Value:
    """Values whose reduction neither cancels, nor overflows, nor leaves a logarithm's domain."""
    if op == "ReduceProd":
        return g.input(*shape, low=0.8, high=1.2)
    if op in ("ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2"):
        return g.input(*shape)
    return g.input(*shape, low=0.05 if op == "ReduceLogSum" else -0.5, high=2)


@family(
    op=COMMON, axes=[(1,), (-1,), (2,), (2, 3), (1, 3), (0,), None], keep=[True, False], pairs=True
)
@family(op=RARE, axes=[(1,), (-1,)], keep=[True])
@family(op=RARE, axes=[None], keep=[False])
def reduce(g: Graph, op: str, axes: Shape | None, keep: bool) -> Value:
    """Each reduction over channels, rows, the batch, axes apart from each other, and all."""
    shape = (2, 2, 2, 3) if op == "ReduceProd" else (2, 4, 3, 5)
    return g[op](terms(g, op, shape), axes=axes, keepdims=int(keep))


@family(op=COMMON + RARE, opset=[18])
@family(op=["ReduceSum", "ReduceMean"], opset=[9, 12, 17])
@family(op=["ReduceMax"], opset=[20])
def reduce_opset(g: Graph, op: str) -> Value:
    """Axes as an attribute and as an input: ReduceSum changed at opset 13, the others at 18."""
    return g[op](terms(g, op, (1, 4, 6, 5)), axes=[2])


@family(op=["ReduceMean"], hw=[7, 129], suite="smoke")
@family(op=["ReduceMean", "ReduceSum", "ReduceMax"], hw=[90, 91, 128, 224])
def reduce_spatial(g: Graph, op: str, hw: int) -> Value:
    """A global pool written as a reduction over height and width, by size."""
    return g[op](g.input(1, 8, hw, hw), axes=[2, 3])


@family(op=["ReduceMean", "ReduceMax"], shape=[(9,), (3, 9), (2, 5, 9), (2, 3, 2, 4, 5), (1, 4, 1)])
@family(op=["ReduceMean", "ReduceSum"], shape=[(1, 3, 8193)])
def reduce_rank(g: Graph, op: str, shape: Shape) -> Value:
    """Reducing the last axis at each rank, when it has one element and when it has thousands."""
    return g[op](terms(g, op, shape), axes=[-1], keepdims=0)


@family(op=["ReduceSum", "ReduceMean", "ReduceMax"], noop=[False, True], opset=[18])
def reduce_no_axes(g: Graph, op: str, noop: bool) -> Value:
    """An empty list of axes, which means all of them or, with a flag, none."""
    return g[op](terms(g, op, (1, 4, 3, 5)), axes=[], noop_with_empty_axes=int(noop))


@family(axis=[1, -1, 0], exclusive=[False, True], reverse=[False, True], opset=[11, 14], pairs=True)
def cumulative_sum(g: Graph, axis: int, exclusive: bool, reverse: bool) -> Value:
    """Running sums in both directions, with and without the current element."""
    return g.CumSum(g.input(3, 4, 5), axis, exclusive=int(exclusive), reverse=int(reverse))


@family(op=["ReduceLogSum", "ReduceLogSumExp"], opset=[18])
def reduce_nothing_but_the_log(g: Graph, op: str) -> Value:
    """With `noop_with_empty_axes`, nothing is summed, but the logarithm is still taken."""
    output: Value = g[op](g.input(3, 5, low=0.5, high=2), noop_with_empty_axes=1, keepdims=0)
    return output


@family()
def largest_of_the_means(g: Graph) -> Value:
    """A mean over the batch and the rows, and a maximum over all that is left."""
    return g.ReduceMax(g.ReduceMean(g.input(1, 12, 2, 3), axes=[0, 2], keepdims=1), keepdims=1)


@family(then=["Reshape", "Clip"], opset=[17])
def scalar_result_then(g: Graph, then: str) -> Value:
    """A reduction to a scalar, which a compiler may give one axis, inside a model."""
    total = g.ReduceL1(g.input(3), axes=[0], keepdims=0)
    return g.Reshape(total, [1, 1, 1]) if then == "Reshape" else g.Clip(total, 0.0, 6.0)


@family()
def sum_of_one_value_at_rank5(g: Graph) -> Value:
    """ReduceSum that only drops the last of five axes."""
    return g.ReduceSum(g.input(7, 3, 1, 5, 1), [4], keepdims=0)


@family(opset=[20])
def all_of_some_bools(g: Graph) -> Value:
    """ReduceMin of bools, which is how `all` exports since opset 20."""
    mask = g.input(values=[[True, True, True], [True, False, True]], dtype="bool")
    return g.ReduceMin(mask, [1], keepdims=1)


@family()
def running_sum_of_a_pair(g: Graph) -> Value:
    """CumSum of one value that is joined to itself."""
    x = g.input(1, 1)
    return g.CumSum(g.Concat(x, x, axis=-1), -1)


@family(opset=[14])
def running_sums_both_ways(g: Graph) -> Value:
    """Two CumSums along one axis, of which the second runs backwards."""
    return g.CumSum(g.CumSum(g.input(1, 8, 3, 4), 2), -2, reverse=1)
