"""Operators that give the same elements another shape or order."""

from opmatrix import Graph, Value, family

LARGE_TRANSPOSE = "https://github.com/airockchip/rknn-toolkit2/issues/88"

Shape = tuple[int, ...]


@family(perm=[(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (0, 2, 1, 3), (1, 0, 2, 3), (2, 3, 0, 1)])
@family(perm=[(1, 0), (0, 2, 1), (2, 0, 1), (0, 1, 2, 3), (0, 2, 1, 3, 4), (0, 1, 3, 4, 2), None])
@family(perm=[(0, 1, 3, 2, 4, 5)])
@family(perm=[(0, 2, 3, 1)], opset=[9, 21])
def transpose(g: Graph, perm: Shape | None) -> Value:
    """Orders of axes at ranks 2 to 6, the order that changes nothing, and the default."""
    return g.Transpose(g.input(*(2, 3, 4, 5, 2, 3)[: len(perm) if perm else 4]), perm=perm)


@family(
    size=[(64, 128), (65, 128), (128, 128), (129, 128), (360, 640)],
    perm=[(0, 2, 3, 1), (0, 1, 3, 2)],
    report=LARGE_TRANSPOSE,
)
def transpose_size(g: Graph, size: Shape, perm: Shape) -> Value:
    """Transposing planes on both sides of 8192 and 16384 elements."""
    return g.Transpose(g.input(1, 3, *size), perm=perm)


@family(
    to=[(1, -1), (-1,), (0, 0, -1), (1, 6, 4, 5), (2, 2, 30), (1, 2, 2, 6, 5), (1, 120, 1, 1)],
    between=[False, True],
)
@family(to=[(0, -1)], between=[False], opset=[9, 14, 19, 21])
def reshape(g: Graph, to: Shape, between: bool) -> Value:
    """0 and -1 in a shape, alone and between nodes that an accelerator keeps in its own layout."""
    x = g.input(1, 4, 6, 5)
    if not between:
        return g.Reshape(x, to)
    return g.Tanh(g.Reshape(g.Conv(x, g.weight(4, 4, 1, 1)), to))


@family(opset=[9, 11, 13, 15])
def reshape_computed(g: Graph) -> Value:
    """`x.view(x.size(0), -1)`: a shape that is worked out by Shape, Gather and Concat."""
    x = g.Relu(g.input(2, 4, 3, 5))
    batch = g.Unsqueeze(g.Gather(g.Shape(x), 0), axes=[0])
    return g.Reshape(x, g.Concat(batch, [-1], axis=0))


@family(axis=[1, 0, 2, 4, -1])
@family(axis=[1], opset=[9, 21])
def flatten(g: Graph, axis: int) -> Value:
    """Flatten at each axis, both ends too."""
    return g.Flatten(g.input(2, 3, 4, 5), axis=axis)


@family(op=["Squeeze", "Unsqueeze"], axes=[(0,), (-2,), (0, 2)], opset=[11, 13])
@family(op=["Squeeze"], axes=[None], opset=[11, 13])
@family(op=["Unsqueeze"], axes=[(3, 1)], opset=[11, 21])
def squeeze(g: Graph, op: str, axes: Shape | None) -> Value:
    """Axes that are negative, unsorted or left out, as an attribute and as an input."""
    return g[op](g.input(*((1, 4, 1, 5) if op == "Squeeze" else (3, 4, 5))), axes=axes)


@family(mode=["DCR", "CRD"], block=[2, 3, 4], channels=[1, 3], pairs=True)
@family(mode=[None], block=[2], channels=[3], opset=[9])
def depth_to_space(g: Graph, mode: str | None, block: int, channels: int) -> Value:
    """Pixel shuffle in both orders of channels."""
    return g.DepthToSpace(g.input(1, channels * block**2, 3, 4), blocksize=block, mode=mode)


@family(block=[2, 3], channels=[1, 3])
def space_to_depth(g: Graph, block: int, channels: int) -> Value:
    """Folding blocks of pixels into channels."""
    return g.SpaceToDepth(g.input(1, channels, 6, 12), blocksize=block)


@family(repeats=[(1, 2, 1, 1), (1, 1, 2, 3), (2, 1, 1, 1), (1, 1, 1, 1), (3, 2)])
def tile(g: Graph, repeats: Shape) -> Value:
    """Repeating a tensor along each axis."""
    return g.Tile(g.input(*(1, 3, 4, 5)[-len(repeats) :]), repeats)


@family(source=[(1, 4, 1, 1), (5,), (6, 1)], to=[(1, 4, 6, 5), (2, 1, 1, 1)])
def expand(g: Graph, source: Shape, to: Shape) -> Value:
    """Broadcasting by itself, where the target may be smaller than the input on an axis."""
    return g.Expand(g.input(*source), to)


@family(stride=[1, 2], opset=[18])
def col2im(g: Graph, stride: int) -> Value:
    """Folding columns back into an image, summing where they overlap."""
    blocks = (4 // stride + 1) ** 2
    return g.Col2Im(g.input(1, 8, blocks), [6, 6], [2, 2], strides=[stride] * 2)


@family(opset=[10])
def reverse_sequence(g: Graph) -> Value:
    """Reversing each sequence of a batch up to its own length."""
    return g.ReverseSequence(g.input(4, 3, 5), [4, 2, 3], batch_axis=1, time_axis=0)


@family()
def transpose_then_wider_constant(g: Graph) -> Value:
    """A Transpose before a product with a constant of a higher rank."""
    turned = g.Transpose(g.input(2, 4, 17, 12), perm=[2, 0, 3, 1])
    return g.Mul(turned, g.rng.uniform(0.5, 1.5, (1, 17, 2, 12, 4)))


@family(then=["LogSoftmax", "Gather"], opset=[17])
def transpose_moved_past(g: Graph, then: str) -> Value:
    """A Transpose that a compiler moves behind a node whose axis is named from the end."""
    if then == "LogSoftmax":
        return g.LogSoftmax(g.Transpose(g.input(2, 17, 12), perm=[0, 2, 1]), axis=-1)
    return g.Gather(g.Transpose(g.input(1, 16, 7, 2), perm=[0, 2, 3, 1]), [7], axis=-1)


@family(opset=[18])
def transpose_then_pad_by_axes(g: Graph) -> Value:
    """A Transpose that a compiler moves behind a Pad with `axes`."""
    return g.Pad(g.Transpose(g.input(2, 9), perm=[1, 0]), [1, 0], None, [1], mode="constant")


@family()
def slice_between_transposes_3d(g: Graph) -> Value:
    """A Slice in a channels-last layout at rank 5."""
    last = g.Transpose(g.input(2, 6, 2, 3, 4), perm=[0, 2, 3, 4, 1])
    return g.Transpose(g.Slice(last, [0], [2], [3], [1]), perm=[0, 4, 1, 2, 3])


@family()
def repeated_heads(g: Graph) -> Value:
    """Expand and Reshape, as grouped attention repeats its heads, but at rank 3."""
    return g.Reshape(g.Expand(g.input(1, 12, 9), [1, 2, 12, 9]), [1, 24, 9])
