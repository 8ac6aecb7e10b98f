"""An activation that is spelled out in any way, as the operator that ONNX has for it.

Exporters order and group the factors as they like, so it is known by its values, not its form.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opmatrix.graphs.rewrites.contract import Array, Patch, Site, Value, Variants

_erf = np.vectorize(math.erf)
_MOST_NODES = 14
# Dense where the curves bend, and out to where a Clip would show.
_FAR = np.geomspace(8, 1e9, 200)
_PROBE = np.concatenate([-_FAR, np.linspace(-8, 8, 641), _FAR])


def _sigmoid(x: Array) -> Any:
    return (1 + np.tanh(x / 2)) / 2


_STEPS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": np.maximum,
    "Min": np.minimum,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Erf": _erf,
    "Tanh": np.tanh,
    "Sigmoid": _sigmoid,
    "Identity": np.asarray,
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": lambda x, low=-np.inf, high=np.inf, min=None, max=None: np.clip(
        x, low if min is None else min, high if max is None else max
    ),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
}
_HARD = np.clip(_PROBE / 6 + 0.5, 0, 1)
_GELU = _PROBE * (1 + _erf(_PROBE / math.sqrt(2))) / 2
_TANH_GELU = _PROBE * _sigmoid(2 * math.sqrt(2 / math.pi) * (_PROBE + 0.044715 * _PROBE**3))
# The values, the words, the first opset, the number of nodes, and the nodes.
_FUSED: list[tuple[Array, str, int, int, Callable[[Patch, Value], Value]]] = [
    (_HARD, "a HardSigmoid", 0, 1, lambda g, x: g.HardSigmoid(x, alpha=1 / 6)),
    (
        _PROBE * _HARD,
        "a product with a HardSigmoid",
        0,
        2,
        lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    ),
    (_PROBE * _HARD, "a HardSwish", 14, 1, lambda g, x: g.HardSwish(x)),
    (_GELU, "a Gelu", 20, 1, lambda g, x: g.Gelu(x)),
    (_TANH_GELU, "a Gelu by Tanh", 20, 1, lambda g, x: g.Gelu(x, approximate="tanh")),
]


def variants(site: Site) -> Variants:
    if site.operator not in _STEPS or not site.is_float:
        return
    for start, steps in _regions(site):
        values = _values(start, steps)
        if values is None or site.shape(start) != site.shape(site.output):
            continue
        for wanted, text, opset, count, build in _FUSED:
            if len(steps) > count and np.allclose(values, wanted, rtol=2e-6, atol=2e-6):
                yield site.replaced(
                    text, partial(_built, build, start), covers=steps, least_opset=opset
                )


def _built(build: Callable[[Patch, Value], Value], start: str, g: Patch) -> Value:
    return build(g, g.tensor(start))


def _regions(site: Site) -> Iterator[tuple[str, list[Site]]]:
    """Each tensor of which the node's output is a function, with the nodes between, in order."""
    view, steps, waiting = site.view, list[Site](), {site.output}
    while waiting and len(steps) < _MOST_NODES:
        last = max(waiting, key=lambda name: view.wiring.producer.get(name, -1))
        node = view.producer(last)
        if node is None or (step := Site(view, node)).operator not in _STEPS:
            return
        steps.insert(0, step)
        waiting.remove(last)
        waiting.update(name for name in node.input if name and site.uniform(name) is None)
        if len(waiting) == 1:
            yield next(iter(waiting)), list(steps)


def _values(start: str, steps: list[Site]) -> Array | None:
    known: dict[str, Any] = {start: _PROBE}
    for step in steps:
        if not all(step.node.input) or (
            len(step.node.input) != 2 and step.operator in ("Max", "Min")
        ):
            return None
        operands = [known.get(name, step.uniform(name)) for name in step.node.input]
        with np.errstate(all="ignore"):
            known[step.output] = _STEPS[step.operator](*operands, **step.attributes)
    return np.asarray(known[steps[-1].output])
