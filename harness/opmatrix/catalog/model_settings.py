"""A user's model file as a case, with what `MODEL.toml` beside it and the flags say about it."""

import os
from argparse import ArgumentTypeError
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from opmatrix.catalog.documents import FORMAT, convert, mistake, read_toml
from opmatrix.catalog.flags import shape
from opmatrix.catalog.options import DATA_PATHS, ModelSettings
from opmatrix.catalog.task_names import function_of, task_request
from opmatrix.catalog.toolchains import Toolchain
from opmatrix.catalog.vendor_options import check_options
from opmatrix.records.case import Case, ImageRules, Sample
from opmatrix.records.column import toml_value
from opmatrix.records.errors import BadInput

_Limit = Annotated[float, msgspec.Meta(ge=0)]
_Path = Annotated[str, msgspec.Meta(min_length=1)]
_Size = Annotated[int, msgspec.Meta(ge=0)]


class _ModelFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    shape: dict[str, str | tuple[_Size, ...]] = {}
    inputs: _Path | None = None
    calibration: _Path | None = None
    mean: float | tuple[float, ...] | None = None
    std: float | tuple[float, ...] | None = None
    channels: Literal["rgb", "bgr"] | None = None
    resize: Literal["stretch", "letterbox", "crop"] | None = None
    task: str | None = None
    labels: _Path | None = None
    classes: _Path | None = None
    max_drop: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    tolerance: _Limit | dict[str, _Limit] = {}
    # By toolchain.
    options: dict[str, dict[str, Any]] = {}


def settings_path(model: Path) -> Path:
    return model.with_suffix(".toml")


def read_model_settings(model: Path, flags: ModelSettings) -> ModelSettings:
    """What the flags give takes the place of what the file gives."""
    path = settings_path(model)
    if not path.is_file():
        return flags
    data = read_toml(path)
    for key, value in data["options"].items() if isinstance(data.get("options"), dict) else ():
        if not isinstance(value, dict):
            problem = "put it under its toolchain's name, as in [options.TOOLCHAIN]"
            raise mistake(path, ["options", key], problem)
    data |= {k: data[k].lower() for k in ("channels", "resize") if isinstance(data.get(k), str)}
    stored = convert(path, data, _ModelFile)
    if stored.task and function_of(stored.task):
        problem = "a file beside a model runs no code; name the function in the settings, under "
        raise mistake(path, ["task"], problem + "[task.NAME], and write that name here")
    shapes = {}
    for name, sizes in stored.shape.items():
        try:
            shapes[name] = shape(f"{name}={sizes}")[1] if isinstance(sizes, str) else sizes
        except ArgumentTypeError:
            raise mistake(path, ["shape", name], 'write it as "1x3x320x320"') from None

    def beside(name: str | None) -> str | None:
        return name and str(path.parent / Path(name.replace("\\", "/")).expanduser())

    def listed(numbers: float | tuple[float, ...] | None) -> tuple[float, ...] | None:
        return (numbers,) if isinstance(numbers, float | int) else numbers

    limits = stored.tolerance if isinstance(stored.tolerance, dict) else {"": stored.tolerance}
    return ModelSettings(
        shapes=shapes | flags.shapes,
        inputs=flags.inputs or beside(stored.inputs),
        calibration=flags.calibration or beside(stored.calibration),
        task=flags.task or stored.task,
        labels=flags.labels or beside(stored.labels),
        classes=flags.classes or beside(stored.classes),
        max_drop=stored.max_drop if flags.max_drop is None else flags.max_drop,
        named_tasks=flags.named_tasks,
        mean=flags.mean or listed(stored.mean),
        std=flags.std or listed(stored.std),
        channels=flags.channels or stored.channels,
        resize=flags.resize or stored.resize,
        tolerances=flags.tolerances if "" in flags.tolerances else limits | flags.tolerances,
        options=stored.options,
    )


def without_task(settings: ModelSettings) -> ModelSettings:
    return msgspec.structs.replace(settings, task=None, labels=None, classes=None, max_drop=None)


def settings_text(settings: ModelSettings, folder: Path) -> str:
    """As a `MODEL.toml` in this folder."""

    def relative(path: str | None) -> str | None:
        return path and Path(os.path.relpath(path, folder)).as_posix()

    limits = settings.tolerances
    if settings.task and function_of(settings.task):  # Only the flag can give it.
        settings = without_task(settings)
    values = {
        "format": FORMAT,
        **{name: relative(getattr(settings, name)) for name in DATA_PATHS},
        "task": settings.task,
        "max_drop": settings.max_drop,
        **{name: getattr(settings, name) for name in ("mean", "std", "channels", "resize")},
        "tolerance": limits[""] if list(limits) == [""] else limits or None,
    }
    lines = [f"{key} = {toml_value(value)}" for key, value in values.items() if value is not None]
    for toolchain, options in settings.options.items():
        lines += ["", f"[options.{toml_value(toolchain) if '.' in toolchain else toolchain}]"]
        lines += [f"{key} = {toml_value(value)}" for key, value in options.items()]
    return "\n".join([*lines, ""])


def file_case(
    model: Path,
    flags: ModelSettings,
    is_alone: bool = True,
    frozen: Mapping[str, object] | None = None,
) -> Case:
    """Of several models, each takes the `--shape`s and `--tolerance`s that name its own tensors."""
    settings = read_model_settings(model, flags)
    optional = frozenset(() if is_alone else (*flags.shapes, *flags.tolerances))
    load = partial(_load, model, settings, optional, frozen)
    return Case(model.stem, load, family=model.stem, path=model, options=settings.options)


def _load(
    model: Path,
    settings: ModelSettings,
    optional: frozenset[str],
    frozen: Mapping[str, object] | None,
) -> Sample:
    from opmatrix.graphs.files import load_sample

    given = {name: getattr(settings, name) for name in ("mean", "std", "channels", "resize")}
    return load_sample(
        model,
        settings.shapes,
        Path(settings.inputs) if settings.inputs else None,
        calibration=Path(settings.calibration) if settings.calibration else None,
        images=ImageRules(**{name: value for name, value in given.items() if value}),
        task=task_request(settings),
        tolerances=settings.tolerances,
        optional_names=optional,
        frozen=frozen,
    )


def check_case_options(case: Case, toolchains: Mapping[str, Toolchain]) -> None:
    for name, options in case.options.items():
        assert case.path
        if name not in toolchains:
            problem = f"no toolchain has this name; choose from {', '.join(toolchains)}"
            raise mistake(settings_path(case.path), ["options", name], problem)
        for key, value in options.items():
            try:
                check_options({key: value}, [toolchains[name]])
            except BadInput as error:
                raise mistake(
                    settings_path(case.path), ["options", name, key], str(error)
                ) from None
