"""What a rewrite can ask about a model: its wiring, types, constants and ranges of values."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opmatrix.graphs.reading.nodes import (
    LISTED_TYPES,
    TensorType,
    attributes,
    fixed_shape,
    known_types,
)
from opmatrix.graphs.reading.wiring import Wiring
from opmatrix.graphs.storage.weights import array_of
from opmatrix.records.case import Array


class ModelView:
    """`whole` is the model that this one was cut from or rewritten from. A name means the same
    values in both, so what the whole guarantees of a tensor holds here too."""

    def __init__(
        self,
        model: onnx.ModelProto,
        weights: Mapping[str, Path] | None = None,
        whole: "ModelView | None" = None,
    ) -> None:
        self.model, self.weights, self.whole = model, weights or {}, whole
        self.wiring = Wiring(model.graph)
        self.outputs = {value.name for value in model.graph.output}
        self._initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        # Filled by `ranges.py`, as it is asked.
        self.known_ranges: dict[str, tuple[float, float]] = {}

    @cached_property
    def types(self) -> dict[str, TensorType]:
        # A cut declares the sizes of one run, also where the data decides them.
        return {
            name: TensorType(known.element, None)
            if self.whole and self.whole.is_unsized(name)
            else known
            for name, known in known_types(self.model).items()
        }

    def is_unsized(self, name: str) -> bool:
        """Whether a node computes this tensor, and not all of its sizes are known beforehand."""
        if name not in self.wiring.producer:
            return self.whole is not None and self.whole.is_unsized(name)
        return fixed_shape(self.types.get(name)) is None

    @cached_property
    def _varying(self) -> set[str]:
        """The computed tensors that follow the inputs' values, also by way of a size."""
        wiring, varying = self.wiring, set[str]()
        for index in wiring.order:
            is_measuring = self.model.graph.node[index].op_type in ("Shape", "Size")
            follows = self.is_unsized if is_measuring else varying.__contains__
            if index not in wiring.static or any(map(follows, wiring.reads[index])):
                varying.update(wiring.writes[index])
        return varying

    def dtype(self, name: str) -> np.dtype[Any]:
        """That of Python objects where it is not known."""
        known = self.types.get(name)
        if known is None or not known.element:
            return np.dtype(object)
        return onnx.helper.tensor_dtype_to_np_dtype(known.element)

    def producer(self, name: str) -> onnx.NodeProto | None:
        index = self.wiring.producer.get(name)
        return None if index is None else self.model.graph.node[index]

    def follows_inputs(self, name: str) -> bool:
        """A cut turns short lists of integers into constants, also those that data decides."""
        return name in self._varying or (self.whole is not None and self.whole.follows_inputs(name))

    def constant(self, name: str) -> Array | None:
        if self.follows_inputs(name):
            return None
        if name in self._initializers:
            return array_of(self._initializers[name], self.weights)
        source = self.producer(name)
        if source is not None and source.op_type == "Identity":
            return self.constant(source.input[0])
        if source is None or source.op_type != "Constant":
            return None
        ((kind, value),) = attributes(source).items()
        if kind == "value":
            return array_of(value, self.weights)
        return np.asarray(value, LISTED_TYPES[kind]) if kind in LISTED_TYPES else None
