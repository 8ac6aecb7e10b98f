"""Operators with every attribute written out, as exporters write them.

Most families leave out the attributes that have defaults. Some toolchains fail on just that, and
would then never be asked about the operator itself.
"""

from typing import Any

import onnx

from opmatrix import Graph, Value, family

Shape = tuple[int, ...]
IMAGE = (1, 4, 8, 8)
NUMBERS = (onnx.AttributeProto.FLOAT, onnx.AttributeProto.INT)


def written_out(g: Graph, op: str, *inputs: Any, **given: Any) -> Value:
    defaults = {
        name: onnx.helper.get_attribute_value(each.default_value)
        for name, each in onnx.defs.get_schema(op, g.opset).attributes.items()
        if each.default_value.type in NUMBERS
    }
    output: Value = g[op](*inputs, **defaults | given)
    return output


def window(kernel: int, stride: int, pad: int) -> dict[str, list[int]]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}


def conv(g: Graph, x: Value, made: int, kernel: int = 1) -> Value:
    weights = g.weight(made, x.shape[1], kernel, kernel), g.weight(made)
    return written_out(g, "Conv", x, *weights, dilations=[1, 1], **window(kernel, 1, kernel // 2))


@family(op=["Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "Softmax", "LogSoftmax"])
def exported_activation(g: Graph, op: str) -> Value:
    """An activation with its default constants or axis written out."""
    return written_out(g, op, g.input(*IMAGE, low=-4, high=4))


@family(kernel=[1, 3, 5], stride=[1, 2], group=[1, 2, 4], dilation=[1, 2], pairs=True)
def exported_conv(g: Graph, kernel: int, stride: int, group: int, dilation: int) -> Value:
    """Conv with its window's shape, strides, pads and dilations all written out."""
    weights = g.weight(8, 4 // group, kernel, kernel), g.weight(8)
    given = window(kernel, stride, kernel // 2 * dilation) | {"dilations": [dilation] * 2}
    return written_out(g, "Conv", g.input(*IMAGE), *weights, group=group, **given)


@family(kernel=[2, 3, 4], stride=[1, 2], group=[1, 4], pairs=True)
def exported_conv_transpose(g: Graph, kernel: int, stride: int, group: int) -> Value:
    """ConvTranspose with its window's shape, strides, pads and dilations all written out."""
    weights = g.weight(4, 4 // group, kernel, kernel), g.weight(4)
    given = window(kernel, stride, (kernel - 1) // 2) | {"dilations": [1, 1]}
    return written_out(g, "ConvTranspose", g.input(*IMAGE), *weights, group=group, **given)


@family(op=["MaxPool", "AveragePool"], kernel=[2, 3], stride=[1, 2], ceil=[0, 1], pairs=True)
def exported_pool(g: Graph, op: str, kernel: int, stride: int, ceil: int) -> Value:
    """A pool with its strides, pads and rounding written out, even where they are the defaults."""
    given = window(kernel, stride, (kernel - 1) // 2)
    return written_out(g, op, g.input(*IMAGE), ceil_mode=ceil, **given)


@family(
    shape=[(3, 10), (1, 5, 16), (1, 8, 4, 5)],
    axis=[-1, -2],
    bias=[True, False],
    opset=[17],
    pairs=True,
)
def exported_layer_norm(g: Graph, shape: Shape, axis: int, bias: bool) -> Value:
    """LayerNormalization with its epsilon written out."""
    gain, shift = g.rng.uniform(0.5, 1.5, shape[axis:]), g.weight(*shape[axis:]) if bias else None
    return written_out(g, "LayerNormalization", g.input(*shape), gain, shift, axis=axis)


@family(op=["BatchNormalization", "InstanceNormalization"])
def exported_channel_norm(g: Graph, op: str) -> Value:
    """A norm over each channel with its epsilon written out."""
    statistics = [g.weight(4), g.rng.uniform(0.5, 1.5, 4)] if op == "BatchNormalization" else []
    return written_out(g, op, g.input(*IMAGE), g.rng.uniform(0.5, 1.5, 4), g.weight(4), *statistics)


@family(hw=[7, 56], channels=[16, 30])
def exported_squeeze_excite(g: Graph, hw: int, channels: int) -> Value:
    """MobileNetV3's squeeze-and-excite, whose HardSigmoid has PyTorch's constants."""
    x = g.input(1, channels, hw, hw)
    excited = conv(g, g.Relu(conv(g, g.GlobalAveragePool(x), 4)), channels)
    return g.Mul(x, written_out(g, "HardSigmoid", excited, alpha=1 / 6))


@family(gated=[False, True], opset=[17])
def exported_feed_forward(g: Graph, gated: bool) -> Value:
    """A transformer's layer norm, two dense layers and shortcut, with the epsilon written out."""
    x = g.input(1, 6, 16)
    normed = written_out(g, "LayerNormalization", x, g.rng.uniform(0.5, 1.5, 16), g.weight(16))
    y = g.Add(g.MatMul(normed, g.weight(16, 32)), g.weight(32))
    y = g.Mul(g.Mul(y, g.Sigmoid(y)), g.MatMul(normed, g.weight(16, 32))) if gated else g.Relu(y)
    return g.Add(x, g.MatMul(y, g.weight(32, 16)))
