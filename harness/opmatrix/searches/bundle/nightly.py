"""`opmatrix run --bundles`: one bundle for each fault that is new in a run."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case, slug
from opmatrix.records.errors import BadInput, HarnessError, Unavailable
from opmatrix.records.result import Result, Status
from opmatrix.records.run import Run
from opmatrix.searches.bundle.evidence import NoEvidence
from opmatrix.searches.bundle.writer import write_bundle

# With a suffix and a temporary name around it, this stays within a file name's 255 bytes.
_LONGEST_NAME = 180


def write_new_bundles(
    evaluator: Evaluator,
    run: Run,
    cases: Mapping[str, Case],
    out_folder: Path,
    progress: Callable[[str], None] = lambda text: None,
) -> list[Path]:
    """`cases` are the run's, by name. A fault that gives no bundle doesn't stop the others."""
    written = []
    for result in _smallest_of_each_new_fault(run):
        out = out_folder / f"{_file_name(result.id)}.zip"
        case, reduce = cases[result.case], _is_worth_reducing(result)
        progress(f"Bundling {result.id}")
        try:
            outcome = write_bundle(evaluator, case, result.column, out, reduce=reduce)
        except (NoEvidence, BadInput, HarnessError, Unavailable) as error:
            progress(f"No bundle for {result.id}: {error}")
        else:
            progress(f"{outcome.verdict}: {outcome.how}")
            written.append(out)
            if outcome.interrupted:
                raise KeyboardInterrupt
    return written


def _smallest_of_each_new_fault(run: Run) -> list[Result]:
    new = [r for r in run.results if r.status.is_fault and r.fails() and not r.simulated]
    new = [result for result in new if result.cause != "precision"]
    smallest: dict[tuple[str, str], Result] = {}
    for result in sorted(new, key=lambda result: (result.nodes, result.size, result.id)):
        smallest.setdefault((result.toolchain, result.group), result)
    return list(smallest.values())


def _is_worth_reducing(result: Result) -> bool:
    """Each try of a hang takes the whole time limit, and a reduction follows only one of several
    operators on the CPU, which would make it another signature."""
    several = result.status is Status.FALLBACK and len(result.cpu_operators) > 1
    return not several and result.status not in (Status.TIMEOUT, Status.OOM)


def _file_name(cell_id: str) -> str:
    name = slug(cell_id).encode()
    if len(name) > _LONGEST_NAME:
        name = name[:_LONGEST_NAME] + b"-" + hashlib.sha256(name).hexdigest()[:8].encode()
    return name.decode(errors="ignore")
