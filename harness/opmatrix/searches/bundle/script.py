"""What `repro.py` takes from a toolchain's folder."""

from dataclasses import dataclass

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.records.errors import BadInput
from opmatrix.searches.shared.driver_calls import STAND_IN, driver_calls
from opmatrix.searches.shared.excerpts import defined_names, excerpt

# What the template defines around the driver's source.
_SCRIPTS_OWN = {"Job", "arrays", "call_toolchain", "difference", "finish", "main", "words"}
_SCRIPTS_OWN |= {"BYTES", "MESSAGE", "ON_CPU", "SCRIPT", "SECONDS", "STAGES", "on_cpu", "on_device"}


@dataclass(frozen=True)
class ScriptParts:
    source: str
    # The driver's functions that the script calls, as keyword arguments.
    functions: str
    # The folder's files that the script imports, by name.
    files: dict[str, str]
    # The adapter's `on_cpu`, if the fault is a fallback.
    placement: str


def script_parts(toolchain: Toolchain, after_build: list[str], is_fallback: bool) -> ScriptParts:
    calls = driver_calls(toolchain, after_build)
    files = {f"{module}.py": each.text for module, each in calls.siblings.items()}
    files["script_job.py"] = STAND_IN.text
    source, prefix = calls.own.text, ""
    if calls.own.names.keys() & _SCRIPTS_OWN:
        files["driver.py"], source, prefix = source, "import driver\n", "driver."
    functions = ", ".join(f"{name}={prefix}{name}" for name in calls.functions)
    return ScriptParts(source, functions, files, _placement(toolchain) if is_fallback else "")


def _placement(toolchain: Toolchain) -> str:
    adapter = toolchain.folder / "adapter.py"
    if "on_cpu" not in defined_names(adapter):
        raise BadInput(
            f"{adapter} has no on_cpu(log, operators), so a script can't see the fallback; "
            "docs/report-a-bug.md says how to write it"
        )
    return excerpt(adapter, ["on_cpu"]).text
