"""The patterns of convolutional networks that compilers fuse, as exporters write them."""

import math

from opmatrix.graphs.builder import Value
from opmatrix.graphs.generator.sketch import Sketch
from opmatrix.graphs.generator.summing_steps import normalised_by_batch


def _image(s: Sketch) -> Value:
    return s.take((4,), bent=(3, 5))


def _conv(s: Sketch, x: Value, made: int = 0, side: int = 0, pads: bool = True) -> Value:
    """It keeps the size of its input, unless it is bent."""
    sides, channels = len(x.shape) - 2, x.shape[1]
    made, side = made or s.channels(), s.bend(side or s.pick(1, 3, 3), 1, 2, 5)
    group = s.pick(1, 1, channels) if made % channels == 0 else 1
    window = {
        "kernel_shape": [side] * sides,
        "strides": [s.bend(1, 2)] * sides,
        "dilations": [s.bend(1, 2)] * sides,
        "pads": [side // 2 * pads] * sides + [(side - 1) // 2 * pads] * sides,
    }
    weights = s.weight(made, channels // group, *[side] * sides)
    return s.Conv(x, weights, s.bend(s.weight(made), None), group=group, **window)


def activated(s: Sketch, x: Value) -> Value:
    match s.pick("Relu", "relu6", "silu", "hardswish", "gated", "mish", "gelu", "leaky", "prelu"):
        case "relu6":
            return s.Clip(x, min=s.bend(0, -1, None), max=s.bend(6, 1, None))
        case "silu":
            return s.Mul(x, s.Sigmoid(s.Mul(x, s.number(1.702, x)) if s.pick(0, 0, 1) else x))
        case "hardswish":
            gate = s.Clip(s.Add(x, s.number(3, x)), min=s.bend(0, 1), max=s.bend(6, 4))
            if s.pick(True, False):
                return s.Div(s.Mul(x, gate), s.number(6, x))
            return s.Mul(x, s.Div(gate, s.number(6, x)))
        case "gated":
            return s.Mul(x, s.HardSigmoid(x, alpha=s.bend(1 / 6, 0.2, 1), beta=s.bend(0.5, 0.2)))
        case "mish":
            return s.Mul(x, s.Tanh(s.Softplus(x)))
        case "gelu":
            gate = s.Add(s.Erf(s.Div(x, s.number(math.sqrt(2), x))), s.number(1, x))
            if s.pick(True, False):
                return s.Mul(s.Mul(x, gate), s.number(0.5, x))
            return s.Mul(s.Mul(x, s.number(0.5, x)), gate)
        case "leaky":
            return s.Max(x, s.Mul(x, s.number(s.bend(0.2, 2), x)))
        case "prelu":
            return s.PRelu(x, s.operand(x, "channel"))
    return s.Relu(x)


def spelled_activation(s: Sketch) -> Value:
    return activated(s, s.take((4,), bent=(1, 2, 3, 5)))


def conv_block(s: Sketch) -> Value:
    y = _conv(s, _image(s))
    return activated(s, normalised_by_batch(s, y) if s.pick(True, False) else y)


def _by_constant(s: Sketch, x: Value) -> Value:
    operator = s.pick("Add", "Mul", "Mul", "Sub", "Div")
    return s[operator](x, s.operand(x, "channel", "batch-channel", "scalar"))


def conv_and_constants(s: Sketch) -> Value:
    x = _image(s)
    before, after = s.pick((0, 1), (0, 2), (1, 0), (2, 0), (1, 1))
    for _ in range(before):
        x = _by_constant(s, x)
    x = _conv(s, x)
    for _ in range(after):
        x = _by_constant(s, x)
    return x


def constant_chain(s: Sketch) -> Value:
    x = _by_constant(s, s.take((4,), bent=(1, 2, 3, 5)))
    return _by_constant(s, s.pick(_by_constant, normalised_by_batch, activated)(s, x))


def padded_window(s: Sketch) -> Value:
    x = _image(s)
    sides = len(x.shape) - 2
    begins, ends = ([0, s.bend(0, 1), *(s.pick(0, 1, 1, 2) for _ in range(sides))] for _ in "be")
    mode = s.bend("constant", "edge", "reflect")
    x = s.Pad(x, pads=begins + ends, mode=mode, constant_value=s.bend(None, 0, 1, -1))
    operator = s.pick("Conv", "Conv", "MaxPool", "AveragePool")
    if operator == "Conv":
        return _conv(s, x, side=3, pads=s.bend(False, True))
    window = {"kernel_shape": [s.pick(2, 3)] * sides, "strides": [s.pick(1, 2)] * sides}
    return s[operator](x, pads=[s.bend(0, 1)] * 2 * sides, **window)


def residual(s: Sketch) -> Value:
    x = _image(s)
    branch = _conv(s, x, x.shape[1])
    skip = x if s.pick(True, False) else _conv(s, x, x.shape[1])
    y = s[s.bend("Add", "Sub", "Mul", "Max")](branch, skip)
    return activated(s, y) if s.pick(True, False) else y


def conv_pair(s: Sketch) -> Value:
    y = _conv(s, _image(s))
    return _conv(s, y, s.pick(0, y.shape[1]))


def squeeze_excite(s: Sketch) -> Value:
    x = _image(s)
    spatial = list(range(2, len(x.shape)))
    if s.pick(True, False):
        pooled = s[s.bend("GlobalAveragePool", "GlobalMaxPool")](x)
    else:
        pooled = s.ReduceMean(x, axes=s.bend(spatial, [2], [-1]), keepdims=1)
    gate = _conv(s, s.Relu(_conv(s, pooled, side=1)), x.shape[1], side=1)
    return s.Mul(x, s[s.pick("Sigmoid", "HardSigmoid")](gate))


def shuffle(s: Sketch) -> Value:
    """Of channels, of pixels, or of windows: Reshape, Transpose and Reshape."""
    x = s.take((4,))
    if s.pick(False, True):
        x = _conv(s, x, s.pick(4, 8, 12, 18))
    batch, channels, height, width = x.shape
    groups, block = s.divisor(channels), s.bend(2, 1, 3)
    apart, order, whole = s.pick(
        ([batch, groups, -1, height, width], [0, 2, 1, 3, 4], list(x.shape)),
        (
            [batch, -1, block, block, height, width],
            [0, 1, 4, 2, 5, 3],
            [batch, -1, height * block, width * block],
        ),
        (
            [batch, channels, height // block, block, width // block, block],
            [0, 1, 3, 5, 2, 4],
            [batch, -1, height // block, width // block],
        ),
    )
    order = s.bend(order, [0, *order[:0:-1]], [*order[:-2], *order[:-3:-1]], order[::-1])
    y = s.Reshape(s.Transpose(s.Reshape(x, apart), perm=order), whole)
    return _conv(s, y) if s.pick(False, True) else y


def focus(s: Sketch) -> Value:
    """Strided Slices and a Concat, which are a SpaceToDepth in one order only."""
    x, corners = s.take((4,)), [(0, 0), (1, 0), (0, 1), (1, 1)]
    corners = s.bend(corners, sorted(corners), corners[::-1], corners[:2], corners[:1] * 4)
    ends = list(x.shape[2:])
    parts = [s.Slice(x, list(corner), ends, [2, 3], [2, 2]) for corner in corners]
    y = s.Concat(*parts, axis=s.usual_axis(x, 1))
    return _conv(s, y) if s.pick(False, True) else y


def split_and_join(s: Sketch) -> Value:
    x = s.take((4,), bent=(2, 3, 5))
    axis = s.usual_axis(x, 1)
    if len(x.shape) > 2 and s.pick(True, False):
        x = _conv(s, x, s.pick(4, 6, 8))
    size = x.shape[axis]
    first = s.bend(size // 2, 1, size - 1)
    if s.pick(True, False):
        parts = s.several("Split", 2, x, axis=axis, split=[first, size - first])
    else:
        spans = (0, first), (s.bend(first, first - 1, 0), size)
        parts = [s.Slice(x, starts=[start], ends=[end], axes=[axis]) for start, end in spans]
    match s.pick("same", "active", "gate"):
        case "active":
            parts[1] = activated(s, parts[1])
        case "gate":
            return s.Mul(parts[0], s.Sigmoid(parts[1]))
    return s.Concat(*parts[:: s.bend(1, -1)], axis=s.usual_axis(x, axis))


def branches(s: Sketch) -> Value:
    """Convolutions of one tensor, which become one; or pools of it, as in SPP."""
    x = _image(s)
    sides = len(x.shape) - 2
    if s.pick(True, False):
        parts = [_conv(s, x, s.pick(4, 4, 6)) for _ in range(s.pick(2, 3))]
    else:
        parts = [x]
        for side in s.pick((3, 3), (5, 5, 5), (5, 9)):
            window = {"kernel_shape": [side] * sides, "strides": [1] * sides}
            operator, pads = s.bend("MaxPool", "AveragePool"), [side // 2] * 2 * sides
            parts.append(s[operator](s.bend(parts[-1], x), pads=pads, **window))
    y = s.Concat(*parts, axis=s.usual_axis(x, 1))
    return s.pick(activated, _conv, normalised_by_batch)(s, y)


def classifier(s: Sketch) -> Value:
    x = _image(s)
    x = s.pick(_conv, activated)(s, x) if s.pick(True, False) else s.GlobalAveragePool(x)
    x = (
        s.Flatten(x, axis=s.bend(1, 0, 2))
        if s.pick(True, False)
        else s.Reshape(x, [x.shape[0], -1])
    )
    classes = s.pick(1, 2, 10)
    y = s.Gemm(x, s.weight(classes, x.shape[1]), s.weight(classes), transB=1)
    return s.Softmax(y, axis=s.usual_axis(y, 1)) if s.pick(True, False) else y


def detection_head(s: Sketch) -> Value:
    x = s.take((4,))
    bins = s.pick(2, 4, 16)
    y = s.Reshape(_conv(s, x, 4 * bins, side=1), [x.shape[0], 4, bins, -1])
    y = s.Transpose(y, perm=s.bend([0, 2, 1, 3], [0, 3, 1, 2], [0, 1, 3, 2]))
    y = s.Softmax(y, axis=s.usual_axis(y, 1))
    return s.Reshape(_conv(s, y, 1, side=1), [x.shape[0], 4, -1])


PATTERNS = (
    *(spelled_activation, conv_block, conv_and_constants, constant_chain, padded_window, residual),
    *(conv_pair, squeeze_excite, shuffle, focus, split_and_join, branches, classifier),
    detection_head,
)
