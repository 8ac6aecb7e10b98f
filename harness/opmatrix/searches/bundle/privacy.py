"""Keeps the user's name, folders and environment variables out of a bundle."""

import contextlib
import getpass
import os
import re
import socket
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import onnx
from google.protobuf.message import Message

from opmatrix.graphs.editing.steps import editable_copy
from opmatrix.records.case import Sample, form_of, slug
from opmatrix.records.result import Result

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PATH_CHARACTER = r"""[^\s"'`()<>\[\],:;]"""
# Shorter values, such as "1" or "true", are in every log by chance.
_SHORTEST_VALUE = 8
_NOTES = ("doc_string", "metadata_props")
_NAMES = ("name", "input", "output", "dim_param", "producer_name", "producer_version")


def plain(text: str) -> str:
    """`text` without colours and control characters."""
    return _CONTROL.sub("", text)


class Scrubber:
    """Replaces what is private in a text with `<path>`, `<user>`, `<host>` or `<variable>`."""

    def __init__(self, folders: Iterable[Path], variables: Mapping[str, str], public: str) -> None:
        """A variable's value stays if it is part of `public`, as a toolchain's name may be."""
        mine = [Path.home(), Path.cwd(), Path(tempfile.gettempdir()), *folders]
        roots = {str(form) for path in mine for form in (path.absolute(), path.resolve())}
        roots |= {"/home", "/Users", "/tmp"}
        self._paths = re.compile(
            rf"(?<![\w.])(?:{_any_of(roots - {'/'})})(?![\w.-])(?:/{_PATH_CHARACTER}*)?"
        )
        self._homes = re.compile(rf"{re.escape(str(Path.home()))}(?=/)|/(?:home|Users)/[^/\s]+")
        self._users = re.compile(rf"(?<![^\W_])(?:{_any_of(_user_names())})(?![^\W_])")
        self._hosts = re.compile(rf"(?<![\w.-])(?:{_any_of([socket.gethostname()])})(?![\w-])")
        self._assignments = re.compile(
            _any_of(f"{name}={value}" for name, value in variables.items() if len(name) > 1)
        )
        self._values = re.compile(
            _any_of(
                value
                for value in variables.values()
                if len(value) >= _SHORTEST_VALUE and value not in public and value not in roots
            )
        )

    def __call__(self, text: str) -> str:
        text = self._assignments.sub("<variable>", plain(text))
        text = self._paths.sub(self._file_name, text)
        text = self._values.sub("<variable>", text)
        return self._users.sub("<user>", self._hosts.sub("<host>", text))

    def within(self, value: Any) -> Any:
        """A JSON value, with each text in it scrubbed."""
        if isinstance(value, dict):
            return {self(key): self.within(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return tuple(map(self.within, value))
        return self(value) if isinstance(value, str) else value

    def result(self, result: Result) -> Result:
        """Without its log and command, too."""
        told = (
            "message",
            "signature",
            "cpu_nodes",
            "frames",
            "details",
            "compiler_pass",
            "cpu_reasons",
            "cpu_reshapes",
            "slowest_nodes",
        )
        scrubbed = {name: self.within(getattr(result, name)) for name in told}
        return msgspec.structs.replace(result, log="", command="", **scrubbed)

    def model_name(self, name: str) -> str:
        """Exporters write names like paths, so only a home folder and the user's name go."""
        return self._users.sub("_user_", self._homes.sub("_home_", name))

    @staticmethod
    def _file_name(path: re.Match[str]) -> str:
        """The vendor needs to know which of its files it was, and not where that is installed."""
        _, installed, inside = path[0].rpartition("-packages/")
        name = path[0].rpartition("/")[2]
        return f"<path>/{inside if installed else name}" if installed or "." in name else "<path>"


def _any_of(texts: Iterable[str]) -> str:
    longest_first = sorted(filter(None, set(texts)), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _user_names() -> set[str]:
    names = {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")}
    # A container may run under an id that has no name.
    with contextlib.suppress(KeyError, OSError):
        names.add(getpass.getuser())
    return names


def stripped(sample: Sample, scrub: Scrubber) -> Sample:
    """The sample without doc strings and metadata, where exporters leave stack traces."""
    model = editable_copy(sample)
    model.ClearField("domain")
    fed = _file_safe_names(sample.inputs, scrub)

    def rename(name: str) -> str:
        return fed.get(name) or scrub.model_name(name)

    _strip(model, rename)
    inputs = {rename(name): array for name, array in sample.inputs.items()}
    calibration = sample.given_calibration
    if calibration:
        load = calibration.load
        calibration = replace(
            calibration,
            load=lambda n: dict(zip(inputs, load(n).values(), strict=True)),
            form=form_of(inputs),
        )
    return replace(sample, model=model.SerializeToString(), inputs=inputs, calibration=calibration)


def _file_safe_names(inputs: Iterable[str], scrub: Scrubber) -> dict[str, str]:
    """An input's name is a path in inputs.npz, so one that leaves the folder gets another."""
    names = {name: scrub.model_name(name) for name in inputs}
    leaves = re.compile(r"^[/\\]|^\w:|(^|[/\\])\.\.([/\\]|$)|\0")
    return {
        own: f"input{number}_{slug(name).replace('..', '')}" if leaves.search(name) else name
        for number, (own, name) in enumerate(names.items())
    }


def _strip(message: Message, rename: Callable[[str], str]) -> None:
    for field, value in message.ListFields():
        if field.name in _NOTES:
            message.ClearField(field.name)
        elif field.message_type is not None:
            for each in [value] if isinstance(value, Message) else value:
                _strip(each, rename)
        elif field.name in _NAMES and not isinstance(message, onnx.AttributeProto):
            if isinstance(value, str):
                setattr(message, field.name, rename(value))
            else:
                value[:] = map(rename, value)
