"""Pad, alone and before a pool that a compiler folds it into."""

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]

PADS = {
    "even": (0, 0, 1, 1, 0, 0, 1, 1),
    "uneven": (0, 0, 0, 3, 0, 0, 2, 1),
    "channels": (0, 1, 0, 0, 0, 2, 0, 0),
    "batch": (1, 0, 0, 0, 0, 0, 0, 0),
    "crop": (0, 0, -1, 2, 0, 0, 1, -2),
    "wide": (0, 0, 17, 17, 0, 0, 17, 17),
}


@family(mode=["constant", "reflect", "edge"], pads=["even", "uneven", "channels"], opset=[10, 13])
@family(mode=["constant", "edge"], pads=["batch", "wide"])
@family(mode=["constant"], pads=["crop"], opset=[11, 18])
@family(mode=["wrap"], pads=["even", "uneven"], opset=[19])
def pad(g: Graph, mode: str, pads: str) -> Value:
    """Each mode, on pixels, channels and the batch, and negative pads that crop."""
    return g.Pad(g.input(1, 4, 5, 6), pads=PADS[pads], mode=mode)


@family(rank=[2, 3, 4, 5], opset=[13])
@family(rank=[4], opset=[9, 18, 21])
def pad_value(g: Graph, rank: int) -> Value:
    """A fill that is not zero: an attribute at first, then an input, then with `axes`."""
    x = g.input(*(2, 3, 4, 5, 3)[:rank])
    if g.opset >= 18:
        return g.Pad(x, [1, 2], 1.5, [-1])
    pads = [*[0] * (rank - 1), 1, *[0] * (rank - 1), 2]
    return g.Pad(x, pads=pads, value=1.5) if g.opset < 11 else g.Pad(x, pads, 1.5)


@family(size=[(3, 4), (7, 4)], opset=[18])
def center_crop_pad(g: Graph, size: Shape) -> Value:
    """Cropping or padding about the centre, an operator defined as a function."""
    return g.CenterCropPad(g.input(1, 3, 5, 6), size, axes=[2, 3])


@family(opset=[18])
def pad_by_axes_in_edge_mode(g: Graph) -> Value:
    """Pad in mode `edge`, of the one axis that `axes` names."""
    return g.Pad(g.input(1, 1, 6, 4), [0, 1], None, [-1], mode="edge")


@family()
def pad_channels_at_rank3(g: Graph) -> Value:
    """A Pad of both the channels and the length of a signal."""
    return g.Pad(g.input(1, 1, 4), pads=[0, 1, 1, 0, 1, 2])


@family()
def pad_channels_then_pool(g: Graph) -> Value:
    """A Pad of the channels too, which can't be folded into the MaxPool after it."""
    padded = g.Pad(g.input(1, 8, 9, 8), [0, 1, 0, 1, 0, 0, 1, 1], mode="constant")
    return g.Relu(g.MaxPool(padded, kernel_shape=[3, 3], strides=[2, 2], pads=[0] * 4))


@family(opset=[9])
def pad_wider_than_the_window(g: Graph) -> Value:
    """A Pad that, folded into the AveragePool after it, is wider than the window."""
    padded = g.Pad(g.input(1, 4, 16, 3), pads=[0, 0, 2, 1, 0, 0, 2, 1], mode="constant")
    return g.AveragePool(padded, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4)


@family()
def pad_then_max_pool_3d(g: Graph) -> Value:
    """A Pad that a compiler folds into a 3-D MaxPool as if it were a 2-D one."""
    padded = g.Pad(g.input(1, 5, 2, 4, 3), [0, 0, 0, 0, 0, 0, 0, 0, 1, 0], mode="reflect")
    return g.MaxPool(padded, kernel_shape=[1, 3, 1], strides=[1] * 3, pads=[0, 1, 0, 0, 1, 0])


@family()
def pad_of_one_value_then_pool(g: Graph) -> Value:
    """A Pad of the channels of a signal, before a global average."""
    return g.GlobalAveragePool(g.Pad(g.input(1, 1, 1), [0, 1, 2, 0, 1, 1]))
