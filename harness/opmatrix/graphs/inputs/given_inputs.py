"""Inputs that the user saved with numpy."""

import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import onnx

from opmatrix.graphs.reading.nodes import fed_inputs, type_of
from opmatrix.graphs.storage.bounds import check_input_bytes
from opmatrix.graphs.storage.lfs import refuse_lfs_pointer
from opmatrix.graphs.storage.shapes import spell
from opmatrix.records.case import Array
from opmatrix.records.errors import BadInput


def archived_name(name: str) -> str:
    """An input's name in a .npz, where one that climbs out of a folder would be such a path."""
    return quote(name, safe="") if ".." in re.split(r"[/\\]", name) or "\0" in name else name


def read_arrays(
    path: Path, names: Sequence[str], ignored: Collection[str] = ()
) -> dict[str, Array]:
    """The arrays of a .npz by input name, or of a .npy for a model with one input."""
    try:
        refuse_lfs_pointer(path, str(path))
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as archive:
                check_input_bytes(sum(member.file_size for member in archive.zip.infolist()))
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
        else:
            check_input_bytes(path.stat().st_size)
            arrays = {"arr_0": np.array(np.load(path, mmap_mode="r", allow_pickle=False))}
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise BadInput(
            f"{path} is not a whole .npz or .npy of plain arrays; pickled objects are refused"
        ) from None
    if list(arrays) == ["arr_0"] and len(names) == 1:
        return {names[0]: arrays["arr_0"]}
    own_names = {archived_name(name): name for name in names}
    arrays = {
        own_names.get(name, name): array for name, array in arrays.items() if name not in ignored
    }
    if arrays.keys() != set(names):
        held, wanted = (", ".join(map(repr, each)) or "none" for each in (arrays, names))
        raise BadInput(f"{path} holds {held}, but the model's inputs are {wanted}")
    return arrays


def fit_inputs(arrays: dict[str, Array], model: onnx.ModelProto, path: Path) -> dict[str, Array]:
    """The arrays in the graph's order, each of just the shape and type that its input has."""
    inputs = {}
    for value in fed_inputs(model.graph):
        array, declared = arrays[value.name], type_of(value.type)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.element)
        if array.shape != declared.shape or array.dtype.name != dtype.name:
            raise BadInput(
                f"{path} has {value.name!r} as {array.dtype} {spell(array.shape)}, but the model "
                f"takes {dtype} {spell(declared.shape or ())}"
            )
        inputs[value.name] = np.asarray(array, dtype, order="C")
    return inputs
