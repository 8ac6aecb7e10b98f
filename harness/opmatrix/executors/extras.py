"""Packages that only some models make a toolchain need, installed when a driver first asks.

An extra is a folder that is laid over a version's environment, so all versions share one copy.
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from opmatrix.catalog.documents import read_text
from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.toolchains import Toolchain
from opmatrix.executors.environments import FOR_LINUX, Progress, python_version, run_uv
from opmatrix.records.errors import BadInput, Unavailable

# Run by uv apart from opmatrix, so that those who need no extra never download it.
_INSTALLER = Path(__file__).with_name("conda_installer.py")
_INSTALLER_NEEDS = "py-rattler==0.30.0"
_CONDA_PIN = re.compile(
    r"(?P<channel>[\w-]+)/(?P<subdir>[\w-]+)::(?P<name>[\w.-]+)=(?P<version>[\w.+!]+)="
    r"(?P<build>\w+) +# sha256:(?P<sha256>\w{64})"
)


def obstacle(toolchain: Toolchain, version: str, extra: str) -> str:
    """Why this version can't have the extra, with the remedy. Empty if it can."""
    if extra not in toolchain.manifest.extras:
        raise BadInput(f"{toolchain.folder}: the driver needs {extra!r}, which is not in [extras]")
    title = toolchain.manifest.extras[extra].title
    if not toolchain.versions[version].lock:
        return f"for this model {toolchain.name} needs {title}; install it in the registered Python"
    return ""


def site_within(toolchain: Toolchain, version: str) -> str:
    """Where an extra's Python packages are, within its folder."""
    return f"lib/python{python_version(toolchain, version)}/site-packages"


def ensure_extra(toolchain: Toolchain, version: str, extra: str, progress: Progress) -> Path:
    home = cache_folder() / "environments" / toolchain.name / f"extra-{extra}"
    final = home / f"{toolchain.extra_digest(extra)}-{python_version(toolchain, version)}"
    if final.exists():
        return final
    title = toolchain.manifest.extras[extra].title
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"):
            if not final.exists():
                progress(f"For this model {toolchain.name} needs {title}. Installing it (once)")
                for remains in home.glob("partial-*"):
                    shutil.rmtree(remains, ignore_errors=True)
                with tempfile.TemporaryDirectory(prefix="partial-", dir=home) as partial:
                    _fill(toolchain, version, extra, Path(partial, "extra"), progress)
                    Path(partial, "extra").rename(final)
    except OSError as error:
        raise Unavailable(f"can't install {title}: {error}") from None
    return final


def _fill(toolchain: Toolchain, version: str, extra: str, folder: Path, progress: Progress) -> None:
    source = toolchain.manifest.extras[extra]
    site = folder / site_within(toolchain, version)
    site.mkdir(parents=True)
    if source.conda_lock:
        pins = _conda_pins(toolchain.folder / source.conda_lock)
        progress(f"  downloading {len(pins)} conda packages")
        run = ("run", "--no-project", "--isolated", "--with", _INSTALLER_NEEDS, "python", "-I")
        run_uv(source.title, *run, str(_INSTALLER), str(folder), stdin=json.dumps(pins))
    if source.lock:
        progress("  installing its Python packages")
        python = ("--python-version", python_version(toolchain, version))
        install = ("pip", "install", "--no-deps", "--require-hashes", *FOR_LINUX, *python)
        lock = os.fspath(toolchain.folder / source.lock)
        run_uv(source.title, *install, "--target", str(site), "-r", lock)


def _conda_pins(lock: Path) -> list[dict[str, str]]:
    pins = []
    for number, line in enumerate(read_text(lock).splitlines(), 1):
        if pin := _CONDA_PIN.fullmatch(line.strip()):
            pins.append(pin.groupdict())
        elif line.partition("#")[0].strip():
            form = "CHANNEL/SUBDIR::NAME=VERSION=BUILD  # sha256:HASH"
            raise BadInput(f"{lock}:{number}: expected {form}")
    return pins
