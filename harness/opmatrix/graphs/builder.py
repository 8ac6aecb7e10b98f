"""The graph that a family builds its model in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, SupportsInt, cast, overload

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from opmatrix.graphs.editing.intermediates import declare
from opmatrix.graphs.inputs.seeded import random_tensor
from opmatrix.graphs.reading.nodes import fixed_shape, type_of
from opmatrix.graphs.storage.bounds import check_input_bytes
from opmatrix.records.case import Array, Sample


@dataclass(frozen=True)
class Value:
    """A tensor in a `Graph`."""

    name: str
    _type: onnx.TypeProto = field(repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self._type.tensor_type.elem_type)

    @property
    def shape(self) -> tuple[int, ...]:
        if (shape := fixed_shape(type_of(self._type))) is None:
            raise ValueError(f"the shape of {self.name} is not known until the model runs")
        return shape


class _Operator(Protocol):
    @overload
    def __call__(self, *inputs: Any, outputs: int, **attributes: Any) -> tuple[Value, ...]: ...
    @overload
    def __call__(self, *inputs: Any, **attributes: Any) -> Value: ...


class Graph:
    """Every ONNX operator is a method: `g.Conv(x, w, strides=[2, 2])`, or by name `g["Relu"](x)`.

    An input is a `Value`, None to leave it out, or a number, list or array to make a constant.
    A keyword is an attribute, or an input where the opset has made it one, so that
    `g.Squeeze(x, axes=[0])` holds at every opset. `outputs=2` returns a tuple of two.
    """

    def __init__(self, opset: int, seed: int = 0) -> None:
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._inputs: dict[str, Array] = {}

    def input(
        self,
        *shape: int,
        dtype: DTypeLike = "float32",
        low: float = -1,
        high: float = 1,
        values: ArrayLike | None = None,
    ) -> Value:
        """A graph input: seeded values of this shape from `low` to `high`, or just `values`."""
        _check_shape(shape)
        if values is not None and shape:
            raise TypeError("an input takes a shape or values, not both")
        if values is None:
            check_input_bytes(math.prod(shape) * np.dtype(dtype).itemsize)
            low = max(low, 0) if np.dtype(dtype).kind == "u" else low
            values = random_tensor(self.rng, shape, dtype, low, high)
        array = np.asarray(values, dtype)
        name = f"x{len(self._inputs)}"
        self._inputs[name] = array
        return Value(name, declare(name, array).type)

    def weight(self, *shape: int, dtype: DTypeLike = "float32") -> Value:
        """A seeded constant, scaled by its fan-in so that a layer's outputs stay near 1."""
        _check_shape(shape)
        scale = math.sqrt(3 / max(math.prod(shape[1:]), 3))
        return self.const(self.rng.uniform(-scale, scale, shape), dtype)

    def const(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A constant. Python floats become float32 and integers int64, unless `dtype` says."""
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == np.float64 and not isinstance(values, np.ndarray):
            array = array.astype(np.float32)
        name = f"c{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return Value(name, declare(name, array).type)

    def __getattr__(self, operator: str) -> _Operator:
        if not operator[:1].isupper():
            raise AttributeError(f"Graph has no attribute {operator!r}")
        return self[operator]

    def __getitem__(self, operator: str) -> _Operator:
        return cast(_Operator, partial(self._add, operator))

    def _add(
        self, operator: str, /, *given: Any, outputs: int | None = None, **keywords: Any
    ) -> Value | tuple[Value, ...]:
        if not onnx.defs.has(operator, self.opset):
            raise ValueError(f"opset {self.opset} has no operator {operator}")
        schema = onnx.defs.get_schema(operator, self.opset)
        operands = list(given)
        for position, formal in enumerate(schema.inputs):
            if formal.name in keywords and formal.name not in schema.attributes:
                operands += [None] * (position + 1 - len(operands))
                operands[position] = keywords.pop(formal.name)
        while operands and operands[-1] is None:
            operands.pop()
        inputs = self._as_values(schema, operands)

        name = f"{operator}_{len(self._nodes)}"
        names = [f"{name}_out{index}" for index in range(1 if outputs is None else outputs)]
        node = helper.make_node(operator, [v.name if v else "" for v in inputs], names, name)
        node.attribute.extend(
            _attribute(schema, key, value) for key, value in keywords.items() if value is not None
        )
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            node,
            {value.name: value._type for value in inputs if value},
            {name: self._constants[name] for name in node.input if name in self._constants},
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        self._nodes.append(node)
        if not all(
            name in types and fixed_shape(type_of(types[name])) is not None for name in names
        ):
            # Computed shapes, and operators that are defined as functions, need the whole graph.
            whole = onnx.shape_inference.infer_shapes(self._model([]), data_prop=True)
            types |= {value.name: value.type for value in whole.graph.value_info}
        values = tuple(Value(name, types.get(name, onnx.TypeProto())) for name in names)
        return values[0] if outputs is None else values

    def _as_values(self, schema: onnx.defs.OpSchema, operands: list[Any]) -> list[Value | None]:
        """Plain numbers take the type of the tensor that the operator pairs them with."""
        if len(operands) > schema.max_input:
            raise ValueError(f"{schema.name} takes at most {schema.max_input} inputs at this opset")
        last = len(schema.inputs) - 1
        constraints = [schema.inputs[min(i, last)].type_str for i in range(len(operands))]
        pairs = list(zip(constraints, operands, strict=True))
        bound = {name: each.dtype for name, each in pairs if isinstance(each, Value)}
        bound |= {"tensor(float)": np.dtype("float32"), "tensor(int64)": np.dtype("int64")}
        return [
            each if each is None or isinstance(each, Value) else self.const(each, bound.get(name))
            for name, each in pairs
        ]

    def _model(self, outputs: Sequence[Value]) -> onnx.ModelProto:
        body = helper.make_graph(
            self._nodes,
            "case",
            [declare(name, array) for name, array in self._inputs.items()],
            [helper.make_value_info(value.name, value._type) for value in outputs],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid("", self.opset)]
        # Vendors have an old onnx. IR 4 is the first with initializers that aren't inputs.
        ir_version = max(helper.find_min_ir_version_for(opsets), 4)
        return helper.make_model(body, opset_imports=opsets, ir_version=ir_version)


def finish(graph: Graph, outputs: Value | Sequence[Value]) -> Sample:
    """The model whose outputs these are, once the strict checker has passed it."""
    values = [outputs] if isinstance(outputs, Value) else outputs
    if not isinstance(values, list | tuple) or not all(isinstance(v, Value) for v in values):
        raise TypeError(f"it must return a Value or a list of them, not {type(outputs).__name__}")
    if not values:
        raise ValueError("it returned no outputs")
    model = graph._model(values)
    if any(type_of(value._type).shape is None for value in values):
        _declare_ranks(model, graph._inputs)
    serialized = model.SerializeToString()
    onnx.checker.check_model(serialized, full_check=True)
    return Sample(serialized, graph._inputs)


def _declare_ranks(model: onnx.ModelProto, inputs: dict[str, Array]) -> None:
    """An output must state its rank. Where inference can't tell it, a run of the model can."""
    from onnx.reference import ReferenceEvaluator

    results = ReferenceEvaluator(model).run(None, inputs)
    for output, result in zip(model.graph.output, results, strict=True):
        if type_of(output.type).shape is None:
            array = np.asarray(result)
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(element, [None] * array.ndim))


def _check_shape(shape: Sequence[Any]) -> None:
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        given = ", ".join(map(repr, shape))
        raise TypeError(f"a shape is whole numbers from 0 up, such as 1, 3, 8, 8, not {given}")


def _attribute(schema: onnx.defs.OpSchema, name: str, value: Any) -> onnx.AttributeProto:
    if name not in schema.attributes:
        raise ValueError(f"{schema.name} has no attribute or input {name!r} at this opset")
    kind: Any = int(cast(SupportsInt, schema.attributes[name].type))
    if kind == onnx.AttributeProto.FLOAT:
        value = float(value)
    elif kind == onnx.AttributeProto.TENSOR and isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    return helper.make_attribute(name, value, attr_type=kind)
