"""Turns an ONNX graph into Keras layers, since the DPU compiler does not read ONNX."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from . import adapter_windows as windows
from .adapter_graph import CHANNELS_LAST, Array, Rebuild, Tensor, in_order, is_standard
from .adapter_patterns import with_hard_activations

# Their output's inferred shape says all, so the nodes that compute their operands aren't needed.
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
MERGES = {
    "Add": "Add",
    "Sum": "Add",
    "Sub": "Subtract",
    "Mul": "Multiply",
    "Max": "Maximum",
    "Min": "Minimum",
}
EPSILON = 1e-3


def translate(model: onnx.ModelProto) -> dict[str, Any]:
    """The Keras model as JSON. Raises `Unavailable` for a graph that it can't express."""
    keras = Rebuild(model)
    nodes, needed = _needed(with_hard_activations(model).graph)
    inputs: dict[str, Tensor] = {}
    for value in model.graph.input:
        if value.name in needed and value.name not in keras.constants:
            shape = keras.shape_of(value.name)
            is_image = len(shape) == 4 and _has_channels_first(value.name, nodes)
            axes = CHANNELS_LAST if is_image else in_order(len(shape))
            inputs[value.name] = Tensor(f"input{len(inputs)}", shape, axes)
    keras.tensors.update(inputs)
    if len({tensor.shape[0] for tensor in inputs.values()}) > 1:
        keras.give_up("its inputs differ in their first axis, which Keras takes as the batch")

    for index, node in nodes:
        keras.turn_to(index, node)
        _translate_node(keras, needed)
    keras.turn_to(0, onnx.NodeProto())

    outputs = [keras.tensors.get(value.name) for value in model.graph.output]
    made = {layer["name"] for layer in keras.layers}
    if not outputs or not all(t and t.layer in made and t.shuffle is None for t in outputs):
        keras.give_up("an output is an input, a constant, or flattened in another order")
    return {
        "inputs": [{"name": name, **_end(tensor)} for name, tensor in inputs.items()],
        "layers": keras.layers,
        "outputs": [_end(tensor) for tensor in outputs if tensor],
    }


def _end(tensor: Tensor) -> dict[str, Any]:
    return {"layer": tensor.layer, "axes": tensor.axes, "shape": tensor.keras_shape[1:]}


def _has_channels_first(name: str, nodes: list[tuple[int, onnx.NodeProto]]) -> bool:
    """Not so for an input that is reshaped at once, or transposed after mere arithmetic."""
    if all(node.op_type in ("MatMul", *RESHAPES) for _, node in nodes if name in node.input):
        return False
    alike = {name}
    for _, node in nodes:
        if alike.intersection(node.input):
            if node.op_type not in ("Add", "Sub", "Mul", "Div", "Identity"):
                return node.op_type != "Transpose"
            alike.update(node.output)
    return True


def _needed(graph: onnx.GraphProto) -> tuple[list[tuple[int, onnx.NodeProto]], set[str]]:
    """The nodes, with their places in the graph, and the tensors that the outputs come from."""
    needed = {value.name for value in graph.output}
    nodes = []
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            nodes.append((index, node))
            # A Resize's fourth input is such a shape too.
            count = 1 if node.op_type in RESHAPES else 3 if node.op_type == "Resize" else None
            needed.update(filter(None, node.input[:count]))
    return nodes[::-1], needed


def _translate_node(keras: Rebuild, needed: set[str]) -> None:
    node = keras.node
    if not is_standard(node):
        keras.give_up("its operator is not a standard one")
    if needed.intersection(node.output[1:]):
        keras.give_up("more than its first output is used")
    if node.op_type == "Constant" and node.attribute:
        value = keras.attribute(node.attribute[0].name)
        if isinstance(value, int | float | list):
            value = onnx.numpy_helper.from_array(np.array(value))
        if not isinstance(value, onnx.TensorProto):
            keras.give_up("its value is not a dense tensor")
        keras.constants[node.output[0]] = value
    elif node.op_type == "Identity" and node.input[0] in keras.constants:
        keras.constants[node.output[0]] = keras.constants[node.input[0]]
    elif node.op_type in OPERATORS:
        try:
            keras.tensors[node.output[0]] = OPERATORS[node.op_type](keras)
        except (IndexError, TypeError, ValueError) as error:
            # Files that the checker rejects reach here too.
            keras.give_up(f"its inputs or attributes are malformed ({error})")
    else:
        keras.give_up("no layer is mapped to this operator")


def _activation(keras: Rebuild, kind: str, nonnegative: bool = False, **config: Any) -> Tensor:
    return keras.add(kind, keras.operand(shuffled=True), nonnegative=nonnegative, **config)


