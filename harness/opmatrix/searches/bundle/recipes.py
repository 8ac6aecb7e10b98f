"""How a bundle's reader gets the toolchain's version: the same pins, or the same image."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from opmatrix.catalog.documents import read_text
from opmatrix.catalog.toolchains import Toolchain


@dataclass(frozen=True)
class Recipe:
    """With neither requirements nor an image, the version is a build of the user's own."""

    requirements: str = ""
    # The version that `requirements` are pinned for, or the interpreter in `image`.
    python: str = ""
    # The file name of a wheel that the vendor handed out, to install after the requirements.
    wheel: str = ""
    image: str = ""
    # Pins of conda packages that are laid over the requirements.
    conda: str = ""


def recipe_for(toolchain: Toolchain, name: str, extra: str | None = None) -> Recipe:
    version = toolchain.versions[name]
    if version.image:
        return Recipe(image=version.image, python=version.python or "python3")
    if not version.lock:
        return Recipe()
    lock = read_text(toolchain.folder / version.lock)
    more = toolchain.manifest.extras[extra] if extra else None
    lock += read_text(toolchain.folder / more.lock) if more and more.lock else ""
    conda = read_text(toolchain.folder / more.conda_lock) if more and more.conda_lock else ""
    python = re.match(r"# python: (\S+)", lock)
    replaced = canonicalize_name(toolchain.manifest.package or "") if version.wheel else None
    # Only the pins: a lock's comments and index options may hold paths and passwords.
    pins = re.finditer(r"^(\w[\w.-]*)\S*==(?:.*\\\n)*.*", lock, re.MULTILINE)
    by_package = {canonicalize_name(pin[1]): pin[0] for pin in pins}
    kept = [pin for package, pin in by_package.items() if package != replaced]
    conda_pins = re.findall(r"^\S+::\S+", conda, re.MULTILINE)
    if conda_pins and more:
        kept.insert(0, f"# This model also needs {more.title}, which conda.txt pins.")
    return Recipe(
        requirements="\n".join(kept) + "\n",
        python=python[1] if python else "3",
        conda="".join(f"{pin}\n" for pin in conda_pins),
        wheel=Path(version.wheel or "").name,
    )
