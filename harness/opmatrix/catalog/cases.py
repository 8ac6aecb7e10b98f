"""Finds cases: in family files and in .onnx files, built in or the user's."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opmatrix.catalog.families import WHOLE_SUITE, Family, describe_error
from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.model_settings import file_case
from opmatrix.catalog.modules import import_file
from opmatrix.catalog.options import ModelSettings
from opmatrix.records.case import Case, Sample, slug
from opmatrix.records.errors import BadInput, Unavailable

DEFAULT_SUITE = "smoke"
NODE_SUITE = "onnx-node"
_NO_FLAGS = ModelSettings()


def case_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, in order. A named file is taken whatever its name."""
    files: dict[Path, None] = {}
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder")
        found = list(_walk(path)) if path.is_dir() else [path]
        if not found:
            raise BadInput(f"{path}: it holds no .onnx file and no .py file of families")
        files |= dict.fromkeys(Path(os.path.abspath(file)) for file in found)
    return list(files)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir():
            is_foreign = any((path / n).exists() for n in ("pyvenv.cfg", "toolchain.toml"))
            yield from () if is_foreign or path.is_symlink() else _walk(path)
        # A script that only lies beside the models, as their exporter may, must not be run.
        elif path.suffix.lower() == ".onnx" or (path.suffix == ".py" and _has_family(path)):
            yield path


def _has_family(path: Path) -> bool:
    source = path.read_bytes()
    return b"opmatrix" in source and b"family(" in source


def _families_in(file: Path, builtin: bool) -> list[Family]:
    module = import_file(file)
    families = [
        replace(value, path=None if builtin else file)
        for value in vars(module).values()
        if isinstance(value, Family) and value.build.__module__ == module.__name__
    ]
    if not families:
        raise BadInput(f"{file}: it defines no family; decorate a function with @family(...)")
    return families


def find_families(paths: Sequence[Path] = ()) -> dict[str, Family]:
    builtin = builtin_folder("cases")
    found: dict[str, Family] = {}
    for file in case_files(paths or [builtin]):
        for family in _families_in(file, builtin=not paths) if file.suffix == ".py" else ():
            if (other := found.setdefault(family.name, family)).build is not family.build:
                elsewhere = other.build.__code__.co_filename
                raise BadInput(f"{file}: family {family.name} is also defined in {elsewhere}")
    return found


def _cases_of(family: Family) -> list[Case]:
    try:
        return family.cases()
    except Exception as error:
        where = describe_error(error, Path(family.build.__code__.co_filename))
        raise BadInput(f"family {family.name} can't list its cases: {where}") from None


def _collect(
    paths: Sequence[Path], wanted: Callable[[Family], bool], flags: ModelSettings
) -> list[Case]:
    """The files, and the cases of the wanted families: listing the others would take time."""
    families = filter(wanted, find_families(paths).values())
    cases = [case for family in families for case in _cases_of(family)]
    models = [file for file in case_files(paths) if file.suffix != ".py"]
    cases += [file_case(model, flags, is_alone=False) for model in models]
    by_slug: dict[str, Case] = {}
    for case in cases:
        if (other := by_slug.setdefault(slug(case.name), case)) is not case:
            raise BadInput(f"{other.path} and {case.path} would both be the case {case.name}")
    return cases


def _node_cases() -> list[Case]:
    from opmatrix.catalog.node_tests import node_cases

    return node_cases()


def find_cases(
    paths: Sequence[Path] = (), suite: str | None = None, flags: ModelSettings = _NO_FLAGS
) -> list[Case]:
    """With no suite: all that the paths hold, or with no paths the default suite."""
    if suite == NODE_SUITE and not paths:
        return _node_cases()
    name = suite or (WHOLE_SUITE if paths else DEFAULT_SUITE)
    if name == WHOLE_SUITE:
        return _collect(paths, lambda _: True, flags)
    cases = _collect(
        paths, lambda family: any(sweep.suite == name for sweep in family.sweeps), flags
    )
    if chosen := [case for case in cases if name in case.suites]:
        return chosen
    known = {sweep.suite for family in find_families(paths).values() for sweep in family.sweeps}
    known |= {WHOLE_SUITE, None if paths else NODE_SUITE}
    raise BadInput(
        f"no suite is named {name!r}; choose from {', '.join(sorted(filter(None, known)))}"
    )


def find_case(
    name: str, paths: Sequence[Path] = (), flags: ModelSettings = _NO_FLAGS
) -> Case | None:
    """The case of this name, or of this cell id, in whichever suite it is."""
    cases = _collect(paths, lambda family: name.startswith(f"{family.name}."), flags)
    if not paths and name.startswith("test_"):
        cases += _node_cases()
    named = [case for case in cases if f"{name}-".startswith(f"{slug(case.name)}-")]
    return max(named, key=lambda case: len(case.name), default=None)


def cases_named(
    names: Sequence[tuple[str, str]], paths: Sequence[Path], node_tests: bool, flags: ModelSettings
) -> list[Case]:
    """The cases that another process chose, from the names of their families and their own."""
    families = {family for family, _ in names}
    found = (
        _node_cases() if node_tests else _collect(paths, lambda each: each.name in families, flags)
    )
    by_name = {case.name: case for case in found}

    def absent() -> Sample:
        raise Unavailable("this worker lacks the case; install the same opmatrix on every machine")

    return [by_name.get(name) or Case(name, absent, family) for family, name in names]
