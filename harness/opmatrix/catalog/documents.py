"""Reads the files that people write by hand, so that a mistake names its file, line and key."""

import difflib
import re
import tomllib
from argparse import ArgumentTypeError
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opmatrix.catalog.settings.flags import Declaration
from opmatrix.records.errors import BadInput
from opmatrix.records.text_files import read_text

T = TypeVar("T")
FORMAT = 1


def refuse_newer(place: object, found: object, newest: int) -> None:
    if isinstance(found, int) and found > newest:
        raise BadInput(
            f"{place}: this is format {found}, and this opmatrix reads up to format {newest}; "
            "upgrade opmatrix"
        )


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: {error}") from None


def convert(path: Path, data: Any, kind: type[T], *table: str) -> T:
    """`data`, which was read from `table` of the file, as a `kind`."""
    if isinstance(data, dict):
        refuse_newer(path, data.get("format"), FORMAT)
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise mistake(path, list(table), str(error)) from None


def read_settings(
    path: Path, data: Any, declared: Mapping[str, Declaration], tables: type[T], *table: str
) -> tuple[dict[str, Any], T]:
    """The declared settings by their fields' names, and all other keys as `tables`."""
    names = {each.key or name: name for name, each in declared.items() if each.is_stored}
    given = convert(path, data, dict[str, Any], *table)
    others = {key: value for key, value in given.items() if key not in names}
    known = [*names, *getattr(tables, "__struct_fields__", ())]
    for key in (each for each in others if each not in known):
        nearest = difflib.get_close_matches(key, known, n=1)
        problem = f"unknown key; is it {nearest[0]}?" if nearest else "unknown key"
        raise mistake(path, [*table, key], problem)
    values = {}
    for key in (each for each in given if each in names):
        declaration = declared[names[key]]
        try:
            value = declaration.read(given[key])
        except ArgumentTypeError as error:
            raise mistake(path, [*table, key], str(error)) from None
        values[names[key]] = resolved(value, path.parent) if declaration.is_path else value
    return values, convert(path, others, tables, *table)


def resolved(paths: Any, folder: Path) -> Any:
    """One path or a tuple of them, as seen from the folder."""
    if isinstance(paths, tuple):
        return tuple(resolved(each, folder) for each in paths)
    return str(folder / Path(paths.replace("\\", "/")).expanduser())


def mistake(path: Path, keys: list[str], problem: str) -> BadInput:
    """An error at the nested `keys` of a TOML file, where "[2]" is the third of a list."""
    lines = [line.partition("#")[0] for line in read_text(path).splitlines()]
    number = 0
    for position, key in enumerate(keys):
        if key.startswith("["):
            continue
        named = re.compile(rf"""(^|[\[.{{,])\s*["']?{re.escape(key)}["']?\s*[\]=.]""")
        hits = [n for n in range(number, len(lines)) if named.search(lines[n])]
        index = re.fullmatch(r"\[(\d+)\]", "".join(keys[position + 1 : position + 2]))
        if hits:
            number = hits[min(int(index[1]), len(hits) - 1) if index else 0]
    name = ".".join(keys).replace(".[", "[")
    return BadInput(f"{path}:{number + 1}: {name}: {problem}" if keys else f"{path}: {problem}")
