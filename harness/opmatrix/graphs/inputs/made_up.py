"""Marks a .npz of inputs that opmatrix made up, so that it never passes for the user's data.

The mark is the archive's comment, which numpy ignores. It holds a digest of the arrays, so a file
that the user has changed is theirs.
"""

import hashlib
import zipfile
from pathlib import Path

FORMAT = 1


def mark_made_up(path: Path) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = _mark(archive)


def is_made_up(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _mark(archive)
    except (OSError, zipfile.BadZipFile):
        return False  # Reading its arrays names the trouble.


def _mark(archive: zipfile.ZipFile) -> bytes:
    members = " ".join(f"{each.file_size}:{each.CRC}" for each in archive.infolist())
    digest = hashlib.sha256(members.encode()).hexdigest()[:16]
    return f"made up by opmatrix, format {FORMAT}, {digest}".encode()
