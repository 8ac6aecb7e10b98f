"""Pairs each input with its label: from a table, folders by class, or a file of its own."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

from opmatrix.graphs.inputs.input_files import DATA_SUFFIXES
from opmatrix.graphs.storage.folders import files_under
from opmatrix.records.errors import BadInput
from opmatrix.records.text_files import read_text
from opmatrix.records.words import first_few

_DELIMITERS = ("\t", ",", ";", " ")
_LABEL_HEADS = {"label", "labels", "class", "class_id", "category", "target", "text", "identity"}
T = TypeVar("T")


class InputFinder:
    """Finds the input that a label means: by any end of its path, with its suffix or without."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.files = files
        self._by_ending: dict[tuple[str, ...], dict[str, None]] = {}
        self._by_name: dict[tuple[str, ...], dict[str, None]] = {}
        for name, path in files.items():
            for spelling in (path.absolute(), path.absolute().with_suffix("")):
                parts = _parts(spelling.as_posix())
                for start in range(len(parts)):
                    self._by_ending.setdefault(parts[start:], {})[name] = None
                self._by_name.setdefault(parts[-len(_parts(name)) :], {})[name] = None

    def candidates(self, text: str) -> list[str]:
        """A label may name folders above the inputs' own, as they were on another machine."""
        parts = _parts(text)
        if found := self._by_name.get(parts) or self._by_ending.get(parts):
            return list(found)
        endings = (self._by_name.get(parts[start:]) for start in range(1, len(parts)))
        return list(next(filter(None, endings), ()))

    def paired(self, labels: Iterable[tuple[str, str, T]], source: Path) -> dict[str, T]:
        """Each label comes with where it stands, and with what it says of its input."""
        found: dict[str, T] = {}
        for place, text, label in labels:
            if not (names := self.candidates(text)):
                raise BadInput(f"{place}: the label of {text[:200]!r} has no input")
            if len(names) > 1:
                raise BadInput(f"{place}: {text!r} may be any of {first_few(names, 3)}")
            if found.setdefault(names[0], label) != label:
                raise BadInput(f"{place}: {names[0]} has another label already")
        if missing := [name for name in self.files if name not in found]:
            raise BadInput(f"{source} has no label for {first_few(missing, 3)}")
        return found


def _parts(text: str) -> tuple[str, ...]:
    # macOS keeps a file's name decomposed, and nobody types it so.
    return PurePosixPath(unicodedata.normalize("NFC", text.strip()).replace("\\", "/")).parts


def read_table(path: Path, files: Mapping[str, Path], may_be_blank: bool = False) -> dict[str, str]:
    """By input, the label that a table gives it, or the name of the folder that it is in."""
    if path.is_dir():
        return _by_folder(path, files)
    text, finder = read_text(path), InputFinder(files)

    def naming_columns(rows: list[tuple[int, list[str]]]) -> Counter[int]:
        cells = ((column, cell) for _, row in rows for column, cell in enumerate(row))
        return Counter(column for column, cell in cells if finder.candidates(cell))

    tables = {delimiter: _rows(text, delimiter) for delimiter in _DELIMITERS}
    counts = {
        delimiter: naming_columns([each for each in rows if len(each[1]) > 1])
        for delimiter, rows in tables.items()
    }
    delimiter = max(counts, key=lambda each: max(counts[each].values(), default=0))
    if not counts[delimiter]:
        example = next(iter(files))
        raise BadInput(f"{path}: no line has an input's name and a label, as in {example},3")
    name_column = counts[delimiter].most_common(1)[0][0]
    rows = [
        (n, row) for n, row in tables[delimiter] if row[0][:1] != "#" or finder.candidates(row[0])
    ]

    def names_a_file(row: list[str]) -> bool:
        cell = "".join(row[name_column : name_column + 1]).strip()
        return bool(finder.candidates(cell)) or Path(cell).suffix.lower() in DATA_SUFFIXES

    start = next(number for number, (_, row) in enumerate(rows) if names_a_file(row))
    head, rows = rows[start - 1][1] if start else [], rows[start:]
    column = _label_column(path, head, [row for _, row in rows], name_column, delimiter)

    def entry(line: int, row: list[str]) -> tuple[str, str, str]:
        if len(row) <= name_column:
            raise BadInput(f"{path}:{line}: this line names no input")
        cells = row[1:] if column is None else row[column : column + 1]
        while cells and not cells[-1].strip():
            cells.pop()
        label = unicodedata.normalize("NFC", delimiter.join(cells).strip().replace("\xa0", " "))
        return f"{path}:{line}", row[name_column], label

    labels = finder.paired((entry(*each) for each in rows), path)
    blank = [name for name, label in labels.items() if not label]
    if len(blank) > (len(labels) - 1) * may_be_blank:
        raise BadInput(f"{path} has no label for {first_few(blank, 3)}")
    return labels


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each with its line's number."""
    lines = enumerate(text.split("\n"), 1)
    rows = ((number, _cells(line, delimiter)) for number, line in lines)
    return [(number, row) for number, row in rows if any(map(str.strip, row))]


def _cells(line: str, delimiter: str) -> list[str]:
    """A spreadsheet quotes whole cells. In a script's own list, a quote is part of the text."""
    if line.startswith('"') or (delimiter != " " and '"' in line):
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return line.split(delimiter)


def _label_column(
    path: Path, head: list[str], rows: list[list[str]], name_column: int, delimiter: str
) -> int | None:
    """None if the label is all that follows the name, as is a text with a comma in it."""
    filled = Counter(c for row in rows for c, cell in enumerate(row) if cell.strip())
    others = sorted(filled.keys() - {name_column})
    heads = {c: cell.strip().lower() for c, cell in enumerate(head) if cell.strip()}
    if len(others) <= 1:
        return others[0] if others else len(rows[0])
    is_one_field = delimiter == " " or (max(heads) == 1 if heads else filled[2] < len(rows))
    if name_column == 0 and is_one_field:
        return None
    headed = [column for column in others if column in heads]
    named = [column for column in headed if heads[column] in _LABEL_HEADS] or headed
    if len(named) != 1:
        raise BadInput(f"{path} has several columns that may be the label; head one with 'label'")
    return named[0]


def _by_folder(folder: Path, files: Mapping[str, Path]) -> dict[str, str]:
    labels = (
        (str(file), file.relative_to(folder).as_posix(), file.relative_to(folder).parts[0])
        for file in files_under(folder, DATA_SUFFIXES)
        if file.parent != folder
    )
    return InputFinder(files).paired(labels, folder)


def label_file_of_each(
    folder: Path, suffix: str, files: Mapping[str, Path], others: Iterable[str] = ()
) -> dict[str, Path]:
    """By input, the file in the folder that has its name. `others` are files that are no labels."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder with a {suffix} file for each input")
    labels = (
        (str(file), file.relative_to(folder).with_suffix("").as_posix(), file)
        for file in files_under(folder, {suffix})
        if file.name not in others
    )
    return InputFinder(files).paired(labels, folder)
