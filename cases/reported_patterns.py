"""Fused patterns from public bug reports, each beside the form that works."""

from opmatrix import Graph, Value, family

MIN_ON_THE_CPU = "https://github.com/airockchip/rknn-toolkit2/issues/482"
MEAN_BEFORE_NORM = "https://github.com/airockchip/rknn-toolkit2/issues/527"
CONSTANT_QUERY = "https://github.com/airockchip/rknn-toolkit2/issues/298"
SLOPE_OF_LOWER_RANK = "https://github.com/apache/tvm/issues/20148"


def stem(g: Graph) -> Value:
    x, weights = g.input(1, 3, 16, 16), g.weight(8, 3, 3, 3)
    return g.Conv(x, weights, kernel_shape=[3, 3], pads=[1] * 4)


@family(op=["Min", "Max", "Clip"], seen_on="rknn@2.3.2/rv1106", report=MIN_ON_THE_CPU)
def bounded_conv(g: Graph, op: str) -> Value:
    """A convolution that one number bounds, which as a Clip stays on the NPU."""
    y = stem(g)
    return g.Clip(y, max=0.25) if op == "Clip" else g[op](y, 0.25)


@family(keep=[0, 1], opset=[17, 18], seen_on="rknn@2.3.2/rk3588", report=MEAN_BEFORE_NORM)
def mean_then_layer_norm(g: Graph, keep: int) -> Value:
    """ConvNeXt's head: a mean over the image, which drops its axes or not, and a layer norm."""
    mean = g.ReduceMean(stem(g), axes=[2, 3], keepdims=keep)
    flat = g.Reshape(mean, [1, 8]) if keep else mean
    gain, shift = g.rng.uniform(0.5, 1.5, 8), g.weight(8)
    return g.LayerNormalization(flat, gain, shift, axis=-1, epsilon=1e-5)


@family(query=["constant", "input"], seen_on="rknn@2.5.0/rk3588", report=CONSTANT_QUERY)
def attention_pool(g: Graph, query: str) -> Value:
    """Attention with one query, which a model that pools by attention has learned as a constant."""
    x = g.input(1, 4, 16, 8)
    asked = g.weight(1, 4, 1, 8) if query == "constant" else g.input(1, 4, 1, 8)
    scores = g.MatMul(asked, g.Transpose(x, perm=[0, 1, 3, 2]))
    return g.MatMul(g.Softmax(scores, axis=-1), x)


@family(slope=[(4, 1, 1), (1, 4, 1, 1), (6,), (6, 1)], report=SLOPE_OF_LOWER_RANK)
def prelu_slope_rank(g: Graph, slope: tuple[int, ...]) -> Value:
    """A PRelu's slope of the input's rank or a lower one, which lines up from the last axis."""
    return g.PRelu(g.input(1, 4, 6, 6, low=-3, high=1), g.rng.uniform(0.1, 0.9, slope))


@family(classes=[2, 3, 4])
def few_classes(g: Graph, classes: int) -> Value:
    """A dense layer and a Softmax over so few classes that an NPU may not take it."""
    return g.Softmax(g.MatMul(g.input(1, 32), g.weight(32, classes)), axis=1)


@family(order=[(0, 1), (1, 0)], then=["Gemm", "MatMul"])
def transpose_then_product(g: Graph, order: tuple[int, int], then: str) -> Value:
    """A Transpose that does nothing or something, which a compiler folds into the product."""
    turned = g.Transpose(g.input(3, 4), perm=order)
    weights = g.weight(turned.shape[1], 5)
    return g.Gemm(turned, weights, g.weight(5)) if then == "Gemm" else g.MatMul(turned, weights)
