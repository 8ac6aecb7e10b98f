"""The options that the commands and pytest share. Every pytest run imports this: keep it light."""

import re
from argparse import ArgumentTypeError
from typing import Any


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


def tolerance(text: str) -> tuple[str, float]:
    """The output's name, or nothing for all, and its limit."""
    output, _, limit = text.rpartition("=")
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", limit.strip(), re.IGNORECASE):
        raise ArgumentTypeError(f"{text!r} is not LIMIT or OUTPUT=LIMIT, such as scores=0.05")
    return output, float(limit)


def shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"(\d+)/(\d+)", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/8")
    return int(numbers[1]), int(numbers[2])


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
    "executor": {
        "choices": ["auto", "local", "docker", "simulated"],
        "help": "where toolchains run (default: auto, the first of the other three that can)",
    },
    "no-simulate": _switch("what can't really run is unavailable, not simulated"),
    "timeout": {"type": seconds, "metavar": "SECONDS", "help": "for one cell (default: 120)"},
    "memory": {"type": memory_size, "metavar": "SIZE", "help": "for one cell (default: 8G)"},
    "tolerance": _many(
        "[OUTPUT=]LIMIT", "your own limit on the error of one output or all", type=tolerance
    ),
    "no-cache": _switch("neither read nor write cached results"),
    "toolchain-dir": _many("DIR", "a toolchain folder of your own, or a folder of them"),
}

RUN_FLAGS: dict[str, dict[str, Any]] = {
    "suite": {"metavar": "NAME", "help": "smoke (the default), nightly, onnx-node, or your own"},
    "shard": {"type": shard, "metavar": "I/N", "help": "run only part I of N"},
    "out": {"metavar": "DIR", "help": "where results and reports go"},
    "baseline": {"metavar": "DIR", "help": "known faults (default: baseline/ beside the cases)"},
    "no-baseline": _switch("every fault fails the run"),
    "strict": _switch("a fix that the baseline doesn't know of fails the run too"),
}
