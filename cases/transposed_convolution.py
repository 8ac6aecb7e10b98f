"""ConvTranspose, by its attributes and sizes."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]

OUTPUT_SHAPE = "https://github.com/apache/tvm/pull/11076"
OUTPUT_PADDING = "https://github.com/apache/tvm/issues/18601"


@family(pad=[1, 4], suite="smoke")
@family(pad=[0, 2, 3])
def conv_transpose_pads(g: Graph, pad: int) -> Value:
    """ConvTranspose with pads on both sides of the kernel's size."""
    return g.ConvTranspose(g.input(1, 8, 12, 12), g.weight(8, 2, 3, 3), pads=[pad] * 4)


@family(
    kernel=[(2, 2), (3, 3), (4, 4), (1, 3)],
    stride=[(2, 2), (1, 1), (3, 2), (8, 8)],
    dilation=[1, 2],
    pads=[(0, 0, 0, 0), (1, 1, 1, 1), (0, 1, 1, 0)],
    extra=[0, 1],
    group=[1, 2, 4],
    where=lambda stride, extra: extra < min(stride),
    pairs=True,
    report=OUTPUT_PADDING,
)
def conv_transpose(
    g: Graph, kernel: Shape, stride: Shape, dilation: int, pads: Shape, extra: int, group: int
) -> Value:
    """Every pair of kernel, stride, dilation, pads, output padding and groups."""
    x, w = g.input(1, 4, 5, 6), g.weight(4, 4 // group, *kernel)
    steps = {"strides": stride, "dilations": [dilation] * 2}
    return g.ConvTranspose(
        x, w, g.weight(4), pads=pads, output_padding=[extra] * 2, group=group, **steps
    )


@family(mode=["SAME_UPPER", "SAME_LOWER", "VALID"], kernel=[3, 4])
def conv_transpose_auto_pad(g: Graph, mode: str, kernel: int) -> Value:
    """ConvTranspose that works out its own pads."""
    x, w = g.input(1, 4, 5, 6), g.weight(4, 2, kernel, kernel)
    return g.ConvTranspose(x, w, strides=[2, 2], auto_pad=mode)


@family(size=[(11, 13), (12, 14)], report=OUTPUT_SHAPE)
def conv_transpose_output_shape(g: Graph, size: Shape) -> Value:
    """ConvTranspose that is told its output's size: the natural one, and one pixel more."""
    x, w = g.input(1, 4, 5, 6), g.weight(4, 2, 3, 3)
    return g.ConvTranspose(x, w, strides=[2, 2], output_shape=size)


@family()
def transposed_conv_cropped(g: Graph) -> Value:
    """ConvTranspose whose `output_shape` is one row less than the stride gives."""
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "output_shape": [5, 8]}
    return g.ConvTranspose(g.input(2, 3, 3, 4), g.weight(3, 8, 2, 2), **window)


@family()
def transposed_conv_of_16385_channels(g: Graph) -> Value:
    """ConvTranspose with `output_padding`, over one channel more than a chip takes at once."""
    x = g.input(1, 16385, 2, 2)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 2], "pads": [1] * 4}
    weights = g.rng.uniform(-0.01, 0.01, (16385, 2, 2, 2))
    return g.ConvTranspose(x, weights, output_padding=[0, 1], **window)


@family()
def transposed_conv_1d_fed_bias(g: Graph) -> Value:
    """A 1-D ConvTranspose whose bias is an input."""
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    return g.ConvTranspose(g.input(1, 32, 3), g.weight(32, 16, 3), g.input(16), **window)
