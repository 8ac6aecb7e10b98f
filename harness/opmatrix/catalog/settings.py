"""`opmatrix.toml` or `[tool.opmatrix]`, and the flags that override it."""

import re
from argparse import ArgumentTypeError
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from opmatrix.catalog.devices import Device, address_problem, find_device
from opmatrix.catalog.documents import FORMAT, convert, mistake, read_toml
from opmatrix.catalog.flags import memory_size
from opmatrix.catalog.manifests import Target, locate_files
from opmatrix.catalog.options import DATA_PATHS, ModelSettings, Options
from opmatrix.catalog.task_names import function_of
from opmatrix.records.column import Column, Precision
from opmatrix.records.costs import COST_NAMES
from opmatrix.records.task import TASK_NAMES

_PLAIN_MODEL_FLAGS = (*DATA_PATHS, "mean", "std", "channels", "resize", "task", "max_drop")


class _NamedTask(msgspec.Struct, forbid_unknown_fields=True):
    function: str


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    toolchains: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None
    precisions: tuple[Precision | Literal["all"], ...] | None = None
    executor: Literal["auto", "local", "docker", "simulated"] | None = None
    no_simulate: bool | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, lt=100_000)] | None = None
    memory: str | None = None
    baseline: str | None = None
    toolchain_dirs: tuple[str, ...] = ()
    target: dict[str, dict[str, Target]] = {}
    cost_limits: dict[str, str] = {}
    device: dict[str, Device] = {}
    task: dict[str, _NamedTask] = {}


def _find(start: Path) -> tuple[Path, Any, list[str]] | None:
    """The nearest settings at or above `start`: the file, its data, and the table that it is."""
    for folder in (start, *start.parents):
        if (path := folder / "opmatrix.toml").is_file():
            return path, read_toml(path), []
        if (path := folder / "pyproject.toml").is_file():
            tools = read_toml(path).get("tool", {})
            if isinstance(tools, dict) and "opmatrix" in tools:
                return path, tools["opmatrix"], ["tool", "opmatrix"]
    return None


def _read(path: Path, data: Any, table: list[str]) -> dict[str, Any]:
    settings = convert(path, data, _Settings, *table)
    values = msgspec.structs.asdict(settings)
    del values["format"], values["target"]
    values["named_devices"] = values.pop("device")
    for name, device in settings.device.items():
        _check_device(path, [*table, "device", name], device)
    try:
        values["memory"] = settings.memory and memory_size(settings.memory)
    except ArgumentTypeError as error:
        raise mistake(path, [*table, "memory"], str(error)) from None

    for name, limit in settings.cost_limits.items():
        percent = re.fullmatch(r"\s*\+?(\d+(?:\.\d+)?)\s*%\s*", limit)
        if name not in COST_NAMES or not percent:
            problem = f'give one of {", ".join(COST_NAMES)} a limit such as "5%"'
            raise mistake(path, [*table, "cost_limits", name], problem)
        values["cost_limits"] = values["cost_limits"] | {name: float(percent[1]) / 100}

    def beside(name: str) -> str:
        return str(path.parent / Path(name.replace("\\", "/")).expanduser())

    for name, task in settings.task.items():
        if name in TASK_NAMES or not function_of(task.function):
            problem = 'give it a name of its own, and write function = "FILE.py:NAME"'
            raise mistake(path, [*table, "task", name], problem)
    values["task"] = {name: beside(task.function) for name, task in settings.task.items()}
    values["baseline"] = settings.baseline and beside(settings.baseline)
    values["toolchain_dirs"] = tuple(map(beside, settings.toolchain_dirs))
    values["added_targets"] = {
        toolchain: locate_files(path, [*table, "target", toolchain], targets)
        for toolchain, targets in settings.target.items()
    }
    return {key: value for key, value in values.items() if value}


def _check_device(path: Path, keys: list[str], device: Device) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", keys[-1]) or not address_problem(keys[-1]):
        raise mistake(path, keys, "give it a name of its own, in letters, digits and . _ -")
    if problem := address_problem(device.address):
        raise mistake(path, [*keys, "address"], problem)
    for variable in device.environment:
        if not re.fullmatch(r"[A-Za-z_]\w*", variable):
            raise mistake(path, [*keys, "environment"], f"{variable!r} can't name a variable")


def read_options(flags: Mapping[str, Any], start: Path) -> Options:
    """`flags` are named as in `catalog.flags`, with underscores. Paths are relative to `start`."""
    found = _find(start)
    values = _read(*found) if found else {}
    for name in ("toolchain", "target", "precision", "device"):
        if flags.get(name):
            values[f"{name}s"] = tuple(flags[name])
    for name in ("executor", "no_simulate", "no_cache", "force", "timeout", "memory"):
        if flags.get(name):
            values[name] = flags[name]
    for name in ("baseline", "artifacts", "outputs"):
        if flags.get(name):
            values[name] = str(start / flags[name])
    values["vendor_options"] = dict(flags.get("option") or ())
    values["model"] = ModelSettings(
        shapes=dict(flags.get("shape") or ()),
        tolerances=dict(flags.get("tolerance") or ()),
        named_tasks=values.pop("task", {}),
        **{name: flags[name] for name in _PLAIN_MODEL_FLAGS if flags.get(name) not in (None, "")},
    )
    given = tuple(str(start / folder) for folder in flags.get("toolchain_dir") or ())
    values["toolchain_dirs"] = values.get("toolchain_dirs", ()) + given
    options = Options(**values)
    for name in options.devices:
        find_device(name, options.named_devices)
    return options


def repeat_flags(options: Options) -> list[str]:
    """The flags, other than those that pick a column, that give a cell the same conditions."""
    usual = Options()
    flags = [] if options.executor == usual.executor else ["--executor", options.executor]
    if options.timeout != usual.timeout:
        flags += ["--timeout", f"{options.timeout:g}"]
    if options.memory != usual.memory:
        flags += ["--memory", f"{options.memory >> 20}M"]
    for folder in options.toolchain_dirs:
        flags += ["--toolchain-dir", folder]
    return flags


def model_flags(settings: ModelSettings) -> list[str]:
    """The flags that give a model these settings again."""
    flags = []
    for name, sizes in settings.shapes.items():
        flags += ["--shape", f"{name}={'x'.join(map(str, sizes))}"]
    for name in _PLAIN_MODEL_FLAGS:
        if isinstance(value := getattr(settings, name), tuple):
            flags.append(f"--{name}={','.join(f'{number:g}' for number in value)}")
        elif value is not None:
            flags += [f"--{name.replace('_', '-')}", str(value)]
    for output, limit in settings.tolerances.items():
        flags.append(f"--tolerance={output}={limit!r}" if output else f"--tolerance={limit!r}")
    return flags


def option_flags(column: Column, options: Options) -> list[str]:
    """Its device, and those of its options that came from flags and not from a MODEL.toml."""
    given = {key: value for key, value in column.options.items() if key in options.vendor_options}
    flags = [
        word for text in column.with_options(given).option_texts for word in ("--option", text)
    ]
    return flags + (["--device", column.device] if column.device else [])
