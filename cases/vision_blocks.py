"""The blocks of convolutional networks and the heads of detectors."""

import numpy as np

from opmatrix import Graph, Value, family

BOX_HEAD = "https://github.com/airockchip/rknn-toolkit2/issues/163"


def conv(
    g: Graph, x: Value, filters: int, kernel: int = 1, stride: int = 1, group: int = 1
) -> Value:
    w, b = g.weight(filters, x.shape[1] // group, kernel, kernel), g.weight(filters)
    return g.Conv(x, w, b, strides=[stride] * 2, pads=[kernel // 2] * 4, group=group)


@family(stride=[1, 2], hw=[14, 15])
def residual_block(g: Graph, stride: int, hw: int) -> Value:
    """ResNet's basic block, with a plain shortcut or a strided one."""
    x = g.input(1, 8, hw, hw)
    y = conv(g, g.Relu(conv(g, x, 8, 3, stride)), 8, 3)
    return g.Relu(g.Add(y, x if stride == 1 else conv(g, x, 8, 1, stride)))


@family(stride=[1, 2], kernel=[3, 5], channels=[8, 10], opset=[10, 13], pairs=True)
def inverted_residual(g: Graph, stride: int, kernel: int, channels: int) -> Value:
    """MobileNetV2's block: expand, filter depthwise, project, and add when the size is kept."""
    x, wide = g.input(1, channels, 14, 14, low=-4, high=4), 3 * channels
    y = g.Clip(conv(g, x, wide), min=0, max=6)
    y = conv(g, g.Clip(conv(g, y, wide, kernel, stride, wide), min=0, max=6), channels)
    return g.Add(x, y) if stride == 1 else y


@family(groups=[2, 3], channels=[12, 18])
def channel_shuffle(g: Graph, groups: int, channels: int) -> Value:
    """ShuffleNet's Reshape, Transpose and Reshape, between two convolutions."""
    y = conv(g, g.input(1, channels, 5, 6), channels, group=groups)
    mixed = g.Transpose(g.Reshape(y, [1, groups, -1, 5, 6]), perm=[0, 2, 1, 3, 4])
    return conv(g, g.Reshape(mixed, y.shape), channels, 3, group=channels)


@family(hw=[16, 320, 640])
def yolo_focus(g: Graph, hw: int) -> Value:
    """YOLOv5's first layer: four strided slices of the image, joined and convolved."""
    x = g.input(1, 3, hw, hw)
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    phases = [g.Slice(x, corner, [hw, hw], [2, 3], [2, 2]) for corner in corners]
    return conv(g, g.Concat(*phases, axis=1), 2)


@family(hw=[13, 20])
def spatial_pyramid(g: Graph, hw: int) -> Value:
    """YOLO's SPPF: three 5×5 pools in a row, each also joined to the output."""
    levels = [conv(g, g.input(1, 8, hw, hw), 4)]
    for _ in range(3):
        levels.append(g.MaxPool(levels[-1], kernel_shape=[5, 5], pads=[2] * 4))
    return g.Concat(*levels, axis=1)


@family(hw=[4, 20], opset=[12, 17])
def yolo_anchor_head(g: Graph, hw: int) -> list[Value]:
    """YOLOv5's head, which decodes boxes against a grid and anchors at rank 5."""
    raw = g.Reshape(conv(g, g.input(1, 8, hw, hw), 3 * 7), [1, 3, 7, hw, hw])
    scores = g.Sigmoid(g.Transpose(raw, perm=[0, 1, 3, 4, 2]))
    xy, wh, classes = g.Split(scores, split=[2, 2, 3], axis=4, outputs=3)
    grid = np.stack(np.meshgrid(range(hw), range(hw)), axis=-1) - 0.5
    centres = g.Mul(g.Add(g.Mul(xy, 2), grid), 8)
    sizes = g.Mul(g.Pow(g.Mul(wh, 2), 2.0), g.rng.uniform(10, 30, (1, 3, 1, 1, 2)))
    # Scores stay apart from boxes, whose size would hide any error in them.
    boxes = g.Reshape(g.Concat(centres, sizes, axis=4), [1, -1, 4])
    return [boxes, g.Reshape(classes, [1, -1, 3])]


@family(anchors=[21, 2100, 8400], report=BOX_HEAD)
def yolo_distribution_head(g: Graph, anchors: int) -> Value:
    """YOLOv8's box head: the mean of a softmax over 16 bins, taken by a convolution."""
    bins = g.Reshape(g.input(1, 64, anchors, low=-4, high=4), [1, 4, 16, anchors])
    weights = g.Softmax(g.Transpose(bins, perm=[0, 2, 1, 3]), axis=1)
    return g.Reshape(g.Conv(weights, np.arange(16).reshape(1, 16, 1, 1)), [1, 4, anchors])


@family(maps=[(19, 10), (5, 3, 1)], opset=[11, 13])
def ssd_head(g: Graph, maps: tuple[int, ...]) -> list[Value]:
    """SSD's head: boxes and class scores from maps of several sizes, flattened and joined."""
    features = [g.input(1, 8, hw, hw) for hw in maps]

    def predict(width: int) -> Value:
        each = [g.Transpose(conv(g, x, 3 * width, 3), perm=[0, 2, 3, 1]) for x in features]
        return g.Concat(*(g.Reshape(y, [1, -1, width]) for y in each), axis=1)

    return [predict(4), g.Softmax(predict(5), axis=2)]


@family(mode=["nearest", "linear"], join=["Add", "Concat"])
def feature_pyramid(g: Graph, mode: str, join: str) -> Value:
    """A coarse map doubled and joined to a fine one, as in FPN and U-Net."""
    coarse = g.Resize(conv(g, g.input(1, 8, 5, 5), 4), scales=[1, 1, 2, 2], mode=mode)
    fine = conv(g, g.input(1, 6, 10, 10), 4)
    return conv(g, g.Add(coarse, fine) if join == "Add" else g.Concat(coarse, fine, axis=1), 4, 3)


@family(hw=[33, 65])
def atrous_pyramid(g: Graph, hw: int) -> Value:
    """DeepLab's ASPP: dilated branches beside a global pool that is stretched back out."""
    x = g.input(1, 4, hw, hw)
    branches = [g.Conv(x, g.weight(2, 4, 3, 3), dilations=[d, d], pads=[d] * 4) for d in (6, 18)]
    context = g.Resize(conv(g, g.GlobalAveragePool(x), 2), sizes=[1, 2, hw, hw], mode="linear")
    return conv(g, g.Concat(*branches, context, axis=1), 4)


@family(hw=[7, 28])
def spatial_attention(g: Graph, hw: int) -> Value:
    """CBAM's gate: the mean and maximum over channels weigh each pixel."""
    x = g.input(1, 8, hw, hw)
    summary = g.Concat(g.ReduceMean(x, axes=[1]), g.ReduceMax(x, axes=[1]), axis=1)
    return g.Mul(x, g.Sigmoid(conv(g, summary, 1, 7)))


@family(classes=[10, 1000], pooled=[True, False])
def classifier_head(g: Graph, classes: int, pooled: bool) -> Value:
    """From feature map to logits, where Flatten must undo the accelerator's layout."""
    y = g.Relu(conv(g, g.input(1, 8, 3, 3), 12))
    y = g.Flatten(g.GlobalAveragePool(y) if pooled else y)
    return g.Gemm(y, g.weight(classes, y.shape[1]), transB=1)


@family(dtype=["uint8", "float32"], size=[(8, 10), (224, 224)])
def image_preprocessing(g: Graph, dtype: str, size: tuple[int, int]) -> Value:
    """An NHWC image made NCHW and normalised inside the model."""
    x = g.input(1, *size, 3, dtype=dtype, low=0, high=255)
    planes = g.Transpose(g.Cast(x, to=1) if dtype == "uint8" else x, perm=[0, 3, 1, 2])
    return conv(g, g.Div(g.Sub(planes, [[[124]], [[116]], [[104]]]), 58), 4, 3, 2)


@family(axis=[0, 1])
def focus_joined_along(g: Graph, axis: int) -> Value:
    """YOLOv5's four strided slices, joined along the channels as usual, or along the batch."""
    x = g.input(1, 16, 8, 8)
    starts = [[0, 0], [1, 0], [0, 1], [1, 1]]
    return g.Concat(*(g.Slice(x, each, [8, 8], [2, 3], [2, 2]) for each in starts), axis=axis)
