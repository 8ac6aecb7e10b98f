"""Reads the files that people write by hand, so that a mistake names its file, line and key."""

import difflib
import json
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opmatrix.records.errors import BadInput

T = TypeVar("T")
FORMAT = 1


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        # Windows editors and shells write a byte order mark, or UTF-16.
        return "\n".join(re.split(r"\r\n?|\n", content.decode(json.detect_encoding(content))))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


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
        problem, _, place = str(error).partition(" - at `$")
        keys = [*table, *_keys(data, kind, place)]
        if unknown := re.search(r"unknown field `(.*)`", problem):
            fields = getattr(kind, "__struct_fields__", ()) if len(keys) == len(table) else ()
            nearest = difflib.get_close_matches(unknown[1], fields, n=1)
            keys, problem = (
                [*keys, unknown[1]],
                "unknown key" + "".join(f"; is it {n}?" for n in nearest),
            )
        elif problem.startswith("Invalid enum value") and (choices := _choices(kind, keys[-1])):
            problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {choices}"
        raise mistake(path, keys, problem) from None


def _choices(kind: type, key: str) -> str:
    """The words that a key of this name may have, in `kind` or in a table within it."""
    for table in msgspec.json.schema(kind)["$defs"].values():
        described = table.get("properties", {}).get(key, {})
        for option in (described, *described.get("anyOf", ())):
            if "enum" in option:
                return ", ".join(option["enum"])
    return ""


def _keys(data: Any, kind: type, place: str) -> list[str]:
    """The keys down to a mistake. msgspec writes `[...]` for a key of a table of tables, so the
    key is found by converting each alone."""
    keys: list[str] = []
    root = table = dict(data) if isinstance(data, dict) else data
    for field, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", place):
        if index.isdigit():
            keys.append(f"[{index}]")
            table = table[int(index)]
            continue
        for key, value in [] if field else list(table.items()):
            table.clear()
            table[key] = value
            try:
                msgspec.convert(root, kind)
            except msgspec.ValidationError as error:
                if str(error).endswith(place):
                    field = key
                    break
        keys.append(field)
        table = table.get(field)
    return keys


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
