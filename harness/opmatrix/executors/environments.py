"""One Python environment for each version, built from its lock with uv."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from opmatrix.catalog.documents import read_text
from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.toolchains import Toolchain
from opmatrix.records.errors import BadInput, Unavailable

Progress = Callable[[str], None]
FOR_LINUX = ("--python-platform", "x86_64-manylinux_2_28")


def python_version(toolchain: Toolchain, version: str) -> str:
    lock = toolchain.lock(version)
    if named := re.match(r"#\s*python:\s*(\d+\.\d+)\s", read_text(lock)):
        return named[1]
    raise BadInput(f"{lock}:1: a lock starts with its Python version, such as `# python: 3.11`")


def _versions_folder(toolchain: Toolchain, version: str) -> Path:
    return cache_folder() / "environments" / toolchain.name / version


def interpreter(toolchain: Toolchain, version: str) -> Path:
    """Where the environment's Python is, or will be. A changed lock is another environment."""
    return _versions_folder(toolchain, version) / toolchain.recipe_digest(version) / "bin/python"


def ensure_environment(toolchain: Toolchain, version: str, progress: Progress) -> Path:
    python = interpreter(toolchain, version)
    if python.exists():
        return python
    final = python.parent.parent
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(final.parent / "lock"):
            if not python.exists():
                progress(f"Installing {toolchain.name} {version} (once)")
                _build(toolchain, version, final)
    except OSError as error:
        raise Unavailable(f"can't install {toolchain.name} {version}: {error}") from None
    return python


def _build(toolchain: Toolchain, version: str, final: Path) -> None:
    # What a killed install left, and an environment whose base interpreter has gone.
    for remains in (*final.parent.glob("partial-*"), final):
        shutil.rmtree(remains, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=final.parent) as partial:
        building = Path(partial, "environment")
        wanted = python_version(toolchain, version)
        run_uv(
            f"{toolchain.name} {version}", "venv", "--no-project", "--python", wanted, str(building)
        )
        install(toolchain, version, "--compile-bytecode", "--python", str(building / "bin/python"))
        building.rename(final)


def install(toolchain: Toolchain, version: str, *destination: str) -> None:
    """Install the lock, and the user's wheel in place of the vendor's package if there is one."""
    command = ["pip", "install", "--no-deps", *destination]
    requirements = read_text(toolchain.lock(version))
    wheel = toolchain.versions[version].wheel
    if wheel:
        requirements = _without(requirements, toolchain.manifest.package or "")
    run_uv(
        f"{toolchain.name} {version}", *command, "--require-hashes", "-r", "-", stdin=requirements
    )
    if wheel:
        run_uv(f"{toolchain.name} {version}", *command, str(toolchain.folder / wheel))


def _without(requirements: str, package: str) -> str:
    lines = requirements.replace("\\\n", " ").splitlines()
    dropped = canonicalize_name(package)
    return "\n".join(line for line in lines if canonicalize_name(line.split("==")[0]) != dropped)


def run_uv(software: str, *arguments: str, stdin: str = "") -> None:
    done = subprocess.run(
        [find_uv_bin(), "--quiet", "--color=never", *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        # Away from the user's project, whose uv settings could override the lock.
        cwd=os.path.abspath(os.sep),
    )
    if done.returncode:
        reason = " ".join(done.stderr.split())[-600:]
        raise Unavailable(f"installing {software} failed: {reason}")


def remove_environment(toolchain: Toolchain, version: str) -> bool:
    folder = _versions_folder(toolchain, version)
    built = [path for path in folder.glob("*") if path.is_dir()]
    for path in built:
        with FileLock(folder / "lock"):
            # Renamed first, so that an interruption leaves nothing that looks whole.
            shutil.rmtree(path.rename(path.with_name(f"partial-{path.name}")))
    return bool(built)
