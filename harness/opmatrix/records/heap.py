"""glibc's words for a heap that something earlier has damaged. Where it notices is chance."""

import re

_HEAP = re.compile(
    r"^(?:(?:m|re|c)alloc|free|munmap_chunk|malloc_consolidate)\(\): .*|^double free or corruption"
    r"|^corrupted (?:size|double-linked)|^(?:Fatal glibc error: |.*: )malloc\.c:",
    re.MULTILINE,
)


def heap_is_damaged(log: str) -> bool:
    return bool(_HEAP.search(log[-2000:]))
