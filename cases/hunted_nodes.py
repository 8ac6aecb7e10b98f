"""Single nodes in which `opmatrix fuzz` found a fault, one family for each root cause."""

import numpy as np

from opmatrix import Graph, Value, family


@family(opset=[14])
def gru_layout(g: Graph) -> Value:
    """A GRU with its default `layout` written out."""
    weights = g.weight(1, 24, 3), g.weight(1, 24, 8), g.weight(1, 48)
    return g.GRU(g.input(3, 5, 3), *weights, hidden_size=8, layout=0, linear_before_reset=1)


@family()
def global_pool_of_many_channels(g: Graph) -> Value:
    """GlobalAveragePool over 65,536 channels, with a batch."""
    return g.GlobalAveragePool(g.input(2, 65536, 1, 2))


@family(op=["Softmax", "Hardmax", "LpNormalization"], opset=[11])
def along_the_batch(g: Graph, op: str) -> Value:
    """The first axis, named from the end."""
    output: Value = g[op](g.input(3, 4), axis=-2)
    return output


@family(op=["ReduceLogSum", "ReduceLogSumExp"], opset=[18])
def reduce_nothing_but_the_log(g: Graph, op: str) -> Value:
    """With `noop_with_empty_axes`, nothing is summed, but the logarithm is still taken."""
    output: Value = g[op](g.input(3, 5, low=0.5, high=2), noop_with_empty_axes=1, keepdims=0)
    return output


@family(opset=[18])
def resize_last_axis(g: Graph) -> Value:
    """Resize with one scale, for the axis that `axes` names from the end."""
    return g.Resize(g.input(1, 4, 4, 2), scales=[2.0], axes=[-1], mode="nearest")


@family(op=["Resize", "GridSample"], opset=[16])
def corners_of_one_pixel(g: Graph, op: str) -> Value:
    """Aligned corners on an axis of length 1, where the usual formula divides by zero."""
    x, grid = g.input(1, 3, 2, 1), "align_corners"
    if op == "Resize":
        return g.Resize(x, sizes=[1, 3, 4, 1], mode="linear", coordinate_transformation_mode=grid)
    points = g.rng.uniform(-1, 1, (1, 4, 4, 2)).astype("float32")
    return g.GridSample(x, g.const(points), align_corners=1, padding_mode="reflection")


@family()
def one_hot_depth_in_a_vector(g: Graph) -> Value:
    """OneHot whose depth is a vector of one value, and not a scalar."""
    return g.OneHot(g.input(6, dtype="int64", low=0, high=3), g.const([4]), g.const([0.0, 1.0]))


@family(opset=[17])
def layer_norm_statistics(g: Graph) -> tuple[Value, ...]:
    """LayerNormalization with its optional outputs, the mean and the inverse deviation."""
    x, gain = g.input(1, 8, 2, 16), g.rng.uniform(0.5, 1.5, 16)
    return g.LayerNormalization(x, gain, axis=-1, epsilon=1e-5, outputs=3)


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


@family(opset=[18])
def gather_elements_last_axis(g: Graph) -> Value:
    """GatherElements with constant indices, along the last axis named from the end."""
    return g.GatherElements(
        g.input(1, 2, 6, 2), g.const(g.rng.integers(0, 2, (1, 2, 6, 2))), axis=-1
    )


@family()
def transposed_conv_cropped(g: Graph) -> Value:
    """ConvTranspose whose `output_shape` is one row less than the stride gives."""
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "output_shape": [5, 8]}
    return g.ConvTranspose(g.input(2, 3, 3, 4), g.weight(3, 8, 2, 2), **window)


@family()
def max_pool_wider_than_its_map(g: Graph) -> Value:
    """The 5×5 pool of SPP on a map of 4×4, with more channels than a chip takes at once."""
    window = {"kernel_shape": [5, 5], "strides": [1, 1], "pads": [2] * 4}
    return g.MaxPool(g.input(1, 1025, 4, 4), **window)


@family(op=["GRU", "LSTM"])
def recurrent_of_one_unit(g: Graph, op: str) -> Value:
    """A recurrent layer with a hidden size of 1, and its first state as an input."""
    rows, x = 3 if op == "GRU" else 4, g.input(3, 1, 6)
    weights = g.weight(1, rows, 6), g.weight(1, rows, 1), g.weight(1, 2 * rows)
    states = [g.input(1, 1, 1) for _ in range(rows - 2)]
    output: Value = g[op](x, *weights, None, *states, hidden_size=1)
    return output


@family(opset=[18])
def pad_by_axes_in_edge_mode(g: Graph) -> Value:
    """Pad in mode `edge`, of the one axis that `axes` names."""
    return g.Pad(g.input(1, 1, 6, 4), [0, 1], None, [-1], mode="edge")


@family(mask=["scalar", "map"], opset=[17])
def where_constant_mask(g: Graph, mask: str) -> Value:
    """Where with a constant mask that broadcasts, between an input and a constant or a value."""
    if mask == "scalar":
        return g.Where(g.const(False, "bool"), g.input(2, 6, 2, 3), g.weight(2, 6, 2, 3))
    chosen = g.const(g.rng.random((17, 16)) < 0.5, "bool")
    return g.Where(chosen, g.input(3, 6, 17, 16), g.input(1, 1, 1, 1))


@family(scale=[1.0, 0.0625], opset=[16])
def roi_align_of_one_column(g: Graph, scale: float) -> Value:
    """RoiAlign with as many samples as each box needs, also for a box of less than a pixel."""
    boxes = g.const([[1.0, 0.5, 20.0, 6.0], [4.5, 2.0, 9.0, 7.0]])
    x, images = g.input(3, 1, 8, 32), g.const([0, 2])
    return g.RoiAlign(x, boxes, images, output_height=3, output_width=1, spatial_scale=scale)


@family()
def transposed_conv_of_16385_channels(g: Graph) -> Value:
    """ConvTranspose with `output_padding`, over one channel more than a chip takes at once."""
    x = g.input(1, 16385, 2, 2)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 2], "pads": [1] * 4}
    weights = g.rng.uniform(-0.01, 0.01, (16385, 2, 2, 2))
    return g.ConvTranspose(x, weights, output_padding=[0, 1], **window)


@family(opset=[14])
def slice_every_axis_from_the_end(g: Graph) -> Value:
    """Slice of all four axes, named from the end, with a step on one of them."""
    starts, ends = [1, 7, 1, 0], [-1, 2**63 - 1, 4, 4]
    return g.Slice(g.input(3, 8, 9, 4), starts, ends, [-4, -3, -2, -1], [1, 1, 2, 1])


@family(opset=[15])
def one_hot_of_one_class(g: Graph) -> Value:
    """OneHot with a depth of 1, along the first axis named from the end."""
    classes = g.input(values=[[0, 2, 0, 1]], dtype="int64")
    return g.OneHot(classes, 1, g.const([-1.0, 2.0]), axis=-3)
