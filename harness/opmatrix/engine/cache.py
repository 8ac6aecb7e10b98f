"""Verdicts by a key that covers everything they depend on."""

import hashlib
import os
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec

from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.options import Options
from opmatrix.catalog.toolchains import Toolchain, digest
from opmatrix.executors.choice import identity, steering_variables
from opmatrix.records.case import Column, Sample
from opmatrix.records.result import Result

_JUDGING_LAYERS = ("engine", "executors", "graphs", "records")


@cache
def _harness_digest() -> str:
    package = Path(__file__).parents[1]
    sources = [path for layer in _JUDGING_LAYERS for path in (package / layer).rglob("*.py")]
    sources.append(package / "catalog/rules.py")
    libraries = map(version, ("onnx", "onnx-ir", "onnxruntime", "numpy"))
    return digest(*(path.read_bytes() for path in sorted(sources)), *libraries)


def column_digest(toolchain: Toolchain, column: Column, options: Options) -> str | None:
    """None where results can't be cached."""
    software = identity(toolchain, column.version, column.executor)
    if software is None:
        return None
    target = toolchain.targets[column.target]
    named = [(str(path.relative_to(toolchain.folder)), path) for path in toolchain.files]
    named += [(name, Path(path)) for name, path in target.files.items()]
    contents = [(name, _file_digest(path)) for name, path in named]
    limits = options.timeout, options.memory, options.tolerances
    variables = steering_variables(toolchain, column)
    settings = [column, toolchain.versions[column.version], target, limits, variables, contents]
    return digest(_harness_digest(), software, msgspec.json.encode(settings))


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def sample_digest(sample: Sample) -> str:
    whole = hashlib.sha256(digest(sample.model, sample.doubt, sample.inputs_from).encode())
    for name, array in (*sample.inputs.items(), *enumerate(sample.expected or ())):
        whole.update(repr((name, array.dtype.str, array.shape)).encode())
        whole.update(array.tobytes())
    for _, path in sorted(sample.weights.items()):
        whole.update(_file_digest(path))
    return whole.hexdigest()


def _path(key: str) -> Path:
    return cache_folder() / "results" / key[:2] / key[2:]


def recall(key: str) -> Result | None:
    """A missing, unreadable or damaged entry is a miss: zlib's checksum tells."""
    try:
        return msgspec.json.decode(zlib.decompress(_path(key).read_bytes()), type=Result)
    except (OSError, zlib.error, msgspec.DecodeError):
        return None


def remember(key: str, result: Result) -> None:
    """A cache that can't be written only costs time."""
    path = _path(key)
    partial = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(zlib.compress(msgspec.json.encode(result), 1))
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()


def forget(key: str) -> None:
    with suppress(OSError):
        _path(key).unlink()
