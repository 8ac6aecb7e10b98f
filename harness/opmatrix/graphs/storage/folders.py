"""Lists the user's files in a folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from opmatrix.records.errors import BadInput


def files_under(folder: Path, suffixes: Collection[str] | None = None) -> Iterator[Path]:
    """At any depth and through links, as data sets keep a folder for each class. Hidden files stay
    out. The order is the same on every machine."""

    def refuse(error: OSError) -> None:
        raise BadInput(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).absolute()
        above = {each.resolve() for each in (here, *here.parents)}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in above
        )
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if suffixes is None or file.suffix.lower() in suffixes:
                yield file
