"""Moves finished files into a folder, and puts the old ones back if any step fails."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def swap_in(
    staging: Path, folder: Path, new: Collection[str], gone: Collection[str], scratch: Path
) -> Iterator[None]:
    """An error or Ctrl-C, here or in the block, undoes it. Old files wait in `scratch`."""
    for name in new:
        # The copy of a read-only file is read-only too.
        (staging / name).chmod((staging / name).stat().st_mode | stat.S_IWUSR)
        if os.path.lexists(folder / name):  # The new file is on the disk before the old one goes.
            with (staging / name).open("r+b") as file:
                os.fsync(file.fileno())
    with ExitStack() as undo:
        for number, name in enumerate(gone):
            undo.callback(_put_back, scratch / f"gone-{number}", folder / name)
            (folder / name).rename(scratch / f"gone-{number}")
        for number, name in enumerate(new):
            _replace(staging / name, folder / name, scratch / f"old-{number}", undo)
        yield
        undo.pop_all()
    for parent in sorted({each for name in gone for each in Path(name).parents[:-1]}, reverse=True):
        _remove_if_empty(folder / parent)


def make_folders(folder: Path, undo: ExitStack) -> None:
    for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        undo.callback(_remove_if_empty, each)
        each.mkdir(exist_ok=True)


def _replace(source: Path, path: Path, old: Path, undo: ExitStack) -> None:
    make_folders(path.parent, undo)
    if not os.path.lexists(path):
        undo.callback(path.unlink, missing_ok=True)
    else:
        undo.callback(_put_back, old, path)
        if not path.is_symlink():
            shutil.copymode(path, source)  # A private file stays private.
        try:
            # With a second link, the name is never without a file, even after a kill.
            os.link(path, old, follow_symlinks=False)
        except (OSError, NotImplementedError):
            path.rename(old)
    source.replace(path)


def _put_back(old: Path, path: Path) -> None:
    if os.path.lexists(old):
        old.replace(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
