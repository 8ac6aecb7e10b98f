"""Fills in the templates: the general ones, and a toolchain folder's own form for the issue."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from opmatrix.records.errors import BadInput
from opmatrix.searches.bundle.privacy import plain


def render(folder: Path, name: str, facts: Mapping[str, Any]) -> str:
    """The template `name` of a toolchain's `folder`, or the general one if it has none."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).with_name("templates")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(
        py=ascii, line=_line, code=_code, fenced=_fenced, shell=shlex.quote, json=json.dumps
    )
    try:
        return templates.get_template(name).render(facts)
    except jinja2.TemplateSyntaxError as error:
        raise BadInput(f"{error.filename}:{error.lineno}: {error.message}") from None
    except jinja2.TemplateError as error:
        raise BadInput(f"{folder / name}: {error.message}") from None


def _line(text: object) -> str:
    return " ".join(plain(str(text)).split())


def _backticks(text: str, fewest: int) -> str:
    """More backticks in a row than `text` has, so that nothing in it can end the quotation."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: object) -> str:
    line = _line(text)
    mark = _backticks(line, 1)
    return f"{mark} {line} {mark}" if "`" in line else f"{mark}{line}{mark}"


def _fenced(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{plain(text).strip(chr(10))}\n{fence}"
