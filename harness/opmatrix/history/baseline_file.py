"""The text of one baseline: `case status [signature] [cpu=NODES]` a line, sorted, with comments."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from opmatrix.catalog.documents import refuse_newer
from opmatrix.records.errors import BadInput
from opmatrix.records.result import Status
from opmatrix.records.text_files import read_text

# Format 2 adds the nodes on the CPU, and lines for cells that have no verdict.
FORMAT = 2
FLAKY = "flaky"
_WORDS = (*(status.value for status in Status if status.is_fault), FLAKY, Status.UNAVAILABLE.value)
_HEADING = (
    "# Known faults: case, status, signature. A case that is not listed is expected to pass.",
    f"format {FORMAT}",
)


@dataclass(frozen=True)
class Entry:
    # A fault's status, or FLAKY for a cell that may give any.
    status: str
    signature: str = ""
    # None where they are not known, as in format 1.
    cpu_nodes: tuple[str, ...] | None = None
    comment: str = ""
    # The comment lines above it, which move with it.
    above: tuple[str, ...] = ()


@dataclass
class BaselineFile:
    entries: dict[str, Entry] = field(default_factory=dict)
    heading: tuple[str, ...] = _HEADING
    ending: tuple[str, ...] = ()

    def put(self, case: str, entry: Entry) -> None:
        known = self.entries.get(case, entry)
        self.entries[case] = replace(entry, comment=known.comment, above=known.above)

    def drop(self, case: str) -> None:
        """Whole comment lines stay, as they may speak of the neighbours too."""
        above = self.entries.pop(case).above
        if not above:
            return
        if following := min((name for name in self.entries if name > case), default=None):
            entry = self.entries[following]
            self.entries[following] = replace(entry, above=above + entry.above)
        else:
            self.ending = above + self.ending

    def text(self) -> str:
        lines = list(self.heading)
        if any(
            e.cpu_nodes is not None or e.status == Status.UNAVAILABLE for e in self.entries.values()
        ):
            lines[-1] = re.sub(r"\d+", str(FORMAT), lines[-1], count=1)
        for case, entry in sorted(self.entries.items()):
            lines += entry.above
            words = [case, entry.status, entry.signature, _nodes_text(entry), entry.comment]
            lines.append("  ".join(filter(None, words)))
        return "\n".join([*lines, *self.ending, ""])


def _nodes_text(entry: Entry) -> str:
    if entry.cpu_nodes is None:
        return ""
    # JSON in ASCII keeps any name on one line, and no name may start a comment.
    return "cpu=" + json.dumps(entry.cpu_nodes).replace("#", "\\u0023")


def _split_nodes(rest: str, place: str) -> tuple[str, tuple[str, ...] | None]:
    """The signature, and the nodes on the CPU that follow it."""
    signature, *nodes = re.split(r"(?:^|\s)cpu\s*=\s*(?=\[\s*[\"\]])", rest, maxsplit=1)
    try:
        return signature.strip(), msgspec.json.decode(
            nodes[0], type=tuple[str, ...]
        ) if nodes else None
    except msgspec.DecodeError:
        raise BadInput(f'{place}: write the nodes on the CPU as cpu=["one", "another"]') from None


def read_baseline(path: Path) -> BaselineFile:
    baseline = BaselineFile()
    comments: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        content, mark, comment = line.strip().partition("#")
        words = content.split(maxsplit=2)
        if not words:
            comments += [mark + comment] if mark else []
        elif len(words) == 2 and words[0].lower() == "format" and words[1].isdecimal():
            refuse_newer(f"{path}:{number}", int(words[1][:9]), FORMAT)
            baseline.heading = (*comments, line.strip())
            comments.clear()
        else:
            case, status, signature = [*words, "", ""][:3]
            if status.lower() not in _WORDS:
                raise BadInput(
                    f"{path}:{number}: expected a case and one of {', '.join(_WORDS)}; "
                    f"found {content.strip()[:80]!r}"
                )
            if case in baseline.entries:
                raise BadInput(f"{path}:{number}: {case} is listed twice")
            signature, nodes = _split_nodes(signature, f"{path}:{number}")
            entry = Entry(status.lower(), signature, nodes, mark + comment, tuple(comments))
            baseline.entries[case] = entry
            comments.clear()
    baseline.ending = tuple(comments)
    return baseline
