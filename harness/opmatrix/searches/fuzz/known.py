"""The faults that baselines already list for a column's version."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import onnx

from opmatrix.catalog.cases.finding import find_cases
from opmatrix.catalog.toolchains.finding import nearest_earlier
from opmatrix.graphs.reading.nodes import operators_of
from opmatrix.history.baselines import KnownFault, known_faults
from opmatrix.records.case import Case, slug
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.searches.fuzz.triage import is_told_by_signature


class KnownFaults:
    """On any of the version's targets, since most faults don't depend on the chip."""

    def __init__(self, folders: Sequence[Path], column: Column) -> None:
        self._folders = folders
        self._cases_by_signature: dict[str, set[str]] = {}
        for folder in folders:
            for fault in _of_version(list(known_faults(folder)), column):
                self._cases_by_signature.setdefault(fault.signature, set()).add(fault.case)
        self._operators_of = cache(self._read_operators)

    def lists(self, result: Result) -> bool:
        """Where a signature says little, a listed case must have the same operators too."""
        cases = self._cases_by_signature.get(result.signature or "", ())
        if is_told_by_signature(result):
            return bool(cases)
        return any(self._operators_of(case) == result.operators for case in cases)

    def _read_operators(self, case: str) -> tuple[str, ...]:
        if case in self._built_in:
            return operators_of(self._built_in[case].load().proto.graph)
        if case in self._files:
            return operators_of(onnx.load(self._files[case], load_external_data=False).graph)
        return ()

    @cached_property
    def _built_in(self) -> dict[str, Case]:
        return {slug(case.name): case for case in find_cases((), "nightly")}

    @cached_property
    def _files(self) -> dict[str, Path]:
        """The models beside a baseline, as those of an earlier hunt are."""
        files = (file for folder in self._folders for file in folder.parent.glob("*.onnx"))
        return {slug(file.stem): file for file in files}


def _of_version(faults: list[KnownFault], column: Column) -> list[KnownFault]:
    own = [f for f in faults if f.column.toolchain == column.toolchain and not f.column.simulated]
    version = nearest_earlier(column.version, list({fault.column.version for fault in own}))
    return [fault for fault in own if fault.column.version == version]
