"""Versions that the user registered with `opmatrix toolchains add`."""

import shutil
from pathlib import Path

import msgspec

from opmatrix.catalog.documents import FORMAT, refuse_newer
from opmatrix.catalog.home import data_folder
from opmatrix.catalog.toolchains.manifests import Version
from opmatrix.records.errors import BadInput
from opmatrix.writing.destination import updating

_RECORD = "version.json"


class _Record(msgspec.Struct):
    format: int
    # Its lock and wheel are named relative to the record's folder.
    version: Version


def _folder(toolchain: str) -> Path:
    return data_folder() / "versions" / toolchain


def added_versions(toolchain: str) -> dict[str, Version]:
    versions = {}
    for path in _folder(toolchain).glob(f"*/{_RECORD}"):
        try:
            data = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
            refuse_newer(path, data.get("format"), FORMAT)
            version = msgspec.convert(data, _Record).version
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadInput(
                f"{path}: {error}; delete its folder and add the version again"
            ) from None
        versions[path.parent.name] = msgspec.structs.replace(
            version,
            lock=version.lock and str(path.parent / version.lock),
            conda_lock=version.conda_lock and str(path.parent / version.conda_lock),
            wheel=version.wheel and str(path.parent / version.wheel),
        )
    return versions


def add_version(toolchain: str, name: str, version: Version) -> None:
    """Keeps copies of the locks and the wheel, so that the originals may move or change."""
    with updating(_folder(toolchain) / name) as batch:
        copies = {
            field: Path(shutil.copy(source, batch.path(Path(source).name))).name
            for field in ("lock", "conda_lock", "wheel")
            if (source := getattr(version, field))
        }
        record = _Record(FORMAT, msgspec.structs.replace(version, **copies))
        batch.path(_RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)))


def forget_version(toolchain: str, name: str) -> bool:
    folder = _folder(toolchain) / name
    if not folder.is_dir():
        return False
    shutil.rmtree(folder)
    return True
