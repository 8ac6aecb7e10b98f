"""Resize, and the other operators that sample an image."""

from typing import Any

from opmatrix import Graph, Value, family

VOLUME_SAMPLING = "https://github.com/NVIDIA/TensorRT/issues/4619"
NEAREST_ROUNDING = "https://github.com/apache/tvm/issues/19500"

Shape = tuple[int, ...]
MODES = ["nearest", "linear", "cubic"]


def resized(g: Graph, x: Value, **more: Any) -> Value:
    """Opsets 11 and 12 need an empty `roi` and `scales` where later ones leave them out."""
    if 11 <= g.opset < 13:
        more = {"roi": g.const([], "float32"), "scales": [], **more}
    y: Value = g.Resize(x, **more)
    return y


@family(mode=MODES, suite="smoke")
@family(mode=["nearest", "linear"], opset=[11, 18, 19])
def resize_double(g: Graph, mode: str) -> Value:
    """Doubling an image with each mode, and every other attribute at its default."""
    return g.Resize(g.input(1, 4, 6, 6), g.const([], "float32"), [1, 1, 2, 2], mode=mode)


@family(
    mode=["linear", "cubic"],
    grid=["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"],
    size=[(12, 16), (9, 12), (3, 4), (6, 24)],
    by=["scales", "sizes"],
    opset=[11, 13],
    pairs=True,
)
@family(mode=["linear"], grid=["half_pixel", "pytorch_half_pixel"], size=[(1, 5)], by=["sizes"])
@family(mode=["linear"], grid=["half_pixel_symmetric"], size=[(9, 12)], by=["scales"], opset=[19])
def resize(g: Graph, mode: str, grid: str, size: Shape, by: str) -> Value:
    """Each way to lay the new pixels over a 6×8 image: up, down, by a fraction, on one axis."""
    target = {"sizes": [1, 4, *size], "scales": [1, 1, size[0] / 6, size[1] / 8]}[by]
    x = g.input(1, 4, 6, 8)
    return resized(g, x, mode=mode, coordinate_transformation_mode=grid, **{by: target})


@family(
    rounding=["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"],
    grid=["asymmetric", "half_pixel"],
    scale=[2, 4, 0.5],
    pairs=True,
    report=NEAREST_ROUNDING,
)
def resize_nearest(g: Graph, rounding: str, grid: str, scale: float) -> Value:
    """Each rounding rule. Scales are powers of two, so that ties are exact in any float."""
    rules = {"nearest_mode": rounding, "coordinate_transformation_mode": grid}
    return resized(g, g.input(1, 4, 6, 8), scales=[1, 1, scale, scale], **rules)


@family(mode=["nearest", "linear"], source=[(1, 1), (5, 7)], scale=[3, 9, 32])
@family(mode=["linear"], source=[(5, 7)], scale=[1, 1.5])
@family(mode=["nearest", "linear"], source=[(160, 160), (180, 320)], scale=[2])
def resize_scale(g: Graph, mode: str, source: Shape, scale: float) -> Value:
    """Large and odd factors, from one pixel and from a large image."""
    x = g.input(values=g.rng.uniform(0, 1, (1, 2, *source)) * [[[1]], [[-1]]])
    return resized(g, x, scales=[1, 1, scale, scale], mode=mode)


@family(mode=["nearest", "linear"], shape=[(1, 4, 7), (1, 2, 3, 4, 5), (3, 2, 4, 5)])
def resize_rank(g: Graph, mode: str, shape: Shape) -> Value:
    """Doubling a signal, a volume and a batch of images."""
    return resized(g, g.input(*shape), scales=[1, 1, *[2] * (len(shape) - 2)], mode=mode)


RESIZE_OPTIONS: dict[str, dict[str, Any]] = {
    "antialias": {"mode": "linear", "sizes": [1, 4, 3, 4], "antialias": 1},
    "axes": {"mode": "linear", "sizes": [16, 9], "axes": [3, 2]},
    "aspect": {
        "mode": "linear",
        "sizes": [12, 20],
        "axes": [2, 3],
        "keep_aspect_ratio_policy": "not_larger",
    },
    "coefficient": {"mode": "cubic", "scales": [1, 1, 2, 2], "cubic_coeff_a": -0.5},
    "exclude": {"mode": "cubic", "scales": [1, 1, 2, 2], "exclude_outside": 1},
    "channels": {"mode": "nearest", "scales": [1, 2, 1, 1]},
    "crop": {
        "mode": "linear",
        "sizes": [1, 4, 4, 4],
        "roi": [0, 0, 0.25, 0.25, 1, 1, 0.75, 0.875],
        "coordinate_transformation_mode": "tf_crop_and_resize",
    },
}


@family(option=list(RESIZE_OPTIONS), opset=[18])
def resize_option(g: Graph, option: str) -> Value:
    """The attributes that few models use, and that a toolchain may silently ignore."""
    return resized(g, g.input(1, 4, 6, 8), **RESIZE_OPTIONS[option])


@family(scale=[2, 3], opset=[9, 10])
def upsample(g: Graph, scale: int) -> Value:
    """Repeating pixels before opset 11: Upsample, then the first Resize."""
    op = "Upsample" if g.opset < 10 else "Resize"
    return g[op](g.input(1, 4, 5, 6), [1, 1, scale, scale], mode="nearest")


@family(
    mode=MODES,
    padding=["zeros", "border", "reflection"],
    corners=[False, True],
    opset=[16, 20],
    where=lambda mode, padding: mode != "cubic" or padding == "zeros",
    pairs=True,
    report=VOLUME_SAMPLING,
)
@family(mode=["linear"], padding=["zeros"], corners=[False], dims=[3], opset=[20])
def grid_sample(g: Graph, mode: str, padding: str, corners: bool, dims: int = 2) -> Value:
    """Sampling at given points, some outside the image. Opset 20 renamed the modes."""
    side = 5
    # A quarter off a pixel's centre, the nearest pixel is never in doubt.
    shape = (1, *[4] * dims, dims)
    pixels = g.rng.integers(-1, side + 1, shape) + g.rng.choice([-0.25, 0.25], shape)
    points = 2 * pixels / (side - 1) - 1 if corners else (2 * pixels + 1) / side - 1
    name = f"bi{mode}" if g.opset < 20 and mode != "nearest" else mode
    x, grid = g.input(1, 3, *[side] * dims), g.input(values=points)
    return g.GridSample(x, grid, mode=name, padding_mode=padding, align_corners=int(corners))


@family(samples=[0, 2], opset=[10, 16])
def roi_align(g: Graph, samples: int) -> Value:
    """Cropping boxes to one size. Opset 16 moved the default grid by half a pixel."""
    x, boxes = g.input(1, 4, 10, 10), g.input(values=[[1.0, 1, 6, 8], [2.5, 1.5, 7.5, 5.5]])
    images = g.input(values=[0, 0], dtype="int64")
    return g.RoiAlign(x, boxes, images, output_height=3, output_width=3, sampling_ratio=samples)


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


@family(scale=[1.0, 0.0625], opset=[16])
def roi_align_of_one_column(g: Graph, scale: float) -> Value:
    """RoiAlign with as many samples as each box needs, also for a box of less than a pixel."""
    boxes = g.const([[1.0, 0.5, 20.0, 6.0], [4.5, 2.0, 9.0, 7.0]])
    x, images = g.input(3, 1, 8, 32), g.const([0, 2])
    return g.RoiAlign(x, boxes, images, output_height=3, output_width=1, spatial_scale=scale)
