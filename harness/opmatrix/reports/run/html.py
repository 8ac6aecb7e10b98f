"""`report.html`: one file that holds the page's sources and all the results."""

import base64
import gzip
import hashlib
from collections.abc import Container, Hashable
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from opmatrix.history.support.table import WORKS, TriedCase, support_of
from opmatrix.history.timelines import Timelines
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.records.run import Run, RunInfo
from opmatrix.reports.run.digest import NEWS, Digest, by_column, earlier_words, group_key, news
from opmatrix.reports.run.drift import cause_sentences, commands_of, figure_words, night_words
from opmatrix.reports.run.history import change_words, flipping_words
from opmatrix.reports.support import CAUTION, support_words
from opmatrix.reports.task_scores import score_words, task_remarks

PAGE = Path(__file__).parents[1] / "page"
# One scope, in this order.
SCRIPTS = ["data", "address", "parts", "lists", "tables", "support", "heat", "models", "trends"]
SCRIPTS += ["cell", "main"]
# Whole records are packed this many together, and unpacked only when one is opened.
PACK = 250
_MOST_CHANGES = 12


def render_html(
    run: Run, digest: Digest, logged: Container[str], past: Timelines | None = None
) -> str:
    """`logged` holds the ids of the cells whose whole log lies beside the page."""
    style = page_source("style.css")
    script = "\n".join(['"use strict"; {', *(page_source(f"{name}.js") for name in SCRIPTS), "}"])
    columns = by_column(run.results)
    records = [result for results in columns.values() for result in results]
    # With no "<" in it, no text can end the element that holds the data.
    data = (
        msgspec.json.encode(_data(run.info, columns, logged) | _past(records, past))
        .decode()
        .replace("<", "\\u003c")
    )
    return page_template("template.html").render(
        info=run.info,
        digest=digest,
        policy=f"{content_policy(style)}; script-src {_pin(script)}",
        style=Markup(style),
        script=Markup(script),
        data=Markup(data),
        packs=(_pack(records[start : start + PACK]) for start in range(0, len(records), PACK)),
    )


def page_source(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")


def page_template(name: str) -> jinja2.Template:
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(page_source(name))


def content_policy(style: str) -> str:
    return f"default-src 'none'; img-src data:; style-src {_pin(style)}"


def _pin(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _data(
    info: RunInfo, columns: dict[Column, list[Result]], logged: Container[str]
) -> dict[str, Any]:
    """What `data.js` reads. A cell is a row of indices, so that what repeats is stored once."""
    cases: dict[Hashable, int] = {}
    outcomes: dict[Hashable, int] = {}
    cells = [
        (
            result.id,
            index,
            cases.setdefault(_case(result), len(cases)),
            outcomes.setdefault(_outcome(result, result.id in logged), len(outcomes)),
        )
        for index, results in enumerate(columns.values())
        for result in results
    ]
    records = [result for results in columns.values() for result in results]
    return {
        "news": {key: heading for key, (heading, _) in NEWS.items()},
        "families": info.families,
        "columns": [
            {
                **msgspec.structs.asdict(c),
                "id": c.id,
                "name": c.title(),
                "tag": c.options_tag + c.device_tag,
                "pastOpset": info.past_opset.get(c.id, 0),
            }
            for c in columns
        ],
        "cases": list(cases),
        "outcomes": list(outcomes),
        "cells": cells,
        # By a cell's place, and only for the users' own models, whose view shows them all at once.
        "costs": {i: r.costs for i, r in enumerate(records) if r.is_of_model and r.costs.known},
        "tasks": {
            i: {"score": score_words(r.task), "remarks": task_remarks(r)}
            for i, r in enumerate(records)
            if r.task
        },
        "drift": {
            i: {
                "figures": figure_words(r),
                "causes": cause_sentences(r),
                "commands": commands_of(r),
                "isOwn": group_key(r) == r.id,
            }
            for i, r in enumerate(records)
            if r.moves or r.attribution or r.since
        },
        "errors": {
            i: r.error
            for i, r in enumerate(records)
            if r.is_of_model and r.error is not None and r.depth != "compiled"
        },
        **_support(columns),
        "packSize": PACK,
    }


def _support(columns: dict[Column, list[Result]]) -> dict[str, Any]:
    """For each column, each operator's words. Versions share most, so each is stored once."""
    entries: dict[bytes, int] = {}
    tables = []
    for column, results in columns.items():
        judged = [result for result in results if result.status.is_verdict and not result.flaky]
        judged = [result for result in judged if not result.is_refused_untried]
        depths = {result.depth for result in judged if not result.status.is_fault}
        table = {}
        for support in support_of(map(TriedCase.of, judged)):
            words = support_words(support, column, depths)
            counts = support.alone or {
                **{each.outcome: len(each.cases) for each in support.faults_among_others},
                WORKS: support.works_among_others,
            }
            entry = {"words": words, "isAlone": bool(support.alone), "counts": counts}
            table[support.operator] = entries.setdefault(msgspec.json.encode(entry), len(entries))
        tables.append(table)
    return {
        "support": tables,
        "supportEntries": list(map(msgspec.Raw, entries)),
        "caution": CAUTION,
    }


def _past(records: list[Result], past: Timelines | None) -> dict[str, Any]:
    """The trends of the users' models, and of the other cells that have changed."""
    if past is None:
        return {"nights": [], "trends": {}}
    trends = {}
    for index, result in enumerate(records):
        place = None if result.simulated else past.places.get(result.id)
        if place is not None and (result.is_of_model or not past.is_still(place)):
            changes = list(past.changes(place))
            flipping = past.flipping(place, changes)
            if result.is_of_model or changes or flipping:
                told = [
                    (night_words(c.since, c.commit), change_words(c))
                    for c in changes[-_MOST_CHANGES:]
                ]
                trends[index] = msgspec.structs.asdict(past.trend(place)) | {
                    "changes": told,
                    "flipping": flipping and flipping_words(flipping),
                }
    return {"nights": [night_words(night.run) for night in past.nights], "trends": trends}


def _case(result: Result) -> Hashable:
    params = tuple((name, _spell(value)) for name, value in result.params.items())
    family = result.family or result.case
    return result.case, family, params, result.operators, result.nodes, result.size


def _outcome(result: Result, logged: bool) -> Hashable:
    group = result.group if result.status.is_fault else ""
    found = (result.status, result.depth, result.signal, group, result.message, result.cpu_nodes)
    return *found, news(result), earlier_words(result), logged


def _spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "×".join(map(_spell, value)) or "()"
    return str(value)


def _pack(results: list[Result]) -> str:
    packed = gzip.compress(msgspec.json.encode(results), compresslevel=3, mtime=0)
    return base64.b64encode(packed).decode()
