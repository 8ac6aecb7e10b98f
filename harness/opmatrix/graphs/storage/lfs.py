"""A checkout without Git LFS holds a few lines of text in place of each large file."""

from pathlib import Path

from opmatrix.records.errors import BadInput

_POINTER = b"version https://git-lfs"


def refuse_lfs_pointer(path: Path, called: str) -> None:
    """`called` is how the message names the file."""
    with path.open("rb") as file:
        if file.read(len(_POINTER)) == _POINTER:
            raise BadInput(f"{called} is a Git LFS pointer; fetch the file with `git lfs pull`")
