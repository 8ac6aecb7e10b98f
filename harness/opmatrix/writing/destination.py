"""A folder that a command writes to, and which of its files may be replaced."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from opmatrix.records.errors import BadInput
from opmatrix.records.weight_files import file_digest
from opmatrix.writing.ledger import GROWING, Ledger
from opmatrix.writing.swap import make_folders, swap_in


class CannotWrite(BadInput):
    """The system refused, as on a full disk. Every file is as it was."""


class Batch:
    """The changes that a command makes to a folder. Names are paths within that folder."""

    def __init__(self, staging: Path) -> None:
        self.staging = staging
        self.removed: list[str] = []
        self.tidied: list[str] = []
        self.growing: list[str] = []

    def path(self, name: str) -> Path:
        """Where to write this file for now. What is written beside it or below it goes along."""
        path = self.staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def remove(self, *names: str) -> None:
        """These files or folders must go, unless they are written anew."""
        self.removed += names

    def tidy(self, *names: str) -> None:
        """These go too, but for what the user wrote or changed, even with `force`."""
        self.tidied += names


class Destination:
    def __init__(
        self,
        folder: Path,
        force: bool = False,
        is_recognised: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        """`is_recognised` tells a file of opmatrix's by its content, where the ledger lacks it."""
        self.folder, self._force, self._is_recognised = folder, force, is_recognised

    def check(self, *names: str) -> None:
        """Call it before long work, so that none ends with nowhere to write these files."""
        nearest = next(p for p in (self.folder, *self.folder.absolute().parents) if p.exists())
        if not nearest.is_dir():
            raise CannotWrite(f"can't write to {self.folder}: {nearest} is no folder")
        if not os.access(nearest, os.W_OK):
            raise CannotWrite(f"can't write to {self.folder}: Permission denied")
        with _system_errors(self.folder):
            self._refuse_users_files(self._files_at(names), Ledger(self.folder))

    @contextmanager
    def writing(self) -> Iterator[Batch]:
        """The folder changes only if the block ends with no error, and then all at once."""
        with _staged(self.folder) as (batch, scratch):
            yield batch
            ledger = Ledger(self.folder)
            new = {
                name: file_digest(batch.staging / name).hex()
                for name in _files_under(batch.staging)
            }
            gone = [name for name in self._files_at(batch.removed) if name not in new]
            replaced = [name for name in new if os.path.lexists(self.folder / name)]
            changed = [name for name in replaced if not _holds(self.folder / name, new[name])]
            self._refuse_users_files([*changed, *gone], ledger)
            stale = [name for name in self._files_at(batch.tidied) if name not in new]
            gone = sorted({*gone, *(name for name in stale if self._is_ours(name, ledger))})
            with swap_in(batch.staging, self.folder, new, gone, scratch):
                if new:
                    ledger.record(new | dict.fromkeys(batch.growing, GROWING))
            if replaced or gone:
                with suppress(OSError):
                    ledger.compact(scratch)

    def append(self, name: str, content: bytes) -> None:
        """To a file that a batch wrote as `growing`."""
        with _system_errors(self.folder), (self.folder / name).open("ab") as file:
            file.write(content)

    def create(self, name: str, content: bytes) -> None:
        """One small file. If the name is free, this is quick enough to do thousands of times."""
        path = self.folder / name
        if os.path.lexists(path):
            with self.writing() as batch:
                batch.path(name).write_bytes(content)
            return
        with _system_errors(self.folder), ExitStack() as undo:
            make_folders(path.parent, undo)
            Ledger(self.folder).record({name: hashlib.sha256(content).hexdigest()})
            undo.callback(path.unlink, missing_ok=True)
            path.write_bytes(content)
            undo.pop_all()

    def _files_at(self, names: Iterable[str]) -> list[str]:
        found = []
        for name in names:
            path = self.folder / name
            if path.is_dir() and not path.is_symlink():
                found += [f"{name}/{each}" for each in _files_under(path)]
            elif os.path.lexists(path):
                found.append(name)
        return list(dict.fromkeys(found))

    def _refuse_users_files(self, names: Iterable[str], ledger: Ledger) -> None:
        for name in names:
            path = self.folder / name
            if not (path.is_file() or path.is_symlink()):
                raise BadInput(f"can't write {path}: it is there already, and is no file")
            if not (self._force or self._is_ours(name, ledger)):
                why = (
                    "was changed since opmatrix wrote it"
                    if name in ledger.digests
                    else "opmatrix has no record of writing"
                )
                raise BadInput(
                    f"this would overwrite {path}, which {why}: name another place, or give --force"
                )

    def _is_ours(self, name: str, ledger: Ledger) -> bool:
        path = self.folder / name
        if path.is_symlink() or not path.is_file() or not os.access(path, os.W_OK):
            return False
        if not path.stat().st_size:  # As `mktemp` makes it: there is nothing to lose.
            return True
        if (digest := ledger.digests.get(name)) is None:
            return self._is_recognised(path)
        return digest == GROWING or _holds(path, digest)


@contextmanager
def updating(folder: Path) -> Iterator[Batch]:
    """All or none, for files whose new content was made from the old, so that no edit is lost."""
    with _staged(folder) as (batch, scratch):
        yield batch
        with swap_in(batch.staging, folder, _files_under(batch.staging), [], scratch):
            pass


@contextmanager
def _staged(folder: Path) -> Iterator[tuple[Batch, Path]]:
    with _system_errors(folder), ExitStack() as undo:
        make_folders(folder, undo)
        # Inside the folder, so that the last step is a rename.
        with tempfile.TemporaryDirectory(
            prefix=".opmatrix-partial-", dir=folder, ignore_cleanup_errors=True
        ) as scratch:
            yield Batch(Path(scratch, "new")), Path(scratch)
        undo.pop_all()


@contextmanager
def _system_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotWrite(f"can't write to {folder}: {error.strerror or error}") from None


def _files_under(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and not path.is_symlink() and file_digest(path).hex() == digest
