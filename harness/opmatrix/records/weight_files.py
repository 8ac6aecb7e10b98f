"""Facts about the files that hold a sample's large weights."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path


def weights_folder(weights: Mapping[str, Path]) -> Path | None:
    """What the locations of external data are relative to."""
    return next((path.parents[location.count("/")] for location, path in weights.items()), None)


def weights_digest(weights: Mapping[str, Path]) -> bytes:
    stats = ((path, path.stat()) for _, path in sorted(weights.items()))
    return b"".join(_remembered_digest(path, stat.st_mtime_ns) for path, stat in stats)


@lru_cache(maxsize=1024)  # Every cut of a model refers to the same files.
def _remembered_digest(path: Path, modified: int) -> bytes:
    return file_digest(path)


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
