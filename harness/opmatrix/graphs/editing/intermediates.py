"""The values that a model's inner tensors take, computed when a cut needs them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper

from opmatrix.graphs.editing.steps import allow_initializers_alone, model_of_nodes
from opmatrix.graphs.inputs.seeded import random_tensor
from opmatrix.graphs.reading.nodes import STANDARD_DOMAINS, TensorType, fixed_shape
from opmatrix.graphs.reading.wiring import Wiring
from opmatrix.records.case import Array, Sample

# Runs a model, or gives None if it can't.
Runner = Callable[[Sample], tuple[Array, ...] | None]

BATCH_BYTES = 256 << 20
FLOATS = frozenset({TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE})
# The element types that a .npy file holds.
PLAIN = FLOATS | {
    helper.np_dtype_to_tensor_dtype(np.dtype(code))
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}


class Intermediates:
    """One run of the reference gives a batch of neighbouring tensors, which bounds memory."""

    def __init__(
        self,
        sample: Sample,
        model: onnx.ModelProto,
        wiring: Wiring,
        types: Mapping[str, TensorType],
        run: Runner,
    ) -> None:
        self._sample, self._model, self._wiring = sample, model, wiring
        self._types, self._run = types, run
        self._asked: dict[str, Array | None] = {}
        self._batch: dict[str, Array] = {}
        self._guessed_bytes = 1 << 20
        # What is left to try, as the reference fails: every node, the standard ones, none.
        self._plans: list[Callable[[], list[int]]] = [
            lambda: wiring.order,
            self._standard_nodes,
            list,
        ]
        self._next_plan()

    def get(self, name: str) -> Array | None:
        """None for what can't cross a cut: a sequence, or a tensor that nothing tells about."""
        if name not in self._asked:
            value = self.peek(name)
            self._asked[name] = self._stand_in(name) if value is None else value
        return self._asked[name]

    def peek(self, name: str) -> Array | None:
        """Only a real value, and it is not kept: for a look at every tensor."""
        while name in self._place and name not in self._batch:
            self._compute_around(self._place[name])
        return self._batch.get(name)

    def _next_plan(self) -> None:
        self._names = [
            name
            for index in self._plans.pop(0)()
            for name in self._wiring.writes[index]
            if name not in self._types or self._types[name].element in PLAIN
        ]
        self._place = {name: place for place, name in enumerate(self._names)}

    def _standard_nodes(self) -> list[int]:
        """Those that need no operator of a custom domain, nor the output of one."""
        kept: dict[int, None] = {}
        for index in self._wiring.order:
            standard = self._model.graph.node[index].domain in STANDARD_DOMAINS
            if standard and all(each in kept for each in self._wiring.before(index)):
                kept[index] = None
        return list(kept)

    def _compute_around(self, place: int) -> None:
        at_hand = self._batch | {name: v for name, v in self._asked.items() if v is not None}
        names = self._neighbours(place)
        wanted = [name for name in names if name not in at_hand]
        values = self._run(self._probe(wanted, at_hand)) if wanted else ()
        if values is None:
            self._next_plan()
            return
        at_hand.update(zip(wanted, values, strict=True))
        self._batch = {name: at_hand[name] for name in names}
        unknown = [value.nbytes for name, value in self._batch.items() if self._shape(name) is None]
        self._guessed_bytes = sum(unknown) // len(unknown) if unknown else self._guessed_bytes

    def _neighbours(self, place: int) -> list[str]:
        names, size = [], 0
        for step in range(2 * len(self._names)):
            other = place + (step // 2 if step % 2 == 0 else -1 - step // 2)
            if 0 <= other < len(self._names) and size <= BATCH_BYTES:
                names.append(self._names[other])
                shape = self._shape(names[-1])
                size += self._guessed_bytes if shape is None else 4 * math.prod(shape)
        return names

    def _probe(self, wanted: list[str], at_hand: Mapping[str, Array]) -> Sample:
        """Starts from the values at hand, so that a walk along the model runs each node once."""
        wiring = self._wiring
        nodes = wiring.makers(wanted, lambda name: name not in at_hand)
        read = {name for index in nodes for name in wiring.reads[index]}
        fed = {
            name: v
            for name, v in at_hand.items()
            if name in read and wiring.producer[name] not in nodes
        }
        fed |= self._sample.inputs
        probe = model_of_nodes(self._model, wiring.in_order(nodes))
        probe.graph.sparse_initializer.extend(self._model.graph.sparse_initializer)
        probe.graph.input.extend(declare(name, value) for name, value in fed.items())
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        allow_initializers_alone(probe)
        return replace(self._sample, model=probe.SerializeToString(), inputs=fed)

    def _shape(self, name: str) -> tuple[int, ...] | None:
        return fixed_shape(self._types.get(name))

    def _stand_in(self, name: str) -> Array | None:
        """Only for floats: a made-up integer could be a shape or an index that can't occur."""
        known = self._types.get(name)
        shape = fixed_shape(known)
        if known is None or shape is None or known.element not in FLOATS:
            return None
        dtype = helper.tensor_dtype_to_np_dtype(known.element)
        return random_tensor(np.random.default_rng(len(self._asked)), shape, dtype, 0.1, 1)


def declare(name: str, value: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)
