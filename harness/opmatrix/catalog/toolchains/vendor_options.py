"""Which of a user's options go to which toolchain, and whether it takes them."""

import difflib
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from opmatrix.catalog.toolchains.finding import Toolchain, version_order
from opmatrix.catalog.toolchains.manifests import VendorOption
from opmatrix.records.column import Column, toml_value
from opmatrix.records.errors import BadInput

_TYPES: dict[str, Any] = {
    "boolean": bool,
    "integer": int,
    "number": float,
    "text": str,
    "texts": list[str],
    "list": list[Any],
    "table": dict[str, Any],
}


def check_options(options: Mapping[str, Any], toolchains: Collection[Toolchain]) -> None:
    """Each key must be one that some of these toolchains take, with a value of its type."""
    known = [key for toolchain in toolchains for key in toolchain.manifest.options]
    for key, value in options.items():
        if key not in known:
            names = " or ".join(each.name for each in toolchains)
            raise BadInput(f"{key!r} is no option of {names}; {_hint(key, known)}")
        for declared in filter(None, (each.manifest.options.get(key) for each in toolchains)):
            try:
                msgspec.convert(value, _TYPES[declared.type])
            except msgspec.ValidationError:
                wanted = {"texts": 'a list such as ["a", "b"]', "integer": "an integer"}
                kind = wanted.get(declared.type, f"a {declared.type}")
                raise BadInput(f"option {key} takes {kind}, not {value!r}") from None
            if declared.choices and value not in declared.choices:
                choices = ", ".join(map(toml_value, declared.choices))
                raise BadInput(f"option {key} takes one of {choices}, not {value!r}")


def _hint(key: str, known: list[str]) -> str:
    if nearest := difflib.get_close_matches(key, known, cutoff=0.5):
        return f"did you mean {' or '.join(nearest)}?"
    return f"choose from {', '.join(known)}" if known else "it takes none"


def with_options(column: Column, toolchain: Toolchain, options: Mapping[str, Any]) -> Column:
    """Those of the options that this toolchain takes, under any that the column has already."""
    if column.simulated:
        return column  # A list of known limits knows nothing of options.
    declared = toolchain.manifest.options
    own = {key: value for key, value in options.items() if key in declared} | column.options
    column = column.with_options(own)
    obstacles = [column.obstacle, *(_obstacle(column, key, declared[key]) for key in own)]
    return msgspec.structs.replace(column, obstacle=next(filter(None, obstacles), ""))


def _obstacle(column: Column, key: str, option: VendorOption) -> str:
    if option.since and version_order(column.version) < version_order(option.since):
        return f"it has {key} only from {option.since} on"
    is_off = column.options[key] is False
    if not is_off and any(fnmatchcase(column.target, each) for each in option.not_on):
        return f"{column.target} can't use {key}"
    return ""


def calibrates(column: Column, toolchain: Toolchain) -> bool:
    """Whether the column's build depends on calibration samples."""
    declared = toolchain.manifest.options
    is_asked = any(each.calibrates and column.options.get(key) for key, each in declared.items())
    return column.precision == "int8" or is_asked
