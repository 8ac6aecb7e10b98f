"""The bundle of a fault that shows only with what is the user's. It tells where the fault is."""

import shlex
import zipfile
from pathlib import Path

from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case
from opmatrix.records.result import Result
from opmatrix.records.words import status_words
from opmatrix.searches.bundle.contents import INDEX, index_text
from opmatrix.searches.bundle.rendering import render
from opmatrix.searches.bundle.replay import Replay
from opmatrix.searches.bundle.writer import scrubber_for
from opmatrix.writing.destination import Destination


def write_without_model(evaluator: Evaluator, case: Case, result: Result, out: Path) -> None:
    scrub = scrubber_for(evaluator, case, result.column)
    told = scrub.result(_told(result))
    toolchain = evaluator.toolchains[told.toolchain]
    where = ["-t", f"{told.toolchain}@{told.version}", "--target", told.target]
    where += ["--precision", told.precision]
    command = shlex.join(["opmatrix", "bundle", "MODEL.onnx", *where, "-o", "report.zip"])
    replay = Replay(None, f"this bundle holds no model; the full one comes from: {command}")
    environment = scrub.within(evaluator.environment(result.column, result.extra))
    facts = {"title": toolchain.manifest.title, "status": status_words(told), "command": command}
    readme = render(toolchain.folder, "without_model.md.j2", facts | {"result": told})
    with (
        Destination(out.parent, evaluator.options.force).writing() as batch,
        zipfile.ZipFile(batch.path(out.name), "w", zipfile.ZIP_DEFLATED) as bundle,
    ):
        bundle.writestr("README.md", readme)
        bundle.writestr(INDEX, index_text(told, [told], environment, replay, None))


def _told(result: Result) -> Result:
    """Only fields that can't hold a word or a value of the user's, as a message or a log can."""
    column = result.column.with_options({}).on_device(None)
    return Result(
        id=f"model-{column.id}",
        case="model",
        toolchain=result.toolchain,
        version=result.version,
        target=result.target,
        precision=result.precision,
        executor=result.executor,
        status=result.status,
        stage=result.stage,
        depth=result.depth,
        signal=result.signal,
        frames=result.frames,
        difference=result.difference,
    )
