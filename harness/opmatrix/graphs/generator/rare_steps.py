"""Free steps with the operators and attributes that few models have, and importers seldom test."""

import math

import numpy as np
import onnx

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import SOME_AXES, TWO_AXES_OR_MORE, Sketch


def rare_function(s: Sketch) -> Value:
    operator = s.pick("Sinh", "Cosh", "Asinh", "Asin", "Acos", "Atanh", "Tan", "Gelu")
    x = s.take(any_type=True)
    if operator == "Gelu":
        return s.Gelu(x, approximate=s.pick("none", "tanh"))
    is_bounded = operator in ("Asin", "Acos", "Atanh", "Tan")
    return s[operator](s.Mul(s.Sigmoid(x), 0.75) if is_bounded else x)


def tuned_activation(s: Sketch) -> Value:
    operator, given = s.pick(
        ("ThresholdedRelu", {"alpha": s.pick(0.25, -0.5, 1)}),
        ("Shrink", {"lambd": s.pick(0.25, 1), "bias": s.pick(0, 0.5)}),
        ("Selu", {"alpha": s.pick(1, 2), "gamma": s.pick(1, 0.5)}),
        ("Celu", {"alpha": s.pick(0.5, 2)}),
        ("HardSigmoid", {"alpha": s.pick(0.5, -1), "beta": s.pick(0, 0.75)}),
    )
    return s[operator](s.take(exact=operator in ("ThresholdedRelu", "Shrink")), **given)


def integer_arithmetic(s: Sketch) -> Value:
    x = s.take(any_type=True, exact=True, types=("int32", "int64", "int8", "uint8", "uint32"))
    match s.pick("Mod", "Mod", "BitShift", "BitwiseNot", "BitwiseAnd", "BitwiseOr", "Pow"):
        case "Mod":
            divisor = s.stored(s.pick(2, 3, -3 if x.dtype.kind != "u" else 4), x.dtype)
            return s.Mod(x, divisor, fmod=1 if x.dtype.kind == "f" else s.pick(0, 1))
        case "BitShift":
            return s.BitShift(x, s.stored(1, x.dtype), direction=s.pick("LEFT", "RIGHT"))
        case "BitwiseNot":
            return s.BitwiseNot(x)
        case "Pow":
            return s.Pow(x, s.stored(s.pick(2, 3, 0), s.pick(x.dtype.name, "int64", "float32")))
        case operator:
            return s[operator](x, s.other(x))


def fed_bounds(s: Sketch) -> Value:
    x = s.take(any_type=True)
    low, high = (s.pick(s.fed(np.array(bound, x.dtype)), bound, None) for bound in (0, 1))
    return s.Clip(x, low, high)


def hard_choice(s: Sketch) -> Value:
    x = s.take(SOME_AXES, exact=True, any_type=True)
    axis = s.axis(x)
    match s.pick("Hardmax", "last", "indices"):
        case "Hardmax":
            return s.Hardmax(x, axis=axis)
        case "last":
            operator = s.pick("ArgMax", "ArgMin")
            return s[operator](x, axis=axis, keepdims=s.pick(0, 1), select_last_index=1)
    indices = s.several("TopK", 2, x, [s.pick(1, x.shape[axis])], axis=axis)[1]
    return s.GatherElements(x, indices, axis=axis)


def one_hot(s: Sketch) -> Value:
    depth, shape = s.pick(1, 4, 9), s.shape(s.pick(1, 2, 3))
    indices = s.fed(
        s.rng.integers(s.bend(0, -depth), depth, shape).astype(s.pick("int64", "int32"))
    )
    values = s.stored(s.pick([0, 1], [-1, 2]), s.pick("float32", "float32", "int64"))
    axis = s.pick(*range(-len(shape) - 1, len(shape) + 1))
    return s.OneHot(indices, s.pick(depth, [depth]), values, axis=axis)


