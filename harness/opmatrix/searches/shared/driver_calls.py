"""The part of a script that calls the vendor: the driver's own source, so that they agree."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.executors.guest import script_job
from opmatrix.records.column import Column
from opmatrix.searches.shared.excerpts import Excerpt, defined_names, excerpt

STAND_IN = excerpt(Path(script_job.__file__))


@dataclass(frozen=True)
class DriverCalls:
    # The driver's functions that the script calls, and their source.
    functions: list[str]
    own: Excerpt
    # The folder's modules that those import, each after those that it imports itself.
    siblings: dict[str, Excerpt]


def driver_calls(toolchain: Toolchain, after_build: Iterable[str]) -> DriverCalls:
    """`after_build` names the later functions to call, if the driver has them."""
    driver = toolchain.folder / "driver.py"
    defined, wanted = defined_names(driver), ("warm_up", "convert", "load", "build", *after_build)
    functions = [name for name in wanted if name in defined]
    own = excerpt(driver, functions)
    paths = {path.stem: path for path in toolchain.driver_files if path != driver}
    siblings: dict[str, Excerpt] = {}

    def add_imports_of(part: Excerpt) -> None:
        for module in sorted(part.imports):
            if module in paths:
                add_imports_of(sibling := excerpt(paths.pop(module)))
                siblings[module] = sibling

    add_imports_of(own)
    return DriverCalls(functions, own, siblings)


def job_settings(toolchain: Toolchain, column: Column, output_names: list[str]) -> dict[str, Any]:
    """The attributes of a script's job. A target's files are in the folder `target`."""
    target = toolchain.targets[column.target]
    return {
        "version": column.version,
        "target": column.target,
        "precision": column.precision,
        "options": target.options | {name: f"target/{name}" for name in target.files},
        "vendor_options": column.options,
        "output_names": output_names,
    }
