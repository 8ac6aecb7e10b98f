"""Where a case is tried. A column alone spells its id, its title and its baseline's path."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, get_args

import msgspec

Executor = Literal["local", "docker", "simulated"]
Precision = Literal["fp32", "fp16", "int8"]

# How an id and a baseline's name end: the precision, a digest of any options, and any device.
ID_ENDING = re.compile(
    rf"-(?P<precision>{'|'.join(get_args(Precision))})(?P<tag>\+[0-9a-f]{{8}})?"
    r"(?P<device>\.on_[\w.]+)?$"
)
SIMULATED_SUFFIX = ".simulated"
EMULATOR = "emulator"


class Column(msgspec.Struct, frozen=True):
    """One toolchain version with its target, precision, options and device, and its executor."""

    toolchain: str
    version: str
    target: str
    precision: Precision
    executor: Executor = "local"
    # Why it can't run, with the remedy. Its cells are then `unavailable`.
    obstacle: str = ""
    # The vendor's options as sorted JSON, so that equal options make equal columns.
    options_json: str = "{}"
    # Where the artifact runs, as `--device` names it. With none, the toolchain runs it if it can.
    device: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        return dict(json.loads(self.options_json))

    def with_options(self, options: Mapping[str, Any]) -> "Column":
        return msgspec.structs.replace(self, options_json=json.dumps(options, sort_keys=True))

    def at_version(self, version: str) -> "Column":
        """The same on another version, with no executor chosen yet."""
        return msgspec.structs.replace(self, version=version, executor="local", obstacle="")

    @property
    def line(self) -> "Column":
        """What the columns of a toolchain's versions have in common."""
        return self.at_version("")

    @property
    def simulated(self) -> bool:
        return self.executor == "simulated"

    @property
    def options_tag(self) -> str:
        """Empty for the vendor's defaults."""
        if self.options_json == "{}":
            return ""
        return f"+{hashlib.sha256(self.options_json.encode()).hexdigest()[:8]}"

    @property
    def device_tag(self) -> str:
        return f".on_{re.sub(r'[^A-Za-z0-9.]+', '_', self.device)}" if self.device else ""

    def on_device(self, device: str | None) -> "Column":
        return msgspec.structs.replace(self, device=device)

    @property
    def id(self) -> str:
        ending = self.precision + self.options_tag + self.device_tag
        return f"{self.toolchain}-{self.version}-{self.target}-{ending}"

    @property
    def baseline_path(self) -> PurePath:
        kind = self.options_tag + self.device_tag + SIMULATED_SUFFIX * self.simulated
        return PurePath(self.toolchain, self.version, f"{self.target}-{self.precision}{kind}.txt")

    @property
    def option_texts(self) -> list[str]:
        """Each as `--option` takes it."""
        return [f"{key}={toml_value(value)}" for key, value in self.options.items()]

    def title(self, versions: str | None = None) -> str:
        """Such as "acme 2.1, chip, fp16". `versions` stands in the place of its own."""
        name = f"{self.toolchain} {self.version if versions is None else versions}".strip()
        options = ", ".join(self.option_texts)
        if len(options) > 60:
            options = f"options {self.options_tag}"
        device = self.device and f"on {self.device}"
        return ", ".join(filter(None, [name, self.target, self.precision, options, device]))


def toml_value(value: Any) -> str:
    """On one line, as the items of an array are."""
    from tomlkit import array  # Few commands need it.

    holder = array()
    holder.append(value)
    return str(holder.as_string()[1:-1])
