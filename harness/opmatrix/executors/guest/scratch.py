"""Tells whether a cell may have been unable to write all that it wanted to.

A toolchain may ignore a failed write, and report success with half a file.
"""

import errno
import os
import re
import resource
import shutil

_SPARE_BYTES = 1 << 20
_FULL = "the scratch disk is full"


def _bytes_written() -> int:
    """By this process and by the children that it has waited for, to files and pipes alike."""
    try:
        with open("/proc/self/io") as counters:
            return sum(map(int, re.findall(r"^wchar: (\d+)", counters.read(), re.MULTILINE)))
    except OSError:
        return 0


class ScratchWatch:
    """Made as the cell starts."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._free_at_start = self._least_free = shutil.disk_usage(folder).free
        self._written_at_start = _bytes_written()

    def look(self) -> None:
        """Another program may fill the disk, and free it again."""
        self._least_free = min(self._least_free, shutil.disk_usage(self._folder).free)

    def trouble(self, log: bytes, logged_bytes: int) -> str:
        """Empty for none."""
        self.look()
        # A file that filled the disk may be gone by now, and a cut-off copy of it remain.
        written = _bytes_written() - self._written_at_start - logged_bytes
        is_named = any(os.strerror(n).encode() in log for n in (errno.ENOSPC, errno.EDQUOT))
        if is_named or min(self._least_free, self._free_at_start - written) < _SPARE_BYTES:
            return _FULL
        return past_file_limit() if self._has_file_at_limit() else self._refusal_to_write()

    def _has_file_at_limit(self) -> bool:
        """A program that ignores SIGXFSZ, as every Python does, leaves only this sign."""
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        return limit != resource.RLIM_INFINITY and any(
            os.lstat(os.path.join(parent, name)).st_size >= limit
            for parent, _, names in os.walk(self._folder)
            for name in names
        )

    def _refusal_to_write(self) -> str:
        """A quota, or a lack of inodes, doesn't show in the free space."""
        try:
            with open(os.path.join(self._folder, "probe"), "wb") as file:
                file.write(b"\1")
        except OSError as error:
            return f"{_FULL}: {error.strerror}"
        return ""


def past_file_limit() -> str:
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return f"a file was cut off at this machine's limit of {limit:,} bytes; raise `ulimit -f`"