def _clip(keras: Rebuild) -> Tensor:
    low = keras.attribute("min", keras.constant(1, -math.inf))
    high = float(keras.attribute("max", keras.constant(2, math.inf)))
    if low != 0 or not high > 0:
        keras.give_up("it is not a ReLU with a ceiling")
    ceiling = high if high < float(np.finfo("float32").max) else None
    return _activation(keras, "ReLU", nonnegative=True, max_value=ceiling)


def _prelu(keras: Rebuild) -> Tensor:
    x = keras.operand()
    slopes = _per_channel(keras, x, keras.constant(1))
    shared = list(range(1, len(x.axes) - 1))
    weights = [slopes.reshape([1] * len(shared) + [-1])]
    return keras.add("PReLU", x, shared_axes=shared or None, weights=weights)


def _hard_sigmoid(keras: Rebuild, slope: float) -> Tensor:
    if keras.attribute("beta", 0.5) == 0.5 and math.isclose(slope, 0.2, rel_tol=1e-5):
        return _activation(keras, "Activation", activation="hard_sigmoid")
    if keras.attribute("beta", 0.5) != 0.5 or not math.isclose(slope, 1 / 6, rel_tol=1e-5):
        keras.give_up("its slope is not 1/5 or 1/6, or its offset not 1/2")
    # Written as relu6(x + 3) * (1 / 6), the form that the quantizer looks for.
    clipped = keras.add("ReLU", _activation(keras, "plus", number=3.0), max_value=6.0)
    return keras.add("times", clipped, number=1 / 6)


def _hard_swish(keras: Rebuild) -> Tensor:
    return keras.add("Multiply", keras.operand(), _hard_sigmoid(keras, 1 / 6))


def _softmax(keras: Rebuild) -> Tensor:
    x = keras.operand()
    axis = keras.attribute("axis", -1 if keras.opset >= 13 else 1) % len(x.shape)
    if axis == 0 or axis not in x.axes:
        keras.give_up("it is over the batch or over one element")
    if keras.opset < 13 and math.prod(x.shape[axis + 1 :]) > 1:
        keras.give_up("it is over several axes")
    return keras.add("Softmax", x, axis=-1 if axis == x.axes[-1] else x.axes.index(axis))


def _batch_norm(keras: Rebuild) -> Tensor:
    x = keras.operand()
    if keras.attribute("training_mode", 0):
        keras.give_up("it is in training mode")
    x = x if x.axes[-1] == 1 else keras.laid(x, (0, *range(2, len(x.shape)), 1))
    weights = [keras.constant(position) for position in range(1, 5)]
    return keras.add(
        "BatchNormalization", x, epsilon=keras.attribute("epsilon", 1e-5), weights=weights
    )


def _per_channel(keras: Rebuild, x: Tensor, values: Array) -> Array:
    """A broadcast constant as one value for each place on the last Keras axis."""
    sizes = (1,) * (len(x.shape) - values.ndim) + values.shape
    varies = {axis for axis, size in enumerate(sizes) if size > 1}
    if keras.output_shape != x.shape or varies - {x.axes[-1]}:
        keras.give_up("its constant is not one number, or one for each channel")
    return np.broadcast_to(values.ravel(), x.keras_shape[-1])


def _arithmetic(keras: Rebuild) -> Tensor:
    operator, names = keras.node.op_type, keras.node.input
    constant = [position for position, name in enumerate(names) if name in keras.constants]
    if not constant and operator in MERGES:
        return keras.add(MERGES[operator], *_alike(keras))
    if len(constant) != 1 or operator not in ("Add", "Sub", "Mul", "Div"):
        keras.give_up("Keras has no layer for it with these operands")
    x = keras.operand(1 - constant[0])
    after_dense = any(each["name"] == x.layer and each["kind"] == "Dense" for each in keras.layers)
    if len(x.axes) != 4 and not (len(x.axes) == 2 and after_dense):
        keras.give_up("a constant is applied only to an image, or after a dense layer")
    values = _per_channel(keras, x, keras.constant(constant[0]))
    ones, zeros = np.ones_like(values), np.zeros_like(values)
    if operator == "Div" and (constant == [0] or not values.all()):
        keras.give_up("it divides by a tensor or by zero")
    if operator in ("Mul", "Div"):
        scale, shift = values if operator == "Mul" else 1 / values, zeros
    elif operator == "Sub":
        scale, shift = (-ones, values) if constant == [0] else (ones, -values)
    else:
        scale, shift = ones, values
    # The only layer with a scale and a shift that the quantizer knows, and only in those places.
    weights = [scale, shift, zeros, ones - EPSILON]
    return keras.add("BatchNormalization", x, epsilon=EPSILON, weights=weights)


