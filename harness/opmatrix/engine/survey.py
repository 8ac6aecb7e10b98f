"""How each version of a toolchain would run here."""

from typing import Any

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.catalog.toolchains.rules import Rules
from opmatrix.engine.columns import choose_executor
from opmatrix.executors.choice import is_prepared, obstacle
from opmatrix.records.column import Executor


def survey(toolchain: Toolchain, options: Options) -> dict[str, Any]:
    if toolchain.limits.is_file():
        Rules(toolchain)  # So that a mistake in it shows here.
    versions = []
    for name, source in toolchain.versions.items():
        executor, why_not = choose_executor(toolchain, name, options)
        real: Executor = "docker" if source.image else "local"
        versions.append(
            {
                "version": name,
                "executor": executor,
                "obstacle": why_not,
                "installed": not why_not and is_prepared(toolchain, name, executor),
                "download_mb": source.download_mb,
                "not_real_because": obstacle(toolchain, name, real)
                if executor == "simulated"
                else "",
            }
        )
    manifest = toolchain.manifest
    return {
        "name": toolchain.name,
        "title": manifest.title,
        "tried": manifest.tried,
        "on_request": manifest.on_request,
        "note": manifest.note,
        "runner": manifest.runner and {"tried": manifest.runner.tried},
        "emulated_targets": [name for name, each in toolchain.targets.items() if each.emulator],
        "default_target": manifest.default_target,
        "targets": {name: target.precisions for name, target in toolchain.targets.items()},
        "options": manifest.options,
        "versions": versions,
    }
