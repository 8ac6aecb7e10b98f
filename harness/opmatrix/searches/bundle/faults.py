"""What `repro.py` must look for, worked out from what the harness saw."""

import re
from dataclasses import dataclass
from typing import Literal

from opmatrix.catalog.settings.options import Options
from opmatrix.records.result import Stage, Status
from opmatrix.searches.bundle.evidence import BundleEvidence
from opmatrix.searches.bundle.privacy import Scrubber, plain

# Paths and addresses. The script is given this pattern, so that both sides read a message alike.
NOISE = r"(?<!\S)\S*/\S*|0x[0-9a-fA-F]+"
_ENOUGH_WORDS = 3


@dataclass(frozen=True)
class ScriptFault:
    kind: Literal["signal", "refusal", "mismatch", "fallback", "timeout", "oom"]
    stage: Stage | None
    signal: str = ""
    # Of a refusal: the vendor's own words, if it had any, and whether its calls still succeeded
    # or it ended the process.
    words: str = ""
    only_logged: bool = False
    exited: bool = False
    # Of a mismatch: "count", "shape", "type" or "values".
    difference: str = ""
    tolerance: float = 0.0
    # Of a fallback.
    operators: tuple[str, ...] = ()
    # Seconds, or bytes.
    limit: float = 0


def fault_of(report: BundleEvidence, options: Options, scrub: Scrubber) -> ScriptFault:
    result, seen = report.result, report.seen
    stage = result.stage
    match result.status:
        case Status.CRASH if result.signal:
            return ScriptFault("signal", stage, signal=result.signal)
        case Status.MISMATCH:
            tolerance = max(each.limit or 0 for each in result.outputs if each.difference)
            return ScriptFault(
                "mismatch", stage, difference=result.difference or "", tolerance=tolerance
            )
        case Status.FALLBACK:
            return ScriptFault("fallback", stage, operators=result.cpu_operators)
        case Status.TIMEOUT:
            return ScriptFault("timeout", stage, limit=options.timeout)
        case Status.OOM:
            return ScriptFault("oom", stage, limit=options.memory)
    raised = f"{seen.exception}: {seen.message}" if seen.ending == "raised" else ""
    said = plain(f"{seen.log}\n{raised}")
    quoted = (_quoted(scrub(text), said) for text in (result.message, seen.message))
    return ScriptFault(
        "refusal",
        stage,
        words=next(filter(None, quoted), ""),
        only_logged=seen.ending == "finished",
        exited=seen.ending == "exited",
    )


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d]+", re.sub(NOISE, " ", text)))


def _quoted(message: str, said: str) -> str:
    """The longest stretch of a message that is the vendor's, and not a driver's or an adapter's."""
    tokens, said = message.split(), f" {_words(said)} "
    best, start = "", 0
    for end in range(1, len(tokens) + 1):
        while start < end:
            words = _words(stretch := " ".join(tokens[start:end]))
            if not words or f" {words} " in said:
                best = stretch if len(words) >= len(_words(best)) else best
                break
            start += 1
    # A word or two of "build returned -1" may be in any log.
    found, whole = len(_words(best).split()), len(_words(message).split())
    return best if found and (found >= _ENOUGH_WORDS or found == whole) else ""
