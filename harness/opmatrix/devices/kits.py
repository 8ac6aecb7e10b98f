"""What a device gets once for all its cells: a toolchain's runner, and its runtime."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from opmatrix.catalog.toolchains import Toolchain
from opmatrix.executors.environments import Progress, interpreter, python_version
from opmatrix.executors.installing import run_uv
from opmatrix.records.errors import Unavailable
from opmatrix.records.text_files import read_text


def kit_files(
    toolchain: Toolchain, version: str, machine: str, progress: Progress
) -> dict[str, Path]:
    """By their names in the runner's folder. `machine` is what the device's `uname -m` prints."""
    files = {path.name: path for path in toolchain.folder.glob("runner*") if path.is_file()}
    runner = toolchain.manifest.runner
    if runner and runner.package_files:
        folder = _runtime_files(toolchain, version, machine, progress)
        files |= {name: folder / name for names in runner.package_files.values() for name in names}
    return dict(sorted(files.items()))


def _runtime_files(toolchain: Toolchain, version: str, machine: str, progress: Progress) -> Path:
    """From the very release that compiled the model, as the vendor built it for that processor."""
    runner, source = toolchain.manifest.runner, toolchain.versions[version]
    assert runner
    if not source.lock or source.wheel or not re.fullmatch(r"\w+", machine):
        raise Unavailable(f"no runtime of {toolchain.name} {version} is known for {machine}")
    environment = interpreter(toolchain, version).parents[1]
    final = environment.with_name(f"runtime-{machine}-{environment.name}")
    names = [name for each in runner.package_files.values() for name in each]
    final.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(final.with_suffix(".lock")):
        if all((final / name).is_file() for name in names):
            return final
        software = f"the runtime of {toolchain.name} {version} for {machine}"
        progress(f"Installing {software} (once)")
        pins = re.findall(
            r"^([\w.-]+)(==(?:.*\\\n)*.*)", read_text(toolchain.lock(version)), re.MULTILINE
        )
        wanted = "".join(f"{name}{rest}\n" for name, rest in pins if name in runner.package_files)
        python = ("--python-version", python_version(toolchain, version))
        platform = ("--python-platform", f"{machine}-manylinux_2_28", "--only-binary", ":all:")
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=final.parent) as site:
            install = ("pip", "install", "--no-deps", "--require-hashes", *python, *platform)
            run_uv(software, *install, "--target", site, "-r", "-", stdin=wanted)
            for name in names:
                if not Path(site, name).is_file():
                    raise Unavailable(f"{software} has no {name}")
                os.makedirs((final / name).parent, exist_ok=True)
                shutil.move(Path(site, name), final / name)
    return final
