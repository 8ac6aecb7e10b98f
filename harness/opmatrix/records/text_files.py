"""Reads the files that people write by hand."""

import io
from pathlib import Path

import webencodings

from opmatrix.records.errors import BadInput


def read_text(path: Path) -> str:
    """As a browser reads it: UTF-8, unless a byte order mark says otherwise."""
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    return io.StringIO(text, newline=None).read()
