"""A run's folder: `run.json`, `results.jsonl` and `logs/`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from opmatrix.catalog.documents import refuse_newer
from opmatrix.records.column import ID_ENDING
from opmatrix.records.errors import BadInput
from opmatrix.records.result import SCHEMA, Result
from opmatrix.records.run import Run, RunInfo

INFO, RESULTS, LOGS = "run.json", "results.jsonl", "logs"
_LOCK = ".lock"
_LOG_END = 2000
_LONGEST_FILE_STEM = 200
T = TypeVar("T")


class _Versioned(msgspec.Struct):
    schema: int


def _decode(data: bytes, kind: type[T], place: str) -> T:
    try:
        refuse_newer(place, msgspec.json.decode(data, type=_Versioned).schema, SCHEMA)
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{place}: this is not a record of opmatrix's: {error}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give the --out folder of a run") from None


def read_run(path: Path) -> Run:
    """From a run's folder, or from a results file, which stands for the whole if it is alone."""
    file = path / RESULTS if path.is_dir() else path
    *lines, unended = _read(file).split(b"\n")
    warnings = []
    if _is_cut_off(unended):
        warnings.append(f"{file}: its last line is cut off, and was left out")
    else:
        lines.append(unended)
    stored = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    results = [_decode(line, Result, f"{file}:{number}") for number, line in stored.items()]
    unknown = {}
    beside = file.with_name(INFO)
    if file.name == RESULTS and beside.is_file():
        info = _decode(content := _read(beside), RunInfo, str(beside))
        fields = msgspec.json.decode(content)
        unknown = {key: fields[key] for key in fields if key not in RunInfo.__struct_fields__}
    else:
        info = RunInfo(planned=len(results) + len(warnings), finished=True)
    info = msgspec.structs.replace(info, notices=(*warnings, *info.notices))
    by_id = {result.id: line for result, line in zip(results, stored.values(), strict=True)}
    return Run(info, tuple(results), by_id, unknown)


def _is_cut_off(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return line.lstrip().startswith(b"{")
    return False


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _line(result: Result) -> bytes:
    return msgspec.json.encode(result) + b"\n"


def claim_folder(out: Path) -> BaseFileLock:
    """Held until it is released or the process ends, however that ends."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BadInput(
            f"another run is writing to {out}; wait for it, or name another --out"
        ) from None
    return lock


def write_run(run: Run, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    stored = run.stored_lines
    lines = (stored[each.id] + b"\n" if each.id in stored else _line(each) for each in run.results)
    _replace(out / RESULTS, lines)
    info = msgspec.json.encode(msgspec.structs.asdict(run.info) | dict(run.unknown_info))
    _replace(out / INFO, [msgspec.json.format(info), b"\n"])


def with_short_log(result: Result) -> Result:
    return msgspec.structs.replace(result, log=result.log[-_LOG_END:])


class Journal:
    """Writes results as they arrive, so that a run that is killed loses none."""

    def __init__(self, out: Path, info: RunInfo) -> None:
        self._out = out
        # Logs that bear no cell's id are not ours to clear.
        for log in (out / LOGS).glob("*.log"):
            if ID_ENDING.search(log.stem):
                log.unlink()
        write_run(Run(info, ()), out)

    def add(self, result: Result) -> None:
        with (self._out / RESULTS).open("ab") as file:
            file.write(_line(with_short_log(result)))
        if result.log and len(result.id.encode()) <= _LONGEST_FILE_STEM:
            (self._out / LOGS).mkdir(exist_ok=True)
            (self._out / LOGS / f"{result.id}.log").write_text(result.log, encoding="utf-8")
