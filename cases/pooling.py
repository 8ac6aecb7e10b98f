"""Pooling, by its attributes and sizes."""

import numpy as np

from opmatrix import Graph, Value, family

CEIL_MODE = "https://github.com/NVIDIA/TensorRT/issues/84"

Shape = tuple[int, ...]
POOLS = ["MaxPool", "AveragePool"]


@family(
    op=POOLS,
    kernel=[(2, 2), (3, 3), (5, 5), (3, 2)],
    stride=[(1, 1), (2, 2), (3, 3), (2, 1)],
    pads=[(0, 0, 0, 0), (1, 1, 1, 1), (0, 0, 1, 1), (1, 0, 0, 1)],
    channels=[4, 3, 17],
    pairs=True,
)
@family(op=POOLS, kernel=[(1, 1)], stride=[(1, 1), (2, 2)], pads=[(0, 0, 0, 0)], channels=[4])
def pool(g: Graph, op: str, kernel: Shape, stride: Shape, pads: Shape, channels: int) -> Value:
    """Every pair of window, stride, uneven pads and channel count."""
    return g[op](g.input(1, channels, 11, 12), kernel_shape=kernel, strides=stride, pads=pads)


@family(op=POOLS, opset=[9, 10, 11, 12, 19])
def pool_opset(g: Graph, op: str) -> Value:
    """ResNet's 3×3 pool at stride 2, at each opset that changed it."""
    return g[op](g.input(1, 4, 12, 12), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


@family(
    op=POOLS,
    hw=[7, 8],
    kernel=[2, 3],
    pad=[0, 1],
    where=lambda kernel, pad: pad < kernel - 1,
    report=CEIL_MODE,
)
@family(op=POOLS, hw=[8], kernel=[3], pad=[0], opset=[10, 19])
# Only from opset 22 does the spec say to drop a last window that starts in the padding.
@family(op=POOLS, hw=[5], kernel=[2], pad=[1], opset=[22])
def pool_ceil_mode(g: Graph, op: str, hw: int, kernel: int, pad: int) -> Value:
    """Rounding the output's size up, so that the last window hangs over the edge."""
    x = g.input(1, 4, hw, hw)
    return g[op](x, kernel_shape=[kernel] * 2, strides=[2, 2], pads=[pad] * 4, ceil_mode=1)


@family(
    op=POOLS, mode=["SAME_UPPER", "SAME_LOWER", "VALID"], kernel=[2, 3], stride=[1, 2], pairs=True
)
def pool_auto_pad(g: Graph, op: str, mode: str, kernel: int, stride: int) -> Value:
    """Padding left to the toolchain, where an odd total must go to the named side."""
    x = g.input(1, 4, 7, 8)
    return g[op](x, kernel_shape=[kernel] * 2, strides=[stride] * 2, auto_pad=mode)


@family(include=[False, True], pads=[(1, 1, 1, 1), (0, 0, 2, 2), (2, 2, 2, 2)], stride=[1, 2])
def avg_pool_count_pad(g: Graph, include: bool, pads: Shape, stride: int) -> Value:
    """Whether padding counts in the divisor. Inputs are positive, so that it shows."""
    x = g.input(1, 4, 7, 8, low=0)
    return g.AveragePool(
        x, kernel_shape=[3, 3], pads=pads, strides=[stride] * 2, count_include_pad=int(include)
    )


@family(kernel=[3, 5], stride=[1, 2])
def max_pool_negative(g: Graph, kernel: int, stride: int) -> Value:
    """Padded MaxPool of negative numbers, which shows a toolchain that pads with zeros."""
    x = g.input(1, 4, 8, 8, low=-2, high=-0.25)
    return g.MaxPool(x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[kernel // 2] * 4)


@family(op=POOLS, kernel=[7, 8, 9, 13, 17, 32], padded=[False, True], pairs=True)
def pool_kernel(g: Graph, op: str, kernel: int, padded: bool) -> Value:
    """Windows past what pooling hardware holds, side by side or sliding over padding."""
    height, width = (20, 20) if padded else (2 * kernel, 3 * kernel)
    # Large windows of plain noise all pool to the same value, so the noise lies on a slope.
    slope = np.linspace(-1, 1, width) + np.linspace(-0.5, 0.5, height)[:, None]
    x = g.input(
        values=g.rng.uniform(-0.25, 0.25, (1, 2, height, width)) + np.stack([slope, -slope])
    )
    placing = {"pads": [kernel // 2] * 4} if padded else {"strides": [kernel] * 2}
    return g[op](x, kernel_shape=[kernel] * 2, **placing)


@family(op=["MaxPool"], dims=[2, 3], suite="smoke")
@family(op=[*POOLS, "LpPool"], dims=[1, 3])
def pool_rank(g: Graph, op: str, dims: int) -> Value:
    """Pooling over one, two or three spatial axes."""
    x = g.input(1, 2, *(4, 6, 6)[-dims:])
    return g[op](x, kernel_shape=[2] * dims, strides=[2] * dims)


@family(op=["MaxPool"], dilation=[2], suite="smoke")
@family(op=[*POOLS, "LpPool"], dilation=[2, 3], opset=[19])
def pool_dilation(g: Graph, op: str, dilation: int) -> Value:
    """A pooling window with gaps in it."""
    return g[op](g.input(1, 4, 12, 12), kernel_shape=[2, 2], dilations=[dilation] * 2)


@family(op=POOLS, shape=[(3, 4, 6, 6), (1, 2, 2, 8194), (1, 8193, 2, 2), (8193, 1, 2, 2)])
@family(op=POOLS, shape=[(1, 2, 299, 299), (1, 2, 416, 416), (1, 1, 1080, 1920)])
def pool_size(g: Graph, op: str, shape: Shape) -> Value:
    """A 2×2 pool of many images, many channels, a long strip or a large image."""
    return g[op](g.input(*shape), kernel_shape=[2, 2], strides=[2, 2])


@family(
    op=["GlobalAveragePool", "GlobalMaxPool"],
    shape=[(1, 4, 9), (2, 5, 7, 7), (1, 4, 1, 300), (1, 2, 360, 640), (1, 4, 3, 4, 5)],
)
@family(op=["GlobalMaxPool"], shape=[(1, 4, 128, 128), (1, 4, 129, 129)])
@family(op=["GlobalLpPool"], shape=[(1, 4, 7, 7)])
def global_pool(g: Graph, op: str, shape: Shape) -> Value:
    """Global pools by rank, batch and oblong size."""
    return g[op](g.input(*shape, low=0))


@family(p=[1, 2, 3], opset=[11, 18])
def lp_pool(g: Graph, p: int) -> Value:
    """The norm of each window, where odd powers need the absolute value."""
    return g.LpPool(g.input(1, 4, 6, 6), kernel_shape=[2, 2], p=p)


@family()
def global_pool_of_many_channels(g: Graph) -> Value:
    """GlobalAveragePool over 65,536 channels, with a batch."""
    return g.GlobalAveragePool(g.input(2, 65536, 1, 2))


@family()
def max_pool_wider_than_its_map(g: Graph) -> Value:
    """The 5×5 pool of SPP on a map of 4×4, with more channels than a chip takes at once."""
    window = {"kernel_shape": [5, 5], "strides": [1, 1], "pads": [2] * 4}
    return g.MaxPool(g.input(1, 1025, 4, 4), **window)


@family()
def padded_max_pool_1d(g: Graph) -> Value:
    """A 1-D MaxPool of negative values, which a padding of zeros would replace."""
    x = g.input(9, 1, 4, low=-2, high=-1)
    return g.MaxPool(x, kernel_shape=[5], pads=[2, 2], strides=[1])


@family()
def padded_average_3d(g: Graph) -> Value:
    """A 3-D AveragePool that leaves its padding out of the count."""
    window = {"kernel_shape": [3, 3, 5], "strides": [1, 1, 1], "pads": [1, 1, 2] * 2}
    return g.AveragePool(g.input(1, 1, 3, 3, 8), count_include_pad=0, **window)


@family()
def same_average_3d(g: Graph) -> Value:
    """A 3-D AveragePool with `auto_pad`."""
    window = {"kernel_shape": [3, 3, 3], "strides": [2, 2, 2], "auto_pad": "SAME_UPPER"}
    return g.AveragePool(g.input(1, 2, 4, 5, 3), count_include_pad=1, **window)


@family()
def concat_then_sparse_max_pool(g: Graph) -> Value:
    """A MaxPool of one value with a stride of 24, which a compiler divides into several."""
    joined = g.Concat(g.input(4, 1, 24, 27), g.input(4, 1, 1, 27), axis=2)
    return g.MaxPool(joined, kernel_shape=[1, 1], strides=[24, 24], pads=[0] * 4)
