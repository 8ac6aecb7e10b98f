"""The options that the commands and pytest share. Every pytest run imports this: keep it light."""

import re
from argparse import ArgumentTypeError
from typing import Any

_PYTHON_WORDS = {"True": "true", "False": "false"}


def memory_size(text: str) -> int:
    """Bytes of "512M", "8G" or "1.5GiB". A bare number is megabytes."""
    size = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([MG])(?:i?B)?)?", text.strip(), re.IGNORECASE)
    if not size or float(size[1]) == 0:
        raise ArgumentTypeError(f"{text!r} is not a size such as 512M or 8G")
    megabytes = float(size[1]) * (1024 if size[2] in ("g", "G") else 1)
    if megabytes < 64:  # Every cell would be `oom`.
        raise ArgumentTypeError(
            f"{megabytes:g} MB is too little for any toolchain; write 8 GB as 8G"
        )
    return int(megabytes * (1 << 20))


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{0,6}\.?\d+", text) or not 0 < float(text) < 100_000:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds from 0 to 100000")
    return float(text)


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r"\d{1,12}( ?[xX×,] ?\d{1,12})*", sizes.strip()):
        raise ArgumentTypeError(f"{text!r} is not NAME=SIZES, such as input=1x3x300x300")
    return name, tuple(map(int, re.findall(r"\d+", sizes)))


def option(text: str) -> tuple[str, Any]:
    import json
    import tomllib

    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as optimization_level=2")
    try:
        (parsed,) = tomllib.loads(f"value = {_PYTHON_WORDS.get(value, value)}").values()
        json.dumps(parsed, allow_nan=False)
    except (ValueError, TypeError):
        # A shell takes the quotes off a word.
        if not re.fullmatch(r"\w[\w.-]*", value):
            raise ArgumentTypeError(
                f"{value!r} is no TOML value; quote it for the shell, as in '{key}=[\"a\"]'"
            ) from None
        parsed = value
    return key, parsed


def frozen_input(text: str) -> tuple[str, Any]:
    name, equals, value = text.rpartition("=")
    if not (name and equals and value.strip()):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as sr=16000")
    is_bare_list = "," in value and "[" not in value
    return name.strip(), option(f"value=[{value}]" if is_bare_list else f"value={value}")[1]


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.strip("[]() ").split(",")))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not one number, or several with commas") from None


def points(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)%?", text.strip()) or float(text.strip(" %")) > 100:
        raise ArgumentTypeError(f"{text!r} is not a number of points from 0 to 100, such as 0.5")
    return float(text.strip(" %"))


def tolerance(text: str) -> tuple[str, float]:
    """The output's name, or nothing for all, and its limit."""
    output, _, limit = text.rpartition("=")
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", limit.strip(), re.IGNORECASE):
        raise ArgumentTypeError(f"{text!r} is not LIMIT or OUTPUT=LIMIT, such as scores=0.05")
    return output, float(limit)


def shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/8")
    return int(parts[1]), int(parts[2])


def _many(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar, "help": help, **more}


def _switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": help}


# By name, with no leading dashes: argparse's keywords. Each is None unless it is given.
MATRIX_FLAGS: dict[str, dict[str, Any]] = {
    "toolchain": _many("NAME[@VERSION]", "such as NAME or NAME@latest; repeatable (default: all)"),
    "target": _many("TARGET", "a chip, or all; repeatable (default: the toolchain's own)"),
    "precision": _many(
        "PRECISION", "fp32, fp16, int8 or all; repeatable", choices=["fp32", "fp16", "int8", "all"]
    ),
    "device": _many(
        "NAME",
        "where artifacts run: emulator, local, ssh://[USER@]HOST[:PORT], adb://SERIAL, or a name "
        "from the settings; repeatable",
    ),
    "executor": {
        "choices": ["auto", "local", "docker", "simulated"],
        "help": "where toolchains run (default: auto, the first of the other three that can)",
    },
    "no-simulate": _switch("what can't really run is unavailable, not simulated"),
    "timeout": {"type": seconds, "metavar": "SECONDS", "help": "for one cell (default: 120)"},
    "memory": {"type": memory_size, "metavar": "SIZE", "help": "for one cell (default: 8G)"},
    "option": _many("KEY=VALUE", "a vendor's option, with a TOML value; repeatable", type=option),
    "artifacts": {"metavar": "DIR", "help": "keep each compiled file there"},
    "outputs": {"metavar": "DIR", "help": "keep the toolchain's outputs on each input there"},
    "force": _switch("replace files that opmatrix didn't write, or that were changed since"),
    "no-cache": _switch("neither read nor write cached results"),
    "toolchain-dir": _many("DIR", "a toolchain folder of your own, or a folder of them"),
}

# What MODEL.toml can say too.
MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "shape": _many("NAME=1x3x300x300", "sizes for an input's open dimensions", type=shape),
    "inputs": {
        "metavar": "PATH",
        "help": "a .npz, .npy or image, or a folder or .txt list of them, all of which are judged "
        "(default: MODEL's .npz, or seeded values)",
    },
    "calibration": {"metavar": "PATH", "help": "the same, for int8 (default: the inputs)"},
    "mean": {"type": numbers, "metavar": "M[,M,M]", "help": "taken off each pixel (default: 0)"},
    "std": {"type": numbers, "metavar": "S[,S,S]", "help": "then divides it (default: 255)"},
    "channels": {
        "type": str.lower,
        "choices": ["rgb", "bgr"],
        "help": "their order in the input (default: rgb)",
    },
    "resize": {
        "type": str.lower,
        "choices": ["stretch", "letterbox", "crop"],
        "help": "how an image gets the input's size (default: stretch)",
    },
    "task": {
        "metavar": "TASK",
        "help": "judge by classify, detect, segment, text, embed, or your function FILE.py:NAME",
    },
    "labels": {
        "metavar": "PATH",
        "help": "a CSV, COCO's JSON, or a folder of classes, YOLO labels or masks (default: the "
        "reference's own decisions)",
    },
    "classes": {"metavar": "FILE", "help": "the names of the classes or characters, one to a line"},
    "max-drop": {
        "type": points,
        "metavar": "POINTS",
        "help": "the most that the task's score may fall (default: 1 with labels, 5 without)",
    },
    "tolerance": _many(
        "[OUTPUT=]LIMIT", "your own limit on the error of one output or all", type=tolerance
    ),
}

RUN_FLAGS: dict[str, dict[str, Any]] = {
    "suite": {"metavar": "NAME", "help": "smoke (the default), nightly, onnx-node, or your own"},
    "shard": {"type": shard, "metavar": "I/N", "help": "run only part I of N"},
    "out": {"metavar": "DIR", "help": "where results and reports go"},
    "baseline": {"metavar": "DIR", "help": "known faults (default: baseline/ beside the cases)"},
    "no-baseline": _switch("every fault fails the run"),
    "strict": _switch("a fix that the baseline doesn't know of fails the run too"),
}
