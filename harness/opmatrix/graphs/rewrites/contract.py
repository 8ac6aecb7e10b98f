"""What a rewrite is: a function from one node to the other ways of computing it.

A rewrite knows no vendor. It offers every variant that is right for the node, the plainest
first, and none where it doesn't apply; the toolchain's answers choose among them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opmatrix.graphs.builder import Value
from opmatrix.graphs.nodes import TensorType, attributes, node_label, opset_of
from opmatrix.graphs.rewrites.patch import DoesNotApply, Patch
from opmatrix.graphs.weights import array_of
from opmatrix.records.case import Array


@dataclass(frozen=True)
class Variant:
    # What takes the node's place, such as "a chain of pools: 32×30, 20×12".
    text: str
    # Returns a changed copy of the model, or of any part of it that holds the node.
    apply: Callable[[onnx.ModelProto], onnx.ModelProto]
    # The node's label. None where the whole model changes.
    node: str | None = None


@dataclass(frozen=True)
class Site:
    """A node of a model's main graph, with what is known of its tensors."""

    model: onnx.ModelProto
    node: onnx.NodeProto
    types: Mapping[str, TensorType]
    weights: Mapping[str, Path] = field(default_factory=dict)

    @property
    def operator(self) -> str:
        """Empty for a custom operator, which may share its name with a standard one."""
        return self.node.op_type if self.node.domain in ("", "ai.onnx") else ""

    @property
    def opset(self) -> int:
        return opset_of(self.model) or 0

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes(self.node)

    def input(self, position: int) -> str:
        """Empty for an input that is left out."""
        return self.node.input[position] if position < len(self.node.input) else ""

    def shape(self, name: str) -> tuple[int, ...] | None:
        """None unless every size is known and none is zero."""
        shape = self.types[name].shape if name in self.types else None
        return None if shape is None or not all(shape) else tuple(filter(None, shape))

    def constant(self, name: str) -> Array | None:
        for tensor in self.model.graph.initializer:
            if tensor.name == name:
                return array_of(tensor, self.weights)
        source = next((node for node in self.model.graph.node if name in node.output), None)
        if source is not None and source.op_type == "Identity":
            return self.constant(source.input[0])
        if source is None or source.op_type != "Constant":
            return None
        given = attributes(source)
        if "value" in given:
            return array_of(given["value"], self.weights)
        floats = given.get("value_float", given.get("value_floats"))
        return None if floats is None else np.asarray(floats, np.float32)

    def replaced(self, text: str, build: Callable[[Patch], Value | Sequence[Value]]) -> Variant:
        """The variant in which what `build` returns stands for the node's outputs."""

        def apply(model: onnx.ModelProto) -> onnx.ModelProto:
            patch = Patch(self.opset, self.node, self.types)
            try:
                outputs = build(patch)
            except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                # As where the opset lacks one of the new operators for this element type.
                raise DoesNotApply(str(error)) from None
            return patch.spliced(model, [outputs] if isinstance(outputs, Value) else outputs)

        return Variant(text, apply, node_label(self.node))


Rewrite = Callable[[Site], Iterator[Variant]]


def spell(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
