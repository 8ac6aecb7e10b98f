"""What the graph guarantees of a tensor's values, whatever the model's inputs are."""

import math
from collections.abc import Callable, Collection, Iterable

import numpy as np
from onnx import TensorProto
from onnx.numpy_helper import to_array

from opmatrix.graphs.reading.nodes import attributes
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.pointwise import ELEMENTWISE
from opmatrix.graphs.rewrites.reductions import MOVING, is_own_maximum
from opmatrix.graphs.rewrites.view import ModelView

Range = tuple[float, float]

ANY: Range = (-math.inf, math.inf)
# fp16 has no larger number, so a larger constant is an infinity on many chips.
_LARGEST_HALF = 65504
_DEPTH = 24
_FIXED: dict[str, Range] = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax", "Hardmax"), (0, 1)),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Sign", "Softsign"), (-1, 1)),
    **dict.fromkeys(("Sqrt", "Softplus", "ReduceL1", "ReduceL2", "ReduceSumSquare"), (0, math.inf)),
    "LogSoftmax": (-math.inf, 0),
}
_KEEPING = MOVING | {"ReduceMax", "ReduceMin", "ReduceMean", "MaxPool", "GlobalMaxPool"}
_KEEPING |= {"GlobalAveragePool"}
# An infinity that goes in may come out.
_PASSING = MOVING | ELEMENTWISE - _FIXED.keys() | {"Concat", "Pad", "Trilu", "Sqrt"}


def _spanning(values: Iterable[float]) -> Range:
    # Zero times an unbounded number is zero.
    numbers = [0 if math.isnan(value) else value for value in values]
    return min(numbers), max(numbers)


_OF_ONE: dict[str, Callable[[float, float], Range]] = {
    "Relu": lambda low, high: (max(low, 0), max(high, 0)),
    "Neg": lambda low, high: (-high, -low),
    "Abs": lambda low, high: (max(low, -high, 0), max(-low, high)),
    "Exp": lambda low, high: (0, math.exp(high) if high < 80 else math.inf),
    "ReduceSum": lambda low, high: (-math.inf if low < 0 else 0, math.inf if high > 0 else 0),
}
_OF_TWO: dict[str, Callable[[Range, Range], Range]] = {
    "Add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "Sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "Mul": lambda a, b: _spanning(x * y for x in a for y in b),
    "Div": lambda a, b: _spanning(x / y for x in a for y in b) if b[0] * b[1] > 0 else ANY,
    "Max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "Min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
}


def range_of(view: ModelView, name: str, depth: int = _DEPTH) -> Range:
    if name not in view.known_ranges:
        found = [_of_type(view, name), _from_graph(view, name, depth) if depth else ANY]
        found += [range_of(view.whole, name)] if view.whole else []
        usable = [each for each in found if not any(map(math.isnan, each))]
        view.known_ranges[name] = max(low for low, _ in usable), min(high for _, high in usable)
    return view.known_ranges[name]


def is_within(site: Site, name: str, bound: float) -> bool:
    low, high = range_of(site.view, name)
    return -bound <= low and high <= bound


def may_be_infinite(view: ModelView, name: str, sources: Collection[str] = ("Log",)) -> bool:
    """Whether a mask of infinities or of numbers too large for fp16 reaches this tensor, or what
    one of these operators gives."""
    waiting, seen = [name], {name}
    while waiting:
        current = waiting.pop()
        node = view.producer(current)
        if node is None and view.whole and may_be_infinite(view.whole, current, sources):
            return True
        held = [view.constant(current)] if node is None or node.op_type == "Constant" else []
        if node is not None and node.op_type in ("ConstantOfShape", "Pad"):
            value = attributes(node).get("value")
            held = [to_array(value) if isinstance(value, TensorProto) else np.array(value or 0)]
        floats = (each for each in held if each is not None and each.dtype.kind == "f")
        if any((np.abs(each) > _LARGEST_HALF).any() for each in floats):
            return True
        if node is not None and node.op_type in sources:
            return True
        if node is not None and node.op_type in _PASSING:
            waiting += set(node.input) - seen
            seen.update(node.input)
    return False


def _of_type(view: ModelView, name: str) -> Range:
    dtype = view.dtype(name)
    if dtype.kind == "b":
        return 0, 1
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else ANY


def _from_graph(view: ModelView, name: str, depth: int) -> Range:
    if (array := view.constant(name)) is not None:
        is_plain = array.size and array.dtype.kind in "fiub"
        return (float(array.min()), float(array.max())) if is_plain else ANY
    node = view.producer(name)
    if node is None or name != node.output[0] or view.dtype(name).kind in "bO":
        return ANY
    low, high = _of_node(Site(view, node), lambda each: range_of(view, each, depth - 1))
    least, most = _of_type(view, name)
    if view.dtype(name).kind != "f" and (node.op_type == "Div" or node.op_type == "Cast"):
        low, high = min(low, 0), max(high, 0)  # Both round towards zero.
    # Integers that don't fit wrap around.
    return (low, high) if least <= low and high <= most else ANY


def _of_node(site: Site, known: Callable[[str], Range]) -> Range:
    operator, names = site.operator, site.node.input
    if operator in _FIXED:
        return _FIXED[operator]
    if operator in _KEEPING or operator == "Cast":
        return known(names[0])
    if operator in _OF_ONE:
        return _OF_ONE[operator](*known(names[0]))
    if operator in ("Concat", "Where"):
        return _spanning(end for name in names[operator == "Where" :] for end in known(name))
    if operator in ("ArgMax", "ArgMin") and (shape := site.shape(names[0])):
        return 0, shape[site.attributes.get("axis", 0)] - 1
    if operator == "Clip":
        least, most = site.setting("min", -math.inf), site.setting("max", math.inf)
        if not (isinstance(least, float | int) and isinstance(most, float | int)):
            return ANY
        return _spanning(min(max(end, least), most) for end in known(names[0]))
    if operator == "Sub" and is_own_maximum(site, names[1], names[0]):
        return -math.inf, 0
    if operator in _OF_TWO and len(names) == 2:
        low, high = _OF_TWO[operator](known(names[0]), known(names[1]))
        return (max(low, 0), high) if operator == "Mul" and names[0] == names[1] else (low, high)
    return ANY