def _alike(keras: Rebuild) -> list[Tensor]:
    """The node's operands, all laid as the largest is."""
    operands = [keras.operand(position) for position in range(len(keras.node.input))]
    if len(operands) < 2 or len({len(x.shape) for x in operands}) > 1:
        keras.give_up("it needs two or more inputs of one rank")
    axes = max(operands, key=lambda x: (len(x.axes), math.prod(x.shape))).axes
    if any(size > 1 and axis not in axes for axis, size in enumerate(keras.output_shape)):
        axes = CHANNELS_LAST if len(operands[0].shape) == 4 else in_order(len(operands[0].shape))
    return [keras.laid(x, axes) for x in operands]


def _concat(keras: Rebuild) -> Tensor:
    operands = _alike(keras)
    axes = operands[0].axes
    axis = axes.index(keras.attribute("axis") % len(operands[0].shape))
    nonnegative = all(x.nonnegative for x in operands)
    return keras.add("Concatenate", *operands, nonnegative=nonnegative, axis=axis)


def _dense(keras: Rebuild) -> Tensor:
    x, kernel, bias = keras.operand(shuffled=True), keras.constant(1), keras.constant(2)
    if keras.attribute("transA", 0) or kernel.ndim != 2:
        keras.give_up("it is not rows times a constant matrix")
    kernel = keras.attribute("alpha", 1) * (kernel.T if keras.attribute("transB", 0) else kernel)
    if x.shuffle is not None:
        kernel = kernel[x.shuffle]
    x = keras.laid(replace(x, shuffle=None), in_order(len(x.shape)))
    if bias is not None:
        bias = _per_channel(keras, replace(x, shape=keras.output_shape), bias)
        bias = bias * keras.attribute("beta", 1)
    return keras.add("Dense", x, units=kernel.shape[1], **windows.with_bias(kernel, bias))


def _reshape(keras: Rebuild) -> Tensor:
    x, shape = keras.operand(), keras.output_shape
    result = replace(x, shape=shape, axes=in_order(len(shape)))
    if not x.lies_as(in_order(len(x.shape))):
        if len(shape) != 2:
            keras.give_up("its input's channels are last in Keras, and would have to be moved")
        positions = np.arange(math.prod(x.shape[1:])).reshape(1, *x.shape[1:])
        dropped = [axis for axis in range(len(x.shape)) if axis not in x.axes]
        result = replace(result, shuffle=positions.transpose(*x.axes, *dropped).ravel())
    if len(shape) == 4 and result.lies_as(CHANNELS_LAST):
        result = replace(result, axes=CHANNELS_LAST)
    if result.keras_shape == x.keras_shape:
        return result
    if len(shape) == 2:
        return keras.add("Flatten", x, result=result)
    return keras.add("Reshape", x, result=result, target_shape=result.keras_shape[1:])


def _transpose(keras: Rebuild) -> Tensor:
    x = keras.operand()
    natural = in_order(len(x.shape))
    order = list(keras.attribute("perm", natural[::-1]))
    if order[0] != 0:
        keras.give_up("it moves the batch axis")
    result = replace(x, shape=keras.output_shape, axes=tuple(map(order.index, x.axes)))
    # Exporters add such nodes to get to and from the layout that Keras has anyway.
    if result.lies_as(natural) or (len(order) == 4 and result.lies_as(CHANNELS_LAST)):
        return result
    dims = [x.axes.index(axis) for axis in order[1:]]
    return keras.add("Permute", x, result=replace(result, axes=natural), dims=dims)


def _dropout(keras: Rebuild) -> Tensor:
    if keras.constant(2, False):
        keras.give_up("it is in training mode")
    return keras.operand(shuffled=True)


OPERATORS: dict[str, Callable[[Rebuild], Tensor]] = {
    "AveragePool": windows.pool,
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "Dropout": _dropout,
    "Gemm": _dense,
    "GlobalAveragePool": windows.global_average_pool,
    "GlobalMaxPool": windows.global_max_pool,
    "HardSigmoid": lambda keras: _hard_sigmoid(keras, keras.attribute("alpha", 0.2)),
    "HardSwish": _hard_swish,
    "Identity": lambda keras: keras.operand(shuffled=True),
    "LeakyRelu": lambda keras: _activation(
        keras, "LeakyReLU", alpha=round(keras.attribute("alpha", 0.01), 7)
    ),
    "MatMul": _dense,
    "MaxPool": windows.pool,
    "Pad": windows.pad,
    "PRelu": _prelu,
    "ReduceMean": windows.reduce_mean,
    "Relu": lambda keras: _activation(keras, "ReLU", nonnegative=True),
    "Resize": windows.resize,
    "Sigmoid": lambda keras: _activation(keras, "Activation", activation="sigmoid"),
    "Softmax": _softmax,
    "Tanh": lambda keras: _activation(keras, "Activation", activation="tanh"),
    "Transpose": _transpose,
    "Upsample": windows.resize,
    **dict.fromkeys([*MERGES, "Div"], _arithmetic),
    **dict.fromkeys(RESHAPES, _reshape),
}
