"""Keeps a model's large weights out of it, so that no edit copies them.

A sample's model refers to them as external data. Only when it goes to a toolchain or to a file are
they streamed back in, and only those that are still used.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from opmatrix.graphs.editing.steps import editable_copy, remove_named
from opmatrix.graphs.reading.nodes import REJECTIONS
from opmatrix.graphs.storage.bounds import MAX_GRAPH_BYTES
from opmatrix.records.case import Array, Sample

# A smaller model is quick to copy, and shape inference reads small constants.
LARGE_MODEL_BYTES = 8 << 20
LARGE_TENSOR_BYTES = 16 << 10
_SPILL_FILE = "weights.data"
_PAGE = 4096
_CHUNK = 1 << 20


class SpilledWeights(dict[str, Path]):
    """A sample's `weights`, in a scratch file that lasts as long as any sample refers to it."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="opmatrix-weights-")
        super().__init__({_SPILL_FILE: Path(self._folder.name, _SPILL_FILE)})

    def add(self, tensor: TensorProto, chunks: Iterable[bytes]) -> None:
        with self[_SPILL_FILE].open("ab") as file:
            # On a page of its own, so that a runtime can map it.
            file.write(bytes(-file.tell() % _PAGE))
            offset = file.tell()
            file.writelines(chunks)
            point_to(tensor, _SPILL_FILE, offset, file.tell() - offset)


@dataclass(frozen=True)
class FileSpan:
    path: Path
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, self.length, _CHUNK):
                yield file.read(min(_CHUNK, self.length - start))


class Pieces(list[bytes | FileSpan]):
    """The content of a file that is never whole in memory."""

    @property
    def size(self) -> int:
        return sum(map(len, self))

    def chunks(self) -> Iterator[bytes]:
        for piece in self:
            yield from [piece] if isinstance(piece, bytes) else piece.chunks()


def point_to(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.ClearField("raw_data")
    del tensor.external_data[:]
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def _span(tensor: TensorProto, weights: Mapping[str, Path]) -> FileSpan:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return FileSpan(weights[entries["location"]], int(entries["offset"]), int(entries["length"]))


def array_of(tensor: TensorProto, weights: Mapping[str, Path]) -> Array:
    if not tensor.external_data:
        return numpy_helper.to_array(tensor)
    whole = _without_data(tensor)
    whole.raw_data = b"".join(_span(tensor, weights).chunks())
    return numpy_helper.to_array(whole)


def weight_bytes(model: onnx.ModelProto, weights: Mapping[str, Path]) -> int:
    """Of the weights outside the model that it still uses."""
    return sum(len(_span(each, weights)) for each in model.graph.initializer if each.external_data)


def as_files(sample: Sample, name: str) -> dict[str, Pieces]:
    """The model as a file of this name. Weights that don't fit in one get a second, beside it."""
    if not sample.weights:
        return {name: Pieces([sample.model])}
    model = editable_copy(sample)
    graph = model.graph
    if len(sample.model) + weight_bytes(model, sample.weights) >= MAX_GRAPH_BYTES - _CHUNK:
        data = Pieces()
        for tensor in (each for each in graph.initializer if each.external_data):
            span = _span(tensor, sample.weights)
            data += [bytes(-data.size % _PAGE), span]
            point_to(tensor, f"{name}.data", data.size - len(span), len(span))
        return {name: Pieces([model.SerializeToString()]), f"{name}.data": data}

    stored = Pieces()
    for tensor in graph.initializer:
        body = Pieces([_without_data(tensor).SerializeToString()])
        if tensor.external_data:
            body += _field(
                TensorProto.RAW_DATA_FIELD_NUMBER, Pieces([_span(tensor, sample.weights)])
            )
        stored += _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, body)
    del graph.initializer[:]
    body = Pieces([graph.SerializeToString(), *stored])
    model.ClearField("graph")
    return {name: Pieces([model.SerializeToString(), *_field(model.GRAPH_FIELD_NUMBER, body)])}


def _without_data(tensor: TensorProto) -> TensorProto:
    external = ("external_data", "data_location")
    return TensorProto(**{f.name: v for f, v in tensor.ListFields() if f.name not in external})


def _field(number: int, body: Pieces) -> Pieces:
    """A protobuf field with a length. The library can only write what is whole in memory."""
    head, size = [number << 3 | 2], body.size
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return Pieces([bytes([*head, size]), *body])


def inline_weights(sample: Sample, most_bytes: int) -> Sample:
    """The sample with its weights inside the model, if no more than that is left of them."""
    if not sample.weights:
        return sample
    if weight_bytes(sample.proto, sample.weights) > most_bytes:
        return sample
    (whole,) = as_files(sample, "").values()
    return replace(sample, model=b"".join(whole.chunks()), weights={})


def checker_complaint(sample: Sample) -> str:
    """What the strict checker has against the model, if anything."""
    try:
        onnx.checker.check_model(_for_checker(sample), full_check=True)
    except (*REJECTIONS, ValueError) as error:
        return " ".join(str(error).split())[:300]
    return ""


def _for_checker(sample: Sample) -> bytes:
    """The model with each outside weight as an input, since the checker would look for its file."""
    if not sample.weights:
        return sample.model
    model = editable_copy(sample)
    graph = model.graph
    outside = {tensor.name: tensor for tensor in graph.initializer if tensor.external_data}
    for name in sorted(outside.keys() - {value.name for value in graph.input}):
        tensor = outside[name]
        graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    remove_named(graph.initializer, outside)
    return bytes(model.SerializeToString())
