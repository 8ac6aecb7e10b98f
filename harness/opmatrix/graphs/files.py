"""A user's .onnx file as a sample, and back."""

import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from opmatrix.graphs import bounds
from opmatrix.graphs.external import gather_weights
from opmatrix.graphs.given_inputs import archived_name, fit_inputs, read_arrays
from opmatrix.graphs.inputs import make_inputs
from opmatrix.graphs.lfs import refuse_lfs_pointer
from opmatrix.graphs.nodes import all_nodes, fed_inputs, subgraphs
from opmatrix.graphs.shapes import fix_shapes
from opmatrix.records.case import Array, Sample
from opmatrix.records.errors import BadInput

_EXPORTERS = {
    **dict.fromkeys([".pt", ".pth", ".pt2", ".safetensors"], "torch.onnx.export"),
    **dict.fromkeys([".tflite", ".h5", ".keras"], "tf2onnx"),
}
_NUMPY_TYPES = {*range(1, 8), *range(9, 14)}  # ONNX's codes for the numbers that .npy holds


def load_sample(
    path: Path, shapes: Mapping[str, Sequence[int]] | None = None, inputs: Path | None = None
) -> Sample:
    """The file is only read. Where nothing needs fixing, toolchains get its very bytes."""
    content, model = _parse(path)
    if inputs is None and path.with_suffix(".npz").is_file():
        inputs = path.with_suffix(".npz")
    try:
        _check_bounds(model.graph)
        _check_names(model.graph)
        for value in fed_inputs(model.graph):
            if value.type.tensor_type.elem_type not in _NUMPY_TYPES:
                raise BadInput(f"input {value.name!r} is no tensor of plain numbers")
        inlined, weights = gather_weights(model, path)
        given = read_arrays(inputs, model) if inputs else {}
        notices = fix_shapes(model, shapes or {}, {name: a.shape for name, a in given.items()})
        values = fit_inputs(given, model, inputs) if inputs else make_inputs(model)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except (TypeError, ValueError, OverflowError) as error:
        # Such as an axis that is a string, or a rank or a size past what numpy or ONNX can hold.
        raise BadInput(f"{path}: no inputs can be made for it: {error}") from None
    if inlined or notices is not None:
        content = model.SerializeToString()
    doubt = "" if weights else _strict_complaint(content)
    warning = [f"the strict ONNX checker rejects this file: {doubt}"] if doubt else []
    return Sample(
        content,
        values,
        weights=weights,
        notices=(*(notices or ()), *warning),
        doubt=doubt,
        resized=notices is not None,
        inputs_from="given" if inputs else "generated",
    )


def _parse(path: Path) -> tuple[bytes, onnx.ModelProto]:
    if exporter := _EXPORTERS.get(path.suffix.lower()):
        raise BadInput(f"{path}: opmatrix reads ONNX; export the model first, as with {exporter}")
    try:
        if path.stat().st_size >= bounds.MAX_GRAPH_BYTES:
            raise BadInput(f"{path}: an ONNX file holds under 2 GiB; save it with external data")
        refuse_lfs_pointer(path, f"{path}: this")
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if not content:
        raise BadInput(f"{path}: the file is empty")
    try:
        model = onnx.load_from_string(content)
    except (DecodeError, UnicodeDecodeError):
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise BadInput(f"{path}: this is not an ONNX model, or it is cut short")
    return content, model


def _check_bounds(graph: onnx.GraphProto) -> None:
    level, nodes = [graph], 0
    for _ in range(bounds.MAX_NESTING + 1):
        nodes += sum(len(each.node) for each in level)
        if nodes > bounds.MAX_NODES:
            raise BadInput(f"it has more than {bounds.MAX_NODES:,} nodes, which is the limit")
        level = [inner for each in level for node in each.node for inner in subgraphs(node)]
    if level:
        raise BadInput(f"its subgraphs nest more than {bounds.MAX_NESTING} deep, the limit")


def _check_names(graph: onnx.GraphProto) -> None:
    names = [value.name for value in (*graph.input, *graph.output)]
    names += [tensor.name for tensor in graph.initializer]
    for node in all_nodes(graph):
        names += (node.name, node.op_type, *node.input, *node.output)
    # protobuf hands back as bytes a string that it can't decode.
    if damaged := [name for name in names if not isinstance(name, str)]:
        raise BadInput(f"the name {damaged[0]!r} is not UTF-8, which ONNX requires")


def _strict_complaint(content: bytes) -> str:
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).split())[:300]
    return ""


def save_arrays(arrays: Mapping[str, Array], path: Path) -> None:
    # Not np.savez, whose own keywords ("file", "allow_pickle") are fine names for an input.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{archived_name(name)}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def save_sample(sample: Sample, path: Path) -> None:
    """Write the model, its inputs beside it as .npz, and any external weights."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(sample.model)
    save_arrays(sample.inputs, path.with_suffix(".npz"))
    for location, source in sample.weights.items():
        copy = path.parent / location
        if not (copy.exists() and copy.samefile(source)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
