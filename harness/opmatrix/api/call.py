"""One call from Python: its keywords as settings, and the workers that outlast it."""

import atexit
import difflib
import os
import threading
from argparse import ArgumentTypeError
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import structs

from opmatrix.api.loading import Model, Scratch, UserModel, load_model
from opmatrix.catalog.flags import memory_size
from opmatrix.catalog.options import ModelSettings, Options
from opmatrix.catalog.settings import read_options
from opmatrix.catalog.toolchains import split_choice
from opmatrix.catalog.vendor_options import check_options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.errors import BadInput

S = TypeVar("S", Options, ModelSettings)
# The keys of MODEL.toml that are spelled unlike their fields.
_FIELDS = {"shape": "shapes", "tolerance": "tolerances"}


class _WarmEvaluator:
    """The last call's is kept, for the next that differs only in its model and its columns."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._kept: tuple[Options, Evaluator] | None = None
        atexit.register(self.close)

    def serving(self, options: Options) -> Evaluator:
        conditions = structs.replace(options, toolchains=(), targets=(), precisions=())
        if self._kept is None or self._kept[0] != conditions:
            self.close()
            self._kept = conditions, Evaluator(options)
        self._kept[1].options = options
        return self._kept[1]

    def close(self) -> None:
        if self._kept:
            self._kept[1].close()
        self._kept = None


_WARM = _WarmEvaluator()


@contextmanager
def opened(
    model: Model, keywords: Mapping[str, Any], frozen: Mapping[str, object] | None = None
) -> Iterator[tuple[Evaluator, UserModel]]:
    scratch = Scratch()
    given = {_FIELDS.get(key, key): value for key, value in keywords.items() if value is not None}
    function = given.pop("task") if callable(given.get("task")) else None
    try:
        for key in given.keys() & {"inputs", "calibration"}:
            given[key] = scratch.data(key, given[key])
        if "labels" in given:
            given["labels"] = scratch.labels(given["labels"], given.get("inputs"))
        options, settings = _read_keywords(given)
        with _WARM.lock:
            evaluator = _WARM.serving(options)
            of_data = structs.replace(settings, options={})
            user = load_model(scratch.model(model), of_data, evaluator, frozen, function)
            yield (
                evaluator,
                replace(_with_vendor_options(user, settings, evaluator), scratch=scratch),
            )
    except BadInput as error:
        raise BadInput(str(error).replace(f"{scratch.path}{os.sep}", "")) from None


def _read_keywords(given: dict[str, Any]) -> tuple[Options, ModelSettings]:
    """Each takes the place of what the settings at or above the working folder say."""
    known = {*Options.__struct_fields__, *ModelSettings.__struct_fields__} - {"model"}
    if unknown := sorted(given.keys() - known):
        spelled = known.difference(_FIELDS.values()).union(_FIELDS)
        hints = (f"; is it {each}?" for each in difflib.get_close_matches(unknown[0], spelled, 1))
        raise BadInput(f"there is no keyword {unknown[0]}{''.join(hints)}")
    if not isinstance(given.get("tolerances", {}), Mapping):
        given["tolerances"] = {"": given["tolerances"]}
    if "memory" in given:
        try:
            given["memory"] = memory_size(str(given["memory"]))
        except ArgumentTypeError as error:
            raise BadInput(f"memory: {error}") from None
    own = _replaced(Options(), given)
    # These are checked, or made absolute, as their flags are.
    flags = {"toolchain_dir": own.toolchain_dirs, "device": own.devices}
    stored = read_options({**flags, "artifacts": own.artifacts, "outputs": own.outputs}, Path.cwd())
    for key in ("toolchain_dirs", "artifacts", "outputs"):
        given.pop(key, None)
    options = structs.replace(_replaced(stored, given), model=ModelSettings())
    return options, _replaced(stored.model, given)


def _replaced(settings: S, given: Mapping[str, Any]) -> S:
    for key in given.keys() & settings.__struct_fields__:
        try:
            value = msgspec.to_builtins(given[key], enc_hook=_plain)
            try:
                typed = msgspec.convert({key: [value]}, type(settings))  # One stands for a list.
            except msgspec.ValidationError:
                typed = msgspec.convert({key: value}, type(settings))
        except (msgspec.ValidationError, TypeError) as error:
            raise BadInput(f"{key}: {str(error).partition(' - at ')[0]}") from None
        settings = structs.replace(settings, **{key: getattr(typed, key)})
    return settings


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"it can't be a {type(value).__name__}")


def _with_vendor_options(user: UserModel, given: ModelSettings, evaluator: Evaluator) -> UserModel:
    options = dict(user.case.options)
    for name, own in given.options.items():
        check_options(own, [split_choice(name, evaluator.toolchains)[0]])
        options[name] = {**options.get(name, {}), **own}
    return replace(user, case=replace(user.case, options=options))
