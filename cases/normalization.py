"""The normalizations, as one operator and spelled out."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]


def gains(g: Graph, *shape: int) -> Value:
    return g.const(g.rng.uniform(0.5, 1.5, shape), "float32")


@family(shape=[(1, 4, 6, 5), (3, 5), (2, 5, 7), (1, 3, 2, 4, 5)], epsilon=[None, 0.5])
@family(shape=[(1, 4, 6, 5)], epsilon=[None], opset=[9, 14, 15])
def batch_norm(g: Graph, shape: Shape, epsilon: float | None) -> Value:
    """BatchNormalization with no convolution to fold into, by rank, epsilon and opset."""
    n = shape[1]
    statistics = gains(g, n), g.weight(n), g.weight(n), gains(g, n)
    return g.BatchNormalization(g.input(*shape), *statistics, epsilon=epsilon)


@family(
    shape=[
        (1, 4, 6, 5),
        (2, 3, 9),
        (2, 5, 4, 4),
        (1, 2, 3, 4, 5),
        (1, 2, 224, 224),
        (1, 2, 513, 513),
    ]
)
def instance_norm(g: Graph, shape: Shape) -> Value:
    """InstanceNormalization by rank, and over planes whose sum of squares passes fp16."""
    x = g.input(*shape, low=-3, high=3)
    return g.InstanceNormalization(x, gains(g, shape[1]), g.weight(shape[1]))


@family(
    shape=[(1, 5, 16), (3, 10), (2, 4, 3, 7), (1, 4, 768)],
    axis=[-1, -2],
    bias=[True, False],
    opset=[17],
    pairs=True,
)
def layer_norm(g: Graph, shape: Shape, axis: int, bias: bool) -> Value:
    """LayerNormalization as one operator, over one axis or two, with and without its bias."""
    shift = g.weight(*shape[axis:]) if bias else None
    return g.LayerNormalization(g.input(*shape), gains(g, *shape[axis:]), shift, axis=axis)


@family(form=["layer", "rms"], shape=[(1, 5, 16), (1, 8, 4, 5)], axis=[-1, 1], pairs=True)
@family(form=["layer", "rms"], shape=[(1, 5, 16)], axis=[-1], opset=[11, 18])
def norm_spelled_out(g: Graph, form: str, shape: Shape, axis: int) -> Value:
    """Layer and RMS norm as exporters spell them, which compilers match and fuse."""
    x = g.input(*shape, low=-2, high=3)
    if form == "layer":
        x = g.Sub(x, g.ReduceMean(x, axes=[axis]))
    spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=[axis]), 1e-5))
    along = (shape[axis], *[1] * len(shape[axis:][1:]))
    scaled = g.Mul(g.Div(x, spread), gains(g, *along))
    return g.Add(scaled, g.weight(*along)) if form == "layer" else scaled


@family(groups=[1, 2, 8], opset=[13, 21])
def group_norm(g: Graph, groups: int) -> Value:
    """Group norm: InstanceNormalization between two Reshapes, and one operator at opset 21."""
    x = g.input(1, 8, 4, 5)
    if g.opset >= 21:
        return g.GroupNormalization(x, gains(g, 8), g.weight(8), num_groups=groups)
    y = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), [1] * groups, [0] * groups)
    return g.Add(g.Mul(g.Reshape(y, x.shape), gains(g, 8, 1, 1)), g.weight(8, 1, 1))


@family(p=[1, 2], axis=[1, -1])
def lp_norm(g: Graph, p: int, axis: int) -> Value:
    """Scaling vectors to unit length."""
    return g.LpNormalization(g.input(1, 6, 4, 8), p=p, axis=axis)


@family(shape=[(2, 128), (1, 8, 4, 5)])
def l2_normalize(g: Graph, shape: Shape) -> Value:
    """The last step of an embedding network, as PyTorch exports it."""
    x = g.input(*shape)
    return g.Div(x, g.Expand(g.Clip(g.ReduceL2(x, axes=[1]), min=1e-4), shape))


@family(size=[3, 5], beta=[0.75, 0.5])
def local_response_norm(g: Graph, size: int, beta: float) -> Value:
    """AlexNet's LRN, with an alpha large enough to matter."""
    return g.LRN(g.input(1, 8, 4, 5, low=-2, high=2), size=size, alpha=1, beta=beta)


@family(axes=[(0, 2, 3), (2, 3)])
def mean_variance_norm(g: Graph, axes: Shape) -> Value:
    """An operator that ONNX defines as a function of others."""
    return g.MeanVarianceNormalization(g.input(2, 4, 4, 5), axes=axes)


@family(subtracts=["mean", "input"], opset=[18])
def spelled_out_norm(g: Graph, subtracts: str) -> Value:
    """A layer norm in single nodes, and its negative, which looks the same to a careless fusion."""
    x = g.input(1, 6, 16)
    mean = g.ReduceMean(x, axes=[-1], keepdims=1)
    centred = g.Sub(x, mean) if subtracts == "mean" else g.Sub(mean, x)
    variance = g.ReduceMean(g.Mul(centred, centred), axes=[-1], keepdims=1)
    return g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))


@family()
def negated_norm_with_a_gain(g: Graph) -> Value:
    """All nine nodes of a layer norm, but with `mean - x`, which a fusion must not overlook."""
    x = g.input(1, 4, 4, 16)
    centred = g.Sub(g.ReduceMean(x, axes=[-1], keepdims=1), x)
    variance = g.ReduceMean(g.Pow(centred, 2.0), axes=[-1], keepdims=1)
    normed = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(normed, g.rng.uniform(0.5, 1.5, 16)), g.weight(16))


@family(opset=[17])
def rms_norm_with_one_shift(g: Graph) -> Value:
    """A spelled-out RMS norm with a gain for each value, and one shift for all."""
    x = g.input(1, 3, 8)
    root = g.Sqrt(g.ReduceMean(g.Mul(x, x), axes=[-1], keepdims=1))
    return g.Add(g.Mul(g.Div(x, root), g.rng.uniform(0.5, 1.5, 8)), [-0.75])


@family(opset=[17])
def layer_norm_statistics(g: Graph) -> tuple[Value, ...]:
    """LayerNormalization with its optional outputs, the mean and the inverse deviation."""
    x, gain = g.input(1, 8, 2, 16), g.rng.uniform(0.5, 1.5, 16)
    return g.LayerNormalization(x, gain, axis=-1, epsilon=1e-5, outputs=3)


@family()
def batch_norm_fed_scale(g: Graph) -> Value:
    """BatchNormalization whose scale is an input."""
    x, scale = g.input(1, 3, 5), g.input(3, low=0.5, high=1.5)
    variance = g.rng.uniform(0.5, 2, 3)
    return g.BatchNormalization(x, scale, g.weight(3), g.weight(3), variance, epsilon=1e-5)


@family(opset=[19])
def norm_of_a_mean(g: Graph) -> Value:
    """BatchNormalization after a mean over all axes, which keeps them."""
    mean = g.ReduceMean(g.input(1, 1, 4, low=0.5), keepdims=1, noop_with_empty_axes=0)
    return g.BatchNormalization(mean, [0.75], [0.5], [-0.5], [0.875], epsilon=1e-5)
