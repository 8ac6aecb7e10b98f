"""The part of `repro.py` that calls the vendor: the driver's own source, so that they agree."""

import re
from dataclasses import dataclass

from opmatrix.catalog.toolchains import Toolchain
from opmatrix.records.errors import BadInput
from opmatrix.searches.bundle.excerpts import defined_names, excerpt

_STAGE_FUNCTIONS = ("warm_up", "convert", "load", "build")
# What the templates define around the driver's source.
_SCRIPTS_OWN = {"Job", "arrays", "call_toolchain", "difference", "finish", "main", "stage", "words"}
_SCRIPTS_OWN |= {"BYTES", "MESSAGE", "ON_CPU", "SCRIPT", "SECONDS", "STAGES", "on_cpu", "on_device"}


@dataclass(frozen=True)
class DriverCalls:
    source: str
    # The driver's functions that the script calls, and what it must put before their names.
    functions: frozenset[str]
    prefix: str
    # The attributes of `job` that any of this mentions.
    job_uses: frozenset[str]
    # The folder's files that the script imports, by name.
    files: dict[str, str]
    # The adapter's `on_cpu`, if the fault is a fallback.
    placement: str


def driver_calls(toolchain: Toolchain, last_call: str | None, is_fallback: bool) -> DriverCalls:
    """`last_call` is the driver's function that follows the build, if the fault needs one."""
    driver = toolchain.folder / "driver.py"
    defined = defined_names(driver)
    functions = defined & set(
        (*_STAGE_FUNCTIONS, last_call or "build") if "build" in defined else ("warm_up", "run")
    )
    own = excerpt(driver, functions)
    siblings = {path.stem: path for path in toolchain.driver_files if path != driver}
    files, waiting = {}, sorted(own.imports & siblings.keys())
    for module in waiting:
        sibling = excerpt(siblings[module])
        files[f"{module}.py"] = sibling.text
        waiting += sorted(sibling.imports & siblings.keys() - set(waiting))
    source, prefix = own.text, ""
    if own.defines & _SCRIPTS_OWN:
        files["driver.py"], source, prefix = own.text, "import driver\n", "driver."
    uses = re.findall(r"\.(\w+)", "\n".join([own.text, *files.values()]))
    placement = _placement(toolchain) if is_fallback else ""
    return DriverCalls(source, frozenset(functions), prefix, frozenset(uses), files, placement)


def _placement(toolchain: Toolchain) -> str:
    adapter = toolchain.folder / "adapter.py"
    if "on_cpu" not in defined_names(adapter):
        raise BadInput(
            f"{adapter} has no on_cpu(log, operators), so a script can't see the fallback; "
            "docs/report-a-bug.md says how to write it"
        )
    return excerpt(adapter, ["on_cpu"]).text
