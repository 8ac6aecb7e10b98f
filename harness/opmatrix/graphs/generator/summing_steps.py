"""Free steps that combine the values along an axis: reductions, norms, products and recurrences."""

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import SOME_AXES, TWO_AXES_OR_MORE, Sketch

_REDUCTIONS = ("Mean", "Mean", "Mean", "Sum", "Sum", "Max", "Max", "Min", "L2", "L1", "SumSquare")
_EQUATIONS = {
    2: ("ij,jk->ik", "ij,kj->ik", "ij,ij->i", "ij->ji"),
    3: ("bij,bjk->bik", "bij,bkj->bik", "bij,jk->bik", "bij,bik->bjk", "bij->bj"),
    4: ("bhij,bhjk->bhik", "bhij,bhkj->bhik", "bchw,bkc->bkhw", "bihj,bkhj->bhik", "bchw,ck->bhwk"),
}


def reduction(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axes = s.pick([s.axis(x)], [s.axis(x)], s.axes(x))
    name = s.bend(s.pick(*_REDUCTIONS), "Prod", "LogSumExp")
    return s[f"Reduce{name}"](x, axes=s.bend(axes, None), keepdims=s.pick(0, 1))


def ranking(s: Sketch) -> Value:
    x = s.take(SOME_AXES, exact=True)
    axis = s.axis(x)
    if s.pick(True, False):
        return s[s.pick("ArgMax", "ArgMin")](x, axis=axis, keepdims=s.pick(0, 1))
    count = min(s.pick(1, 2, 5), x.shape[axis])
    return s.several("TopK", 2, x, [count], axis=axis, largest=s.bend(1, 0))[0]


def softmax(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    return s[s.pick("Softmax", "Softmax", "LogSoftmax")](x, axis=s.pick(-1, s.axis(x)))


def running_sum(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    return s.CumSum(x, s.axis(x), exclusive=s.bend(0, 1), reverse=s.bend(0, 1))


def batch_norm(s: Sketch) -> Value:
    return normalised_by_batch(s, s.take(TWO_AXES_OR_MORE))


def normalised_by_batch(s: Sketch, x: Value) -> Value:
    channels = x.shape[1]
    scale = s.rng.uniform(s.bend(0.5, -1.5), 1.5, channels)
    shift, mean = s.rng.uniform(-1, 1, (2, channels)).astype("float32")
    variance = s.rng.uniform(0.5, 2, channels).astype("float32")
    return s.BatchNormalization(x, s.stored(scale), shift, mean, variance)


def layer_norm(s: Sketch) -> Value:
    x = s.take(TWO_AXES_OR_MORE)
    axis = s.usual_axis(x, -1)
    shape = x.shape[axis:]
    bias = s.weight(*shape) if s.pick(1, 1, 0) else None
    return s.LayerNormalization(x, s.stored(s.rng.uniform(0.5, 1.5, shape)), bias, axis=axis)


def other_norm(s: Sketch) -> Value:
    x = s.take((4, 4, 3, 3, 5))
    if s.pick(True, True, False):
        return s.InstanceNormalization(x, s.weight(x.shape[1]), s.weight(x.shape[1]))
    return s.LpNormalization(x, axis=s.axis(x), p=s.pick(2, 1))


def matmul(s: Sketch) -> Value:
    x, size, is_first = s.take(SOME_AXES), s.channels(), s.pick(True, True, False)
    shared = x.shape[-1 if is_first or len(x.shape) == 1 else -2]
    lead = s.bend(s.pick((), x.shape[:-2]), (1,) * len(x.shape[:-2]), (2, *x.shape[:-2]))
    shape = s.bend((*lead, shared, size) if is_first else (*lead, size, shared), (shared,))
    other = s.feed(shape) if s.pick(False, True) else s.weight(*shape, fan_in=shared)
    return s.MatMul(x, other) if is_first else s.MatMul(other, x)


def gemm(s: Sketch) -> Value:
    x, size = s.take((2,)), s.channels()
    turns_first, turns_second = s.pick(0, 0, 0, 1), s.pick(1, 1, 0)
    rows, shared = x.shape[::-1] if turns_first else x.shape
    weights = s.weight(*((size, shared) if turns_second else (shared, size)), fan_in=shared)
    shape = s.bend((size,), (1, size), (rows, size), (rows, 1), (1,), ())
    bias = s.weight(*shape) if s.pick(1, 1, 0) else None
    factors = {"alpha": s.bend(1, 0.5, -2), "beta": s.bend(1, 0.5, 0)}
    return s.Gemm(x, weights, bias, transA=turns_first, transB=turns_second, **factors)


def einsum(s: Sketch) -> Value:
    x = s.take((2, 3, 4))
    equation = s.pick(*_EQUATIONS[len(x.shape)])
    first, *rest = equation.partition("->")[0].split(",")
    sizes = {"k": s.channels(), **dict(zip(first, x.shape, strict=True))}
    shapes = [tuple(sizes[letter] for letter in term) for term in rest]
    others = [s.feed(shape) if s.pick(True, False) else s.weight(*shape) for shape in shapes]
    return s.Einsum(x, *others, equation=equation)


def recurrent(s: Sketch) -> Value:
    x, (operator, gates) = s.take((3,)), s.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction = s.pick("forward", "forward", "bidirectional", "reverse")
    ways, hidden = 2 if direction == "bidirectional" else 1, s.pick(1, 3, 4, 8, 16)
    inputs = [
        x,
        s.weight(ways, gates * hidden, x.shape[2], fan_in=x.shape[2]),
        s.weight(ways, gates * hidden, hidden, fan_in=hidden),
        s.bend(s.weight(ways, 2 * gates * hidden, fan_in=8), None),
    ]
    if s.pick(False, True):
        inputs += [None, *(s.feed((ways, x.shape[1], hidden)) for _ in range(1 + (gates == 4)))]
    resets = {"linear_before_reset": s.bend(1, 0)} if operator == "GRU" else {}
    count = s.pick(1, 2 + (gates == 4))
    return s.several(operator, count, *inputs, hidden_size=hidden, direction=direction, **resets)[0]


STEPS = (
    *(reduction, reduction, reduction, reduction, ranking, softmax, softmax, running_sum),
    *(batch_norm, layer_norm, layer_norm, other_norm, matmul, matmul, matmul, gemm, gemm, einsum),
    recurrent,
)
