"""Weights that a model keeps in other files."""

import posixpath
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import onnx

from opmatrix.graphs.bounds import GIB, MAX_WEIGHT_BYTES
from opmatrix.graphs.lfs import refuse_lfs_pointer
from opmatrix.graphs.nodes import all_nodes, subgraphs
from opmatrix.records.errors import BadInput

_INLINE_BYTES = GIB
# Shape inference reads small constants, and can't follow them into another file.
_ALWAYS_INLINE_BYTES = 1024


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for sparse in model.graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    in_functions = (n for f in model.functions for n in all_nodes(onnx.GraphProto(node=f.node)))
    for node in (*all_nodes(model.graph), *in_functions):
        for attribute in node.attribute:
            yield from (attribute.t, attribute.sparse_tensor.values, *attribute.tensors)
        for inner in subgraphs(node):
            yield from inner.initializer


def gather_weights(model: onnx.ModelProto, path: Path) -> tuple[bool, dict[str, Path]]:
    """Move external data into the model where it fits. Returns whether the model has changed,
    and the files that it still needs, by location."""
    external = [t for t in _tensors(model) if t.data_location == onnx.TensorProto.EXTERNAL]
    spans = [_span(tensor, path) for tensor in external]
    total = sum(length for *_, length in spans)
    if total > MAX_WEIGHT_BYTES:
        raise BadInput(f"its weights take over {MAX_WEIGHT_BYTES // GIB} GiB, which is the limit")
    fits = total + model.ByteSize() <= _INLINE_BYTES if external else True
    files = {}
    for tensor, (location, offset, length) in zip(external, spans, strict=True):
        if not fits and length > _ALWAYS_INLINE_BYTES:
            files[location] = path.parent.absolute() / location
            continue
        with (path.parent / location).open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return bool(external), files


def _span(tensor: onnx.TensorProto, model_path: Path) -> tuple[str, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    named = entries.get("location", "")
    location = posixpath.normpath(named.replace("\\", "/").replace("\0", ""))
    file = model_path.parent / location
    # A download cache links the model and its data alike into one other folder.
    folders = (model_path.parent.resolve(), model_path.resolve().parent)
    escapes = PureWindowsPath(location).anchor or location.split("/")[0] == ".."
    if escapes or not any(file.resolve().is_relative_to(folder) for folder in folders):
        raise BadInput(f"its external data {named!r} lies outside the model's folder")
    if not file.is_file():
        raise BadInput(f"its external data {named!r} is missing; put it beside the model")
    refuse_lfs_pointer(file, f"its external data {named!r}")
    size = file.stat().st_size
    offset, length = entries.get("offset", "0"), entries.get("length", "0")
    if not (offset.isdecimal() and length.isdecimal()) or int(offset) + int(length) > size:
        raise BadInput(f"its external data {named!r} is too short for tensor {tensor.name!r}")
    return location, int(offset), int(length) if "length" in entries else size - int(offset)


def external_files(path: Path) -> set[Path]:
    model = onnx.load_from_string(path.read_bytes())
    external = (t for t in _tensors(model) if t.data_location == onnx.TensorProto.EXTERNAL)
    return {path.parent / _span(tensor, path)[0] for tensor in external}
