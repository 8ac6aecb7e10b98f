"""Free steps that slide a window: convolutions, pools and resizing."""

from typing import Any

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import Sketch

_IMAGE_RANKS = (4, 4, 4, 4, 4, 3, 3, 5)


def _window(s: Sketch, x: Value, dilates: bool) -> dict[str, Any]:
    """Each pad is smaller than the window, so that no window lies wholly in the padding."""
    sides = x.shape[2:]
    usual = s.pick(1, 2, 3, 3, 3, 5)
    kernel = [s.bend(min(usual, side), 1, 2, 4, 7, 9, min(side, 400)) for side in sides]
    stride, dilation = s.pick(1, 1, 2), s.pick(1, 1, 1, 1, 2) if dilates else 1
    window: dict[str, Any] = {
        "kernel_shape": kernel,
        "strides": [s.bend(stride, 1, 2, 3, 4, 8) for _ in sides],
    }
    if dilates:
        window["dilations"] = [s.bend(dilation, 2, 3, 6, 18) for _ in sides]
    padding = s.pick("same", "same", "none", "uneven")
    pads = [size // 2 if padding == "same" else 0 for size in kernel * 2]
    if padding == "uneven":
        pads = [s.pick(*range(min(size, 5))) for size in kernel * 2]
    automatic = s.bend("", "SAME_UPPER", "SAME_LOWER", "VALID")
    return window | ({"auto_pad": automatic} if automatic else {"pads": pads})


def _groups(s: Sketch, channels: int) -> tuple[int, int]:
    """The number of groups, and of output channels."""
    group = s.pick(1, 1, 1, channels, channels, s.divisor(channels))
    return group, s.channels() if group == 1 else group * s.pick(1, 1, 1, 2, 3)


def conv(s: Sketch) -> Value:
    x = s.take(_IMAGE_RANKS)
    window, (group, made) = _window(s, x, dilates=True), _groups(s, x.shape[1])
    if "pads" in window and (wide := s.bend(0, 2, 9, 17)):
        window["pads"] = [pad + wide for pad in window["pads"]]
    weights = s.weight(made, x.shape[1] // group, *window["kernel_shape"])
    return s.Conv(x, weights, s.weight(made) if s.pick(1, 1, 0) else None, group=group, **window)


def conv_transpose(s: Sketch) -> Value:
    x = s.take(_IMAGE_RANKS)
    window, (group, made) = _window(s, x, dilates=True), _groups(s, x.shape[1])
    if s.pick(False, False, True) and "pads" in window:
        window["output_padding"] = [s.pick(*range(each)) for each in window["strides"]]
    weights = s.weight(x.shape[1], made // group, *window["kernel_shape"])
    bias = s.weight(made) if s.pick(1, 0) else None
    return s.ConvTranspose(x, weights, bias, group=group, **window)


def pool(s: Sketch) -> Value:
    x, operator = s.take(_IMAGE_RANKS), s.pick("MaxPool", "AveragePool")
    window = _window(s, x, dilates=operator == "MaxPool" and s.bend(False, True))
    if s.opset >= 10 and "pads" in window:
        window["ceil_mode"] = s.pick(0, 0, 1)
    if operator == "AveragePool":
        window["count_include_pad"] = s.pick(0, 1)
    return s[operator](x, **window)


def global_pool(s: Sketch) -> Value:
    return s[s.pick("GlobalAveragePool", "GlobalMaxPool")](s.take(_IMAGE_RANKS))


def resize(s: Sketch) -> Value:
    x = s.take((4,), bent=(2, 3, 5))
    mode = s.pick("nearest", "nearest", "linear", "linear", "cubic")
    usual = s.pick(2, 2, 2, 0.5, 3, 1.5, 1)
    first = min(2, len(x.shape) - 1)
    scales = [1] * first + [s.bend(usual, 1, 2, 4, 0.5, 2.5) for _ in x.shape[first:]]
    grid = s.pick("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
    given: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": grid}
    if mode == "nearest":
        given["nearest_mode"] = s.bend("floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
    if s.pick(False, True):
        return s.Resize(x, [], scales, **given)
    sizes = [max(int(size * scale), 1) for size, scale in zip(x.shape, scales, strict=True)]
    unused: list[float] | None = [] if s.opset < 13 else None
    return s.Resize(x, unused, unused, sizes, **given)


def depth_and_space(s: Sketch) -> Value:
    x, block = s.take((4,)), s.pick(2, 2, 2, 3, 4, 1)
    if x.shape[1] % block**2 == 0:
        return s.DepthToSpace(x, blocksize=block, mode=s.pick("DCR", "CRD"))
    return s.SpaceToDepth(x, blocksize=block)


def local_response(s: Sketch) -> Value:
    return s.LRN(s.take((4,)), size=s.pick(1, 3, 5), alpha=s.pick(1e-4, 0.5))


def grid_sample(s: Sketch) -> Value:
    x = s.take((4,))
    grid = s.stored(s.rng.uniform(-1.2, 1.2, (x.shape[0], *s.shape(4)[2:], 2)))
    padding = s.pick("zeros", "border", "reflection")
    return s.GridSample(x, grid, align_corners=s.pick(0, 1), padding_mode=padding)


STEPS = (
    *(conv, conv, conv, conv, conv_transpose, conv_transpose, pool, pool, global_pool),
    *(resize, resize, depth_and_space, local_response, grid_sample),
)
