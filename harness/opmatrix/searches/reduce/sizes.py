"""The sizes in a model, and the groups of them that may have to shrink together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from onnx import AttributeProto

from opmatrix.graphs.editing.cut import carries_shape
from opmatrix.graphs.editing.draft import Draft

_SIZE_ATTRIBUTES = frozenset(
    {"kernel_shape", "strides", "dilations", "pads", "output_padding", "output_shape", "group"}
    | {"split", "starts", "ends", "shape", "hidden_size", "blocksize", "size", "k", "num_groups"}
)
# Every subset of up to this many equal sizes is tried.
_ALL_SUBSETS = 4


@dataclass(frozen=True)
class Size:
    # A tensor's side, an element of a constant that holds sizes, or one of a node's attribute.
    kind: Literal["side", "element", "attribute"]
    name: str
    # From the end, so that a width is -1 in an input, a kernel, a stride and a target shape alike.
    axis: int
    value: int
    node: int = 0


def groups(draft: Draft) -> Iterator[tuple[Size, ...]]:
    """Largest first. A group's first size leads, and the others keep their ratio to it."""
    sizes = [size for size in _sizes(draft) if size.value > 1]
    for value in sorted({size.value for size in sizes}, reverse=True):
        equal = [size for size in sizes if size.value == value]
        # As in a Reshape's product, a Concat's sum, or the four gates of an LSTM.
        multiples = [size for size in sizes if size.value > value and size.value % value == 0]
        axes = sorted({size.axis for size in equal})
        subsets = [tuple(equal), tuple(size for size in equal if size.kind == "side")]
        subsets += [tuple(size for size in equal if size.axis == axis) for axis in axes]
        for count in range(len(equal) - 1 if len(equal) <= _ALL_SUBSETS else 1, 0, -1):
            subsets += combinations(equal, count)
        for subset in filter(None, dict.fromkeys(subsets)):
            yield subset
            if multiples:
                yield (*subset, *multiples)


def resize(draft: Draft, group: Sequence[Size], lead: int) -> None:
    """Tensors are cropped, so that what is left of them keeps its real values."""
    tensors = draft.constants() | draft.inputs
    for size in group:
        value = size.value // group[0].value * lead
        if size.kind == "attribute":
            node = draft.model.graph.node[size.node]
            attribute = next(each for each in node.attribute if each.name == size.name)
            if attribute.type == AttributeProto.INT:
                attribute.i = value
            else:
                attribute.ints[size.axis] = value
            continue
        if size.kind == "side":
            tensor = tensors[size.name].take(range(value), size.axis)
        else:
            tensor = tensors[size.name].copy()
            tensor.flat[size.axis] = value
        tensors[size.name] = tensor
        draft.set(size.name, tensor)


def _sizes(draft: Draft) -> Iterator[Size]:
    for name, tensor in (draft.inputs | draft.constants()).items():
        if name not in draft.inputs and carries_shape(tensor):
            yield from _each("element", name, tensor.ravel().tolist())
        else:
            yield from _each("side", name, tensor.shape)
    for index, node in enumerate(draft.model.graph.node):
        for attribute in node.attribute:
            if attribute.name in _SIZE_ATTRIBUTES:
                values = [attribute.i] if attribute.type == AttributeProto.INT else attribute.ints
                yield from _each("attribute", attribute.name, list(values), index)


def _each(
    kind: Literal["side", "element", "attribute"], name: str, values: Sequence[int], node: int = 0
) -> Iterator[Size]:
    return (Size(kind, name, axis, values[axis], node) for axis in range(-len(values), 0))
