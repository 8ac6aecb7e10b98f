"""The devices that `--device` can name."""

import re
from collections.abc import Mapping
from typing import Annotated

import msgspec

from opmatrix.records.column import EMULATOR
from opmatrix.records.errors import BadInput

LOCAL = "local"
_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ip6>[\w:.%]+)\])"
    r"(?::(?P<port>\d{1,5}))?/?"
)
_ADB = re.compile(r"adb://(?P<serial>\w[\w.:-]*)/?")
_FORMS = f"{EMULATOR}, {LOCAL}, ssh://[USER@]HOST[:PORT] or adb://SERIAL"


class Device(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A `[device.NAME]` of the settings."""

    address: str
    # Variables for the runner, such as a PATH with the Python that has the vendor's runtime.
    environment: dict[str, str] = {}
    # Where on the device the scratch folder is made. By default its TMPDIR, or /tmp.
    folder: str | None = None
    # A shell command for this machine that brings the device back, as by cutting its power.
    reset: str | None = None
    # How many seconds a device that was lost has to come back.
    wait: Annotated[float, msgspec.Meta(ge=0, lt=100_000)] = 120


def ssh_arguments(address: str) -> list[str] | None:
    """What names this destination to the system's `ssh`."""
    if not (parts := _SSH.fullmatch(address)) or int(parts["port"] or 22) not in range(1, 65536):
        return None
    flags = (("-l", parts["user"]), ("-p", parts["port"]))
    return [*(word for flag in flags if flag[1] for word in flag), parts["host"] or parts["ip6"]]


def adb_serial(address: str) -> str | None:
    return parts["serial"] if (parts := _ADB.fullmatch(address)) else None


def address_problem(address: str) -> str:
    is_known = address in (EMULATOR, LOCAL) or ssh_arguments(address) or adb_serial(address)
    return "" if is_known else f"{address!r} is not {_FORMS}"


def find_device(name: str, named: Mapping[str, Device]) -> Device:
    if name in named:
        return named[name]
    if problem := address_problem(name):
        own = f", nor a device of the settings ({', '.join(named)})" if named else ""
        raise BadInput(f"--device: {problem}{own}")
    return Device(name)
