"""The Docker engine, and the image of each version."""

import io
import os
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.toolchains.finding import Toolchain, digest
from opmatrix.executors.installs import extras
from opmatrix.executors.installs.environments import (
    FOR_LINUX,
    Progress,
    download_words,
    ensure_conda_base,
    install,
    python_version,
)
from opmatrix.records.errors import HarnessError, Unavailable

if TYPE_CHECKING:
    from docker import DockerClient

PLATFORM = "linux/amd64"
_SITE = "/opt/toolchain"
_EXTRA = "/opt/extra"
_CONDA = "/opt/conda"


@cache
def engine() -> "DockerClient":
    import docker

    try:
        client = docker.from_env(timeout=600)
    except (docker.errors.DockerException, OSError) as error:
        if "Permission denied" in str(error):
            raise Unavailable(
                "the Docker engine's socket refuses this user; join the docker group"
            ) from None
        raise Unavailable("no Docker engine answers; start one, or set DOCKER_HOST") from None
    return client


def engine_lost(error: BaseException) -> HarnessError:
    """Not `Unavailable`: a run that lost its engine halfway must not end green."""
    return HarnessError(f"the Docker engine has stopped answering; start it again ({error})")


def _base_image(toolchain: Toolchain, version: str) -> str:
    default = f"python:{python_version(toolchain, version)}-slim-bookworm"
    return os.environ.get("OPMATRIX_BASE_IMAGE") or default


def image_name(toolchain: Toolchain, version: str) -> str:
    if vendors := toolchain.versions[version].image:
        return vendors
    recipe = digest(toolchain.recipe_digest(version), _base_image(toolchain, version))[:12]
    return f"opmatrix/{toolchain.name.lower()}:{version.replace('+', '_')}-{recipe}"


def image_id(name: str) -> str | None:
    from docker.errors import ImageNotFound

    try:
        return str(engine().images.get(name).id)
    except ImageNotFound:
        return None
    except OSError as error:
        raise engine_lost(error) from None


def ensure_image(toolchain: Toolchain, version: str, progress: Progress, *, pull: bool) -> str:
    """Build the image from the lock. A vendor's is gigabytes, and is pulled only if `pull`."""
    from docker.errors import DockerException

    name = image_name(toolchain, version)
    if image_id(name):
        return name
    is_vendors = toolchain.versions[version].image is not None
    if is_vendors and not pull:
        raise Unavailable(missing_image(toolchain, version))
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / f"image-{digest(name)[:12]}.lock"):
            if is_vendors:
                progress(f"Pulling {name} (several gigabytes, once)")
                engine().images.pull(name)
            elif not image_id(name):
                size = download_words(toolchain, version)
                progress(f"Building the image of {toolchain.name} {version} (once){size}")
                _build(toolchain, version, name)
    except (DockerException, OSError) as error:
        remedy = "" if is_vendors else "; OPMATRIX_BASE_IMAGE names another base image"
        raise Unavailable(f"can't get the image {name}: {error}{remedy}") from None
    return name


def ensure_image_with_extra(
    toolchain: Toolchain, version: str, extra: str, progress: Progress
) -> str:
    """One more layer on the version's image, which must be there."""
    from docker.errors import DockerException

    base = image_name(toolchain, version)
    name = f"{base}-{extra}-{toolchain.extra_digest(extra)[:8]}"
    if image_id(name):
        return name
    folder = extras.ensure_extra(toolchain, version, extra, progress)
    site = f"{_EXTRA}/{extras.site_within(toolchain, version)}"
    recipe = f"FROM {base}\nCOPY files {_EXTRA}\n{_compile_step(site)}"
    try:
        with FileLock(cache_folder() / f"image-{digest(name)[:12]}.lock"):
            if not image_id(name):
                progress(f"Building the image of {toolchain.name} {version} with {extra} (once)")
                _build_image(name, f"{recipe}ENV OPMATRIX_SITE={_SITE}:{site}\n", {"files": folder})
    except (DockerException, OSError) as error:
        raise Unavailable(f"can't get the image {name}: {error}") from None
    return name


def missing_image(toolchain: Toolchain, version: str) -> str:
    return f"its image is not here; run `opmatrix toolchains install {toolchain.name}@{version}`"


def _build(toolchain: Toolchain, version: str, name: str) -> None:
    """Packages are installed on the host, so the build needs no network, proxy or Linux host."""
    with tempfile.TemporaryDirectory(prefix="opmatrix-") as scratch:
        python = ("--python-version", python_version(toolchain, version))
        install(toolchain, version, "--target", scratch, *FOR_LINUX, *python)
        recipe = f"FROM {_base_image(toolchain, version)}\nCOPY files {_SITE}\n"
        folders = {"files": Path(scratch)}
        if toolchain.versions[version].conda_lock:
            folders["conda"] = ensure_conda_base(toolchain, version)
            recipe += f"COPY conda {_CONDA}\nENV PATH={_CONDA}/bin:$PATH\n"
        _build_image(name, f"{recipe}{_compile_step(_SITE)}ENV OPMATRIX_SITE={_SITE}\n", folders)


def _compile_step(site: str) -> str:
    """The root is read-only later. Some packages ship files that never compile."""
    library = """"$(python3 -c 'import os; print(os.path.dirname(os.__file__))')\""""
    return f"RUN python3 -m compileall -qq -j0 {site} {library} || true\n"


def _build_image(name: str, recipe: str, folders: dict[str, Path]) -> None:
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for called, folder in folders.items():
                tar.add(folder, arcname=called, filter=_readable_by_all)
            entry = tarfile.TarInfo("Dockerfile")
            entry.size = len(recipe.encode())
            tar.addfile(entry, io.BytesIO(recipe.encode()))
        archive.seek(0)
        engine().images.build(
            fileobj=archive,
            custom_context=True,
            tag=name,
            platform=PLATFORM,
            network_mode="none",
            forcerm=True,
        )


def _readable_by_all(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode |= 0o555 if member.isdir() or member.mode & 0o100 else 0o444
    return member


def remove_image(toolchain: Toolchain, version: str) -> bool:
    name = image_name(toolchain, version)
    if not image_id(name):
        return False
    try:
        for image in engine().images.list(name.partition(":")[0]):
            for tag in (tag for tag in image.tags if tag.startswith(f"{name}-")):
                engine().images.remove(tag)  # The same with an extra.
        engine().images.remove(name)
    except OSError as error:
        raise Unavailable(f"can't remove the image {name}: {error}") from None
    return True