def scatter_each(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axis, shape = s.axis(x), list(x.shape)
    shape[axis] = 1
    indices = s.stored(s.rng.integers(s.bend(0, -x.shape[axis]), x.shape[axis], shape), "int64")
    reduction = s.pick(None, None, "add", "mul", "max") if s.opset >= 16 else None
    operator = "ScatterElements" if s.opset >= 11 else "Scatter"
    return s[operator](x, indices, s.feed(tuple(shape), x.dtype), axis=axis, reduction=reduction)


def gather_by_batch(s: Sketch) -> Value:
    x = s.take(TWO_AXES_OR_MORE, any_type=True)
    batches = s.pick(*range(1, len(x.shape)))
    size = x.shape[batches]
    places = s.rng.integers(s.bend(0, -size), size, (*x.shape[:batches], s.pick(1, 3), 1))
    return s.GatherND(x, s.stored(places, "int64"), batch_dims=batches)


def rare_pool(s: Sketch) -> Value:
    kind = s.pick("LpPool", "GlobalLpPool", "dilated", "indices", "roi")
    x = s.take((4, 4, 3, 5), exact=kind == "indices")
    sides, side = len(x.shape) - 2, s.pick(1, 2, 2, 3)
    window = {"kernel_shape": [side] * sides, "strides": [s.pick(1, side)] * sides}
    match kind:
        case "LpPool":
            return s.LpPool(x, p=s.pick(1, 2, 3), pads=[s.pick(0, side // 2)] * 2 * sides, **window)
        case "GlobalLpPool":
            return s.GlobalLpPool(x, p=s.pick(1, 2))
        case "dilated":
            return s.AveragePool(x, dilations=[2] * sides, **window)
        case "indices":
            pooled, indices = s.several("MaxPool", 2, x, **window)
            return s.MaxUnpool(pooled, indices, **window) if s.pick(True, False) else pooled
    boxes = s.stored(np.sort(s.rng.uniform(0, min(x.shape[2:]), (3, 4))))
    sizes = {"output_height": side, "output_width": s.pick(1, 4), "sampling_ratio": s.pick(0, 2)}
    return s.RoiAlign(x, boxes, [0, 0, x.shape[0] - 1], spatial_scale=s.pick(1, 0.5), **sizes)


def rare_resize(s: Sketch) -> Value:
    x, mode, scale = s.take((4,), bent=(3, 5)), s.pick("nearest", "linear"), s.pick(2, 2, 3, 0.5)
    sides = len(x.shape) - 2
    scales = s.graph.const([1, 1, *[scale] * sides], "float32")
    if s.opset < 11:  # These opsets don't say where a linear mode puts its samples.
        return s["Upsample" if s.opset < 10 else "Resize"](x, scales, mode="nearest")
    match s.pick("axes", "aspect", "symmetric", "outside"):
        case "axes":
            axes = s.pick([2], [-1], list(range(2, 2 + sides))[::-1])
            return s.Resize(x, None, [scale] * len(axes), mode=mode, axes=axes)
        case "aspect":
            policy, axes = s.pick("not_larger", "not_smaller"), list(range(2, 2 + sides))
            return s.Resize(x, sizes=[6] * sides, axes=axes, keep_aspect_ratio_policy=policy)
        case "symmetric":
            grid = "half_pixel_symmetric" if s.opset >= 19 else "tf_half_pixel_for_nn"
            return s.Resize(x, [], scales, coordinate_transformation_mode=grid)
    return s.Resize(x, [], scales, mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)


def rare_pad(s: Sketch) -> Value:
    x = s.take(SOME_AXES, any_type=True)
    axes = s.axes(x)
    if s.pick(True, False, False):
        return s.CenterCropPad(x, [s.pick(1, 4, 7) for _ in axes], axes=axes)
    mode = s.pick("constant", "edge", "wrap" if s.opset >= 19 else "constant")
    return s.Pad(x, [s.pick(0, 1) for _ in axes * 2], axes=axes, mode=mode)


def even_split(s: Sketch) -> Value:
    x, count = s.take(SOME_AXES, any_type=True), s.pick(1, 2, 3)
    given = count if s.opset >= 18 else None
    return s.pick(*s.several("Split", count, x, axis=s.axis(x), num_outputs=given))


def rare_reduction(s: Sketch) -> Value:
    operator = s.pick("Sum", "Mean", "Max", "Prod", "L2", "SumSquare", "LogSum", "LogSumExp")
    x = s.take(positive=operator == "LogSum")
    if s.pick(True, False):
        return s[f"Reduce{operator}"](x, axes=s.axes(x) if x.shape else None, keepdims=s.pick(0, 1))
    axes = s.pick(None, np.zeros(0, np.int64))
    return s[f"Reduce{operator}"](x, axes, noop_with_empty_axes=s.pick(0, 1), keepdims=s.pick(0, 1))


def rare_norm(s: Sketch) -> Value:
    x = s.take((4, 4, 3, 5))
    match s.pick("group", "variance", "statistics"):
        case "group":
            groups = s.divisor(x.shape[1])
            size = x.shape[1] if s.opset >= 21 else groups
            return s.GroupNormalization(x, s.weight(size), s.weight(size), num_groups=groups)
        case "variance":
            return s.MeanVarianceNormalization(x, axes=[s.pick(0, 1), *range(2, len(x.shape))])
    return s.several("LayerNormalization", s.pick(2, 3), x, s.weight(x.shape[-1]))[0]


def sized_conv_transpose(s: Sketch) -> Value:
    x, stride, side = s.take((4, 3)), s.pick(2, 3), s.pick(2, 3, 4)
    sides = len(x.shape) - 2
    sizes = [(size - 1) * stride + side - s.pick(0, 1, 2) for size in x.shape[2:]]
    window = {"kernel_shape": [side] * sides, "strides": [stride] * sides, "output_shape": sizes}
    return s.ConvTranspose(x, s.weight(x.shape[1], s.channels(), *[side] * sides), **window)


def quantized(s: Sketch) -> Value:
    """The scales are powers of two, so that no exact value lies on a step."""
    x = s.take(exact=True)
    dtype, axis = s.pick("int8", "uint8"), s.pick(None, None, *range(len(x.shape)))
    shape = () if axis is None else (x.shape[axis],)
    scale = s.graph.const(s.rng.choice([1 / 16, 1 / 32], shape), "float32")
    zero = s.bend(s.graph.const(np.full(shape, 3 if dtype == "int8" else 128), dtype), None)
    y = s.QuantizeLinear(x, scale, zero, axis=axis)
    return s.pick(y, None, None) or s.DequantizeLinear(y, scale, zero, axis=axis)


def quantized_weights(s: Sketch) -> Value:
    x, made = s.take((4, 2, 3)), s.channels()
    is_image = len(x.shape) == 4
    shape = (made, x.shape[1], 1, 1) if is_image else (x.shape[-1], made)
    axis = s.pick(None, 0 if is_image else 1)
    scale = np.full(() if axis is None else made, 1 / 256, np.float32)
    stored = s.graph.const(s.rng.integers(-127, 128, shape), "int8")
    weights = s.DequantizeLinear(stored, scale, np.zeros(scale.shape, np.int8), axis=axis)
    return s.Conv(x, weights, kernel_shape=[1, 1]) if is_image else s.MatMul(x, weights)


def from_shape(s: Sketch) -> Value:
    """Sizes that are computed, as exporters leave them."""
    x = s.take(SOME_AXES)
    match s.pick("reshape", "filled", "range", "size", "expand", "eye"):
        case "reshape":
            size = s.Unsqueeze(s.Gather(s.Shape(x), s.axis(x), axis=0), axes=[0])
            return s.Reshape(x, s.Concat(*(size, s.graph.const([-1]))[:: s.pick(1, -1)], axis=0))
        case "filled":
            value = s.pick(None, np.ones(1, np.float32))
            return s.Add(x, s.ConstantOfShape(s.Shape(x), value=value))
        case "range":
            step = s.pick(1.0, 0.5, -1.0)
            return s.Add(x, s.Range(0.0, step * x.shape[-1], step))
        case "size":
            counted = s.pick(None, 0, -1)
            count = s.Size(x) if counted is None else s.Gather(s.Shape(x), counted, axis=0)
            return s.Mul(x, s.Sqrt(s.Cast(count, to=onnx.TensorProto.FLOAT)))
        case "expand":
            start = s.pick(None, 1, -1) if s.opset >= 15 else None
            return s.Mul(x, s.Expand(s.feed((1,)), s.Shape(x, start=start)))
    flat = s.Reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]])
    return s.Add(flat, s.EyeLike(flat, k=s.pick(0, 1, -1)))


def reversed_rows(s: Sketch) -> Value:
    x, batch = s.take(TWO_AXES_OR_MORE), s.pick(0, 1)
    lengths = s.rng.integers(1, x.shape[1 - batch] + 1, x.shape[batch])
    return s.ReverseSequence(x, s.stored(lengths, "int64"), batch_axis=batch, time_axis=1 - batch)


def special_values(s: Sketch) -> Value:
    x = s.take(any_type=True)
    return s.Where(s[s.pick("IsNaN", "IsInf")](x), s.other(x), x)


def cast_like(s: Sketch) -> Value:
    like = s.stored([1], s.pick("float32", "float64", "int32", "bool"))
    return s.CastLike(s.take(any_type=True, exact=True), like)


STEPS = (
    *(rare_function, tuned_activation, integer_arithmetic, fed_bounds, hard_choice, one_hot),
    *(scatter_each, gather_by_batch, rare_pool, rare_resize, rare_pad, even_split, rare_reduction),
    *(rare_norm, sized_conv_transpose, quantized, quantized_weights, from_shape, reversed_rows),
    *(special_values, cast_like),
)
