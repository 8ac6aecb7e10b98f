"""Names a fault, and not the model that shows it."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from opmatrix.records.heap import heap_is_damaged

_LONGEST = 150
_SIGNED_FRAMES = 3
_FRAME = re.compile(r"(?:.*/)?(?P<library>[^/(]*)\((?P<symbol>[^+)]*)\+(?P<offset>\w+)\)\s*\[")
# The interpreter, our handler and the C runtime: the same in every crash, and unlike between
# machines.
_PLUMBING = re.compile(
    r"(lib)?python[\d.]*m?(\.so.*)?$|_ctypes\.|libffi|linux-vdso|ld-linux"
    r"|lib(c|m|pthread|stdc\+\+|gcc_s)(-[\d.]+)?\.so"
)
_FUNCTION_WORDS = {"a", "an", "as", "at", "be", "by", "if", "in", "is", "it", "no", "of", "on"}
_FUNCTION_WORDS |= {"or", "to"}


def native_frames(lines: Iterable[str]) -> tuple[str, ...]:
    """The toolchain's frames, innermost first, from the lines of `backtrace_symbols_fd`."""
    frames = []
    for line in lines:
        frame = _FRAME.match(line)
        if frame and not _PLUMBING.match(frame["library"]):
            place = f"({frame['symbol']})" if frame["symbol"] else ""
            frames.append(f"{frame['library']}{place}+{frame['offset']}")
    return tuple(frames)


def crash_trace(frames: Sequence[str], log: str, compiler_pass: str | None) -> str:
    if heap_is_damaged(log):
        return "damaged heap"
    if not frames:
        return compiler_pass or "no frames"
    # Which of a few neighbouring instructions first meets a wild pointer varies from run to run.
    innermost = re.sub(r"0x([\da-f]*?)[\da-f]{1,2}$", r"0x\1..", frames[0])
    return "<".join([innermost, *frames[1:_SIGNED_FRAMES]])


def general_form(message: str, names: Iterable[str]) -> str:
    """The message without the model's names, and without numbers and paths."""
    message = message[:2000]
    for name in sorted({name for name in names if name and name in message}, key=len, reverse=True):
        escaped = re.escape(name)
        if name.isdecimal():
            continue
        if name.isalpha() and (len(name) > 2 or name in _FUNCTION_WORDS):
            # A name such as "input" is also a word of the vendor's sentence, unless it is set off.
            pattern = rf"""(?<=['"`\[(:=]){escaped}(?:[_#-][\w#-]*)?(?=['"`\]),:]|$)"""
        else:
            pattern = rf"(?<![\w.]){escaped}(?:[_#-][\w#-]*)?(?![A-Za-z0-9])"
        message = re.sub(pattern, "_", message)
    message = re.sub(r"(?<![\w)])(?:\.{0,2}/[\w.+@-]+){2,}", "PATH", message)
    message = re.sub(r"\b[A-Z][A-Za-z]+_\d+\w*", "_", message)  # A compiler's name for a node.
    number = r"(?<![A-Za-z\d])-?(?:0x[\da-fA-F]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?(?:x\d+)*)"
    message = re.sub(number, "N", message)
    message = re.sub(r"\bN(?:(?:\s*,\s*|\s+)N\b)*(?:,(?=[)\]]))?", "N", message)
    return message


def signature(*parts: str | None) -> str:
    """One line with no "#", so that a baseline can hold it before a comment."""
    text = ":".join(filter(None, parts)).replace("#", "")
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 9]}~{hashlib.sha256(text.encode()).hexdigest()[:8]}"
