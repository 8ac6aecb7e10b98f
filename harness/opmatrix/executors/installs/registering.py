"""Turns the user's own wheel, interpreter or image into a version."""

import os
import shutil
from pathlib import Path
from zipfile import is_zipfile

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from opmatrix.catalog.toolchains.finding import Toolchain, nearest_earlier, version_order
from opmatrix.catalog.toolchains.manifests import Version
from opmatrix.graphs.storage.lfs import refuse_lfs_pointer
from opmatrix.records.errors import BadInput


def _nearest(toolchain: Toolchain, name: str, having: str) -> str | None:
    """The newest built-in version with a lock or an image that is no newer, or else the oldest."""
    builtin = [each for each, v in toolchain.manifest.versions.items() if getattr(v, having)]
    return nearest_earlier(name, builtin) or min(builtin, key=version_order, default=None)


def from_wheel(toolchain: Toolchain, wheel: Path) -> Version:
    """It is installed with the pins of the nearest built-in version."""
    if wheel.is_file():
        refuse_lfs_pointer(wheel, str(wheel))
    if not is_zipfile(wheel):
        raise BadInput(f"{wheel}: {'not a whole wheel' if wheel.exists() else 'no such file'}")
    try:
        package, release, *_ = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename:
        raise BadInput(f"{wheel}: keep the name that the vendor gave the wheel") from None
    like = _nearest(toolchain, str(release), "lock")
    if like is None or toolchain.manifest.package is None:
        raise BadInput(f"{toolchain.name} is not installed from a wheel; use --python or --image")
    if package != canonicalize_name(toolchain.manifest.package):
        raise BadInput(f"{wheel} holds {package}, not {toolchain.manifest.package}")
    conda_lock = toolchain.versions[like].conda_lock
    return Version(
        lock=str(toolchain.lock(like)),
        conda_lock=conda_lock and str(toolchain.folder / conda_lock),
        wheel=str(wheel),
    )


def from_python(name: str) -> Version:
    found = shutil.which(name)
    if not found:
        raise BadInput(f"{name}: no such interpreter")
    # Not resolved: a virtual environment's python is a link, and works only by its own path.
    return Version(python=os.path.abspath(found))


def from_image(toolchain: Toolchain, version: str, image: str, python: str | None) -> Version:
    """Unless told otherwise, it is laid out like the vendor's nearest image."""
    like = None if python else _nearest(toolchain, version, "image")
    model = toolchain.versions[like] if like else Version(python=python)
    return Version(image=image, python=model.python, environment=model.environment)
