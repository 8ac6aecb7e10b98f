"""Arrays that wait in a nameless file, so that any number of them takes no more memory."""

import os
import tempfile
import threading
import weakref
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import IO

import numpy as np

from opmatrix.records.case import Array


class Spool:
    def __init__(self) -> None:
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this does.
        weakref.finalize(self, file.close)
        return file

    def put(self, key: Hashable, arrays: Sequence[Array]) -> None:
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            for array in arrays:
                np.save(self._file, array, allow_pickle=False)
            self._places[key] = start, len(arrays)

    def get(self, key: Hashable) -> tuple[Array, ...] | None:
        with self._lock:
            if key not in self._places:
                return None
            start, count = self._places[key]
            self._file.seek(start)
            return tuple(np.load(self._file) for _ in range(count))
