"""Writes one bundle: gather, lay out, run the script from the zip, and say what it did."""

import os
import tempfile
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from opmatrix.catalog.home import cache_folder
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.installs.environments import Progress
from opmatrix.records.case import Case
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput
from opmatrix.records.result import Result
from opmatrix.searches.bundle.contents import Contents
from opmatrix.searches.bundle.evidence import Privacy, gather
from opmatrix.searches.bundle.faults import fault_of
from opmatrix.searches.bundle.privacy import Scrubber
from opmatrix.searches.bundle.replay import replay
from opmatrix.searches.bundle.wording import notices
from opmatrix.writing.destination import Destination


@dataclass(frozen=True)
class BundleOutcome:
    # Of the model in the bundle, and the same on each version that was tried.
    result: Result
    results: tuple[Result, ...]
    # Whether `repro.py`, run from the zip, met the same kind of fault. None if it wasn't run.
    reproduced: bool | None
    how: str
    verdict: str
    notices: tuple[str, ...]
    # Ctrl-C ended the reduction, and the bundle holds the smallest model so far.
    interrupted: bool


def write_bundle(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    out: Path,
    *,
    reduce: bool = True,
    privacy: Privacy = "private",
    other_versions: bool = True,
    progress: Progress = lambda text: None,
) -> BundleOutcome:
    """Raises NoEvidence if the result is simulated, is no fault or doesn't repeat, and
    Unavailable or HarnessError if there is no verdict. `out` is then left as it was."""
    destination = Destination(out.parent, evaluator.options.force)
    if out.is_dir():
        raise BadInput(f"can't write {out}: it is a folder")
    destination.check(out.name)
    scrub = scrubber_for(evaluator, case, column)
    report = gather(
        evaluator,
        case,
        column,
        scrub,
        progress,
        shrink=reduce,
        privacy=privacy,
        other_versions=other_versions,
    )
    fault = fault_of(report, evaluator.options, scrub)
    with destination.writing() as batch, tempfile.TemporaryDirectory(prefix="opmatrix-") as scratch:
        folder, archive = Path(scratch), batch.path(out.name)
        contents = Contents(folder, report, fault, scrub, evaluator.options)
        contents.write_script()
        _add_new_files(folder, archive)
        progress("running repro.py from the unpacked zip")
        replayed = replay(archive.absolute(), evaluator, column, report.result.extra, fault)
        replayed = replace(replayed, how=scrub(replayed.how))
        contents.write_account(replayed)
        _add_new_files(folder, archive)
    return BundleOutcome(
        report.result,
        tuple(filter(None, report.versions.values())),
        replayed.reproduced,
        replayed.how,
        replayed.verdict,
        tuple(notices(report)),
        report.interrupted,
    )


def scrubber_for(evaluator: Evaluator, case: Case, column: Column) -> Scrubber:
    toolchain = evaluator.toolchains[column.toolchain]
    manifest, source = toolchain.manifest, toolchain.versions[column.version]
    return Scrubber(
        [cache_folder(), toolchain.folder, *([case.path.parent] if case.path else [])],
        {**os.environ, **manifest.environment, **source.environment},
        public=f"{column.on_device(None).id} {manifest.title} {manifest.package} {source.image} "
        f"{case.name}",
    )


def _add_new_files(folder: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as bundle:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and name not in bundle.namelist():
                # Readable in a container under any user, whatever the umask was here.
                path.chmod(0o644)
                bundle.write(path, name)
