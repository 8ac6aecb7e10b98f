"""Conv and DeformConv, by their attributes and sizes."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]


@family(opset=[13, 11, 19], suite="smoke")
@family(opset=[9, 10, 12, 14, 15, 16, 17, 18, 20, 21])
def conv_relu(g: Graph) -> Value:
    """The commonest pair of nodes, at every opset. A toolchain that fails here is not set up."""
    return g.Relu(g.Conv(g.input(1, 8, 12, 12), g.weight(8, 8, 3, 3), pads=[1] * 4))


@family(
    kernel=[(3, 3), (1, 1), (2, 2), (5, 5), (1, 7)],
    stride=[(1, 1), (2, 2), (3, 1)],
    dilation=[1, 2],
    pads=[(0, 0, 0, 0), (1, 1, 1, 1), (0, 0, 1, 1), (2, 0, 1, 3)],
    group=[1, 2, 8],
    bias=[True, False],
    pairs=True,
)
def conv(
    g: Graph, kernel: Shape, stride: Shape, dilation: int, pads: Shape, group: int, bias: bool
) -> Value:
    """Every pair of kernel, stride, dilation, uneven pads, groups and bias."""
    x, w = g.input(1, 8, 14, 15), g.weight(8, 8 // group, *kernel)
    b = g.weight(8) if bias else None
    return g.Conv(x, w, b, strides=stride, dilations=[dilation] * 2, pads=pads, group=group)


@family(mode=["SAME_UPPER", "SAME_LOWER"], kernel=[2, 3], stride=[1, 2])
@family(mode=["VALID"], kernel=[3], stride=[2])
@family(mode=["SAME_UPPER"], kernel=[4], stride=[1], opset=[10, 11])
def conv_auto_pad(g: Graph, mode: str, kernel: int, stride: int) -> Value:
    """Padding left to the toolchain, where an odd total must go to the named side."""
    x, w = g.input(1, 4, 9, 10), g.weight(4, 4, kernel, kernel)
    return g.Conv(x, w, auto_pad=mode, strides=[stride] * 2)


@family(dilation=[2, 40], suite="smoke")
@family(dilation=[6, 16, 17, 32, 33])
def conv_dilation(g: Graph, dilation: int) -> Value:
    """Dilation with the padding that keeps the size, up to the width of a register field."""
    x, w = g.input(1, 8, 12, 12), g.weight(8, 8, 3, 3)
    return g.Conv(x, w, dilations=[dilation] * 2, pads=[dilation] * 4)


@family(kernel=[7, 11, 16, 17, 31, 32], group=[1, 4])
def conv_kernel(g: Graph, kernel: int, group: int) -> Value:
    """Large kernels, dense and depthwise."""
    x = g.input(1, 4, kernel + 3, kernel + 4)
    return g.Conv(x, g.weight(4, 4 // group, kernel, kernel), group=group)


@family(stride=[4, 7, 8, 9, 16], kernel=[1, 3])
def conv_stride(g: Graph, stride: int, kernel: int) -> Value:
    """Strides longer than the kernel, so that some pixels are never read."""
    x = g.input(1, 4, 3 * stride + 1, 3 * stride + 3)
    return g.Conv(x, g.weight(4, 4, kernel, kernel), strides=[stride] * 2)


@family(pad=[3, 7, 15, 16, 32], group=[1, 4])
def conv_pads(g: Graph, pad: int, group: int) -> Value:
    """Pads wider than the kernel, so that some outputs see only padding."""
    x, w = g.input(1, 4, 6, 6), g.weight(4, 4 // group, 3, 3)
    return g.Conv(x, w, g.weight(4), pads=[pad] * 4, group=group)


@family(inputs=[1, 3, 5, 17], filters=[1, 7, 33])
@family(inputs=[4096, 4097, 8193], filters=[4])
@family(inputs=[4], filters=[4096, 4097, 8193])
def conv_channels(g: Graph, inputs: int, filters: int) -> Value:
    """Channel counts off a multiple of 4, 8 or 16, and past what a weight buffer holds."""
    return g.Conv(g.input(1, inputs, 3, 4), g.weight(filters, inputs, 1, 1), g.weight(filters))


@family(group=[2, 3, 32], inputs=[1, 3, 4], filters=[1, 2, 5], stride=[1, 2], pairs=True)
def conv_groups(g: Graph, group: int, inputs: int, filters: int, stride: int) -> Value:
    """Grouped and depthwise convolutions, by the inputs and filters of each group."""
    x, w = g.input(1, group * inputs, 7, 8), g.weight(group * filters, inputs, 3, 3)
    return g.Conv(x, w, group=group, strides=[stride] * 2, pads=[1] * 4)


@family(size=[(1, 1), (1, 9), (9, 1), (5, 13), (2, 4097), (2, 8193), (8193, 2)])
@family(size=[(360, 640), (640, 640), (960, 960), (1080, 1920)])
def conv_resolution(g: Graph, size: Shape) -> Value:
    """One small convolution on thin strips and at the resolutions of cameras and detectors."""
    return g.Conv(g.input(1, 1, *size), g.weight(2, 1, 3, 3), pads=[1] * 4)


@family(batch=[2, 3, 17], group=[1, 4])
def conv_batch(g: Graph, batch: int, group: int) -> Value:
    """More than one image at a time."""
    x, w = g.input(batch, 4, 5, 6), g.weight(4, 4 // group, 3, 3)
    return g.Conv(x, w, g.weight(4), group=group)


@family(
    op=["Conv", "ConvTranspose"],
    dims=[1, 3],
    stride=[1, 2],
    dilation=[1, 2],
    group=[1, 2, 4],
    pairs=True,
)
def conv_rank(g: Graph, op: str, dims: int, stride: int, dilation: int, group: int) -> Value:
    """Convolutions over one spatial axis and over three."""
    x, w = g.input(1, 4, *(5, 6, 9)[-dims:]), g.weight(4, 4 // group, *[3] * dims)
    steps = {"strides": [stride] * dims, "dilations": [dilation] * dims}
    return g[op](x, w, pads=[1] * 2 * dims, group=group, **steps)


@family(op=["Conv", "ConvTranspose"], fed=["weight", "bias", "both"])
def conv_fed_weights(g: Graph, op: str, fed: str) -> Value:
    """Weights or bias that arrive at run time, as in trackers and dynamic heads."""
    x = g.input(1, 4, 8, 8)
    w = g.weight(4, 4, 3, 3) if fed == "bias" else g.input(4, 4, 3, 3, low=-0.3, high=0.3)
    return g[op](x, w, g.weight(4) if fed == "weight" else g.input(4))


@family(mask=[False, True], opset=[19])
def deform_conv(g: Graph, mask: bool) -> Value:
    """A convolution whose taps are moved by offsets from another tensor."""
    x, offsets = g.input(1, 4, 6, 6), g.input(1, 8, 5, 5)
    return g.DeformConv(
        x, g.weight(4, 4, 2, 2), offsets, mask=g.input(1, 4, 5, 5, low=0) if mask else None
    )


@family()
def conv_of_one_sample(g: Graph) -> Value:
    """A 1-D Conv of a signal of length 1, as in the gate of a 1-D squeeze and excitation."""
    return g.Conv(g.input(1, 3, 1), g.weight(17, 3, 1), g.weight(17), kernel_shape=[1], strides=[1])


@family(op=["Conv", "ConvTranspose"])
def same_padding_1d(g: Graph, op: str) -> Value:
    """A 1-D convolution with `auto_pad`, which a compiler turns into a 2-D one with `pads`."""
    window = {"kernel_shape": [2], "strides": [1], "dilations": [1], "auto_pad": "SAME_UPPER"}
    output: Value = g[op](g.input(1, 3, 16), g.weight(3, 3, 2), g.weight(3), **window)
    return output


@family(op=["Conv", "ConvTranspose"], fed=["W", "B"])
def grouped_conv_fed(g: Graph, op: str, fed: str) -> Value:
    """A grouped convolution whose weights or bias are an input."""
    x, shapes = g.input(1, 4, 6, 5), {"W": (4, 2, 3, 3), "B": (4,)}
    given = [(g.input if name == fed else g.weight)(*shape) for name, shape in shapes.items()]
    output: Value = g[op](x, *given, group=2, kernel_shape=[3, 3], strides=[1, 1])
    return output
