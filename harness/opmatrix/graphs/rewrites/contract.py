"""What a rewrite is: a function from the last node of a pattern to other ways of computing it.

A rewrite knows no vendor. It offers every variant that is right for the place, the plainest
first, and none where it doesn't apply; the toolchain's answers choose among them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from opmatrix.graphs.builder import Value
from opmatrix.graphs.reading.nodes import (
    REJECTIONS,
    STANDARD_DOMAINS,
    attributes,
    node_label,
    opset_of,
)
from opmatrix.graphs.rewrites.patch import DoesNotApply, Patch, Shape, at_opset
from opmatrix.graphs.rewrites.view import ModelView
from opmatrix.records.case import Array

# A rewrite is written in these, and takes them from here.
__all__ = ["Array", "DoesNotApply", "Patch", "Rewrite", "Shape", "Site", "Value", "Variant"]
__all__ += ["Variants", "spell"]

PatchBuilder = Callable[[Patch], Value | Sequence[Value]]


@dataclass(frozen=True)
class Variant:
    # What takes the node's place, such as "a chain of pools: 32×30, 20×12".
    text: str
    # Returns a changed copy of the model, or of any part of it that holds the pattern.
    apply: Callable[[onnx.ModelProto], onnx.ModelProto]
    # The label of the pattern's last node. None where the whole model changes.
    node: str | None = None
    # The labels of the pattern's other nodes.
    covers: tuple[str, ...] = ()
    # What it needs of the values, in words. The rewrite has seen that the graph guarantees it.
    condition: str = ""
    # It multiplies by zeros or subtracts, which would turn an infinity into NaN.
    needs_finite: bool = False


@dataclass(frozen=True)
class Site:
    """A node of a model's main graph, with what is known of its tensors."""

    view: ModelView
    node: onnx.NodeProto

    @property
    def model(self) -> onnx.ModelProto:
        return self.view.model

    @property
    def label(self) -> str:
        return node_label(self.node)

    @property
    def operator(self) -> str:
        """Empty for a custom operator, which may share its name with a standard one."""
        return self.node.op_type if self.node.domain in STANDARD_DOMAINS else ""

    @property
    def opset(self) -> int:
        return opset_of(self.model) or 0

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes(self.node)

    @property
    def output(self) -> str:
        return str(self.node.output[0])

    @property
    def has_one_output(self) -> bool:
        return not any(self.node.output[1:])

    @property
    def is_only_first_output_read(self) -> bool:
        return {*self.view.wiring.consumers, *self.view.outputs}.isdisjoint(self.node.output[1:])

    def input(self, position: int) -> str:
        """Empty for an input that is left out."""
        return self.node.input[position] if position < len(self.node.input) else ""

    def shape(self, name: str) -> Shape | None:
        """None unless every size is known and none is zero."""
        shape = self.view.types[name].shape if name in self.view.types else None
        return None if shape is None or not all(shape) else tuple(filter(None, shape))

    def dtype(self, name: str) -> np.dtype[Any]:
        return self.view.dtype(name)

    @property
    def is_float(self) -> bool:
        return self.dtype(self.input(0)).kind == self.dtype(self.output).kind == "f"

    def constant(self, name: str) -> Array | None:
        return self.view.constant(name)

    def uniform(self, name: str) -> float | None:
        """The one number that a constant holds everywhere."""
        array = self.constant(name)
        if array is None or not array.size or array.dtype.kind not in "fiub":
            return None
        return array.flat[0].item() if (array == array.flat[0]).all() else None

    def setting(self, name: str, default: Any = None) -> Any:
        """An attribute, or the constant input that a later opset made of it. None if it is fed."""
        schema = onnx.defs.get_schema(self.operator, self.opset)
        for position, formal in enumerate(schema.inputs):
            if formal.name == name and self.input(position):
                given = self.constant(self.input(position))
                return None if given is None else given.tolist()
        return self.attributes.get(name, default)

    def source(self, name: str) -> "Site | None":
        """The node that computes a tensor, behind any Identity."""
        node = self.view.producer(name)
        while node is not None and node.op_type == "Identity":
            node = self.view.producer(node.input[0])
        return None if node is None else Site(self.view, node)

    def made_by(self, name: str, *operators: str) -> "Site | None":
        source = self.source(name)
        return source if source and source.operator in operators else None

    def replaced(
        self,
        text: str,
        build: PatchBuilder,
        *,
        covers: Iterable["Site"] = (),
        condition: str = "",
        needs_finite: bool = False,
        least_opset: int = 0,
    ) -> Variant:
        """The variant in which what `build` returns stands for the node's outputs. The other nodes
        of its pattern, which `covers` names, go if nothing else reads them."""

        def apply(model: onnx.ModelProto) -> onnx.ModelProto:
            if (opset_of(model) or 0) < least_opset:
                model = at_opset(least_opset, model)
            patch = Patch(opset_of(model) or 0, self.node, self.view)
            try:
                outputs = build(patch)
            except (*REJECTIONS, ValueError) as error:
                # As where the opset lacks one of the new operators, or lacks it for this type.
                raise DoesNotApply(str(error)) from None
            return patch.spliced(model, [outputs] if isinstance(outputs, Value) else outputs)

        if self.opset < least_opset:
            text += f", with the model at opset {least_opset}"
        labels = tuple(dict.fromkeys(each.label for each in covers if each.node is not self.node))
        return Variant(text, apply, self.label, labels, condition, needs_finite)


Variants = Iterator[Variant]
Rewrite = Callable[[Site], Variants]


def spell(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
