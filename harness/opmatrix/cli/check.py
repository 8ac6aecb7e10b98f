"""Try a model on every version, and name the nodes at fault."""

import argparse
import shlex
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from opmatrix.catalog.options import Options
from opmatrix.catalog.settings import model_flags
from opmatrix.catalog.toolchains import digest
from opmatrix.cli.common import (
    add_matrix_options,
    add_model_argument,
    emit_json,
    load_case,
    matrix_flags,
    open_evaluator,
    options_from,
    out,
    tell,
)
from opmatrix.cli.output import refuse_own_files
from opmatrix.cli.searching import add_budget_option, check_plot_path, show_progress
from opmatrix.engine.columns import unused_notice
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.environments import Progress
from opmatrix.history.baselines import known_faults
from opmatrix.history.runs import (
    PAGE,
    claim_folder,
    files_of_run,
    run_folder,
    stage_log,
    stage_run,
    with_short_log,
)
from opmatrix.records.case import Case, Sample
from opmatrix.records.result import Status
from opmatrix.records.run import Run, RunInfo
from opmatrix.reports.check import as_json, print_diagnosis
from opmatrix.reports.layers import layer_lines, layers_json
from opmatrix.reports.model_page import render_model_page
from opmatrix.searches.check.search import SECONDS_FOR_MORE_PLACES, Diagnosis, check
from opmatrix.searches.shared.choice import most_telling
from opmatrix.searches.shared.layers import LayerErrors, NoLayers, measure_layers
from opmatrix.searches.shared.locate import needs_search
from opmatrix.writing.destination import Batch, Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--no-locate", action="store_true", help="skip the search for the nodes at fault"
    )
    meaning = "how long to look for more places once one is found (default: %(default)s)"
    add_budget_option(parser, meaning, SECONDS_FOR_MORE_PLACES)
    parser.add_argument("--layers", action="store_true", help="show where the error grows")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="the same, also as a .png, .svg or .pdf"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"write the results there, and the page {PAGE}"
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    options = options_from(args)
    if args.out:
        run_folder(args.out, options.force).check(*files_of_run(args.out))
    known = list(known_faults())
    with open_evaluator(options) as evaluator, show_progress() as progress:
        case = load_case(args.model, evaluator)
        sample = case.load()
        if args.plot:
            refuse_own_files(f"--plot {args.plot}", [args.plot], args.model, options.model)
        check_plot_path(args.plot, options.force)
        if unused := unused_notice(evaluator.columns(), evaluator.toolchains, options):
            tell(f"Notice: {unused}")
        diagnosis = check(
            evaluator,
            case,
            known,
            search=not args.no_locate,
            seconds_for_more=args.budget,
            progress=progress,
        )
        is_asked = (args.layers or args.plot) and not diagnosis.interrupted
        layers = _measure(evaluator, case, diagnosis, progress) if is_asked else None
    commands = _next_commands(args, options, diagnosis)
    if args.json:
        emit_json(
            diagnosis.results,
            **as_json(diagnosis),
            **(layers_json(layers) if layers else {}),
            next=commands,
        )
    else:
        vendors = {result.toolchain for result in diagnosis.results}
        print_diagnosis(out, diagnosis, bool(options.toolchains) and len(vendors) > 1)
        if layers:
            out.print("\n".join(layer_lines(layers)) + "\n", soft_wrap=True)
        if commands:
            out.print("Next: " + "\n  or: ".join(commands), soft_wrap=True)
    _write_files(args, options.force, diagnosis, sample, layers, commands)
    return diagnosis.exit


def _write_files(
    args: argparse.Namespace,
    force: bool,
    diagnosis: Diagnosis,
    sample: Sample,
    layers: LayerErrors | None,
    commands: list[str],
) -> None:
    # Neither folder changes until the files of both are whole.
    with ExitStack() as held:
        if args.out:
            held.enter_context(claim_folder(args.out))
            batch = held.enter_context(run_folder(args.out, force).writing())
            batch.remove(*files_of_run(args.out))
            _stage_folder(batch, diagnosis, sample, layers, commands)
        if layers and args.plot:
            from opmatrix.reports.layers_plot import save_plot  # matplotlib is slow to import.

            batch = held.enter_context(Destination(args.plot.parent, force).writing())
            save_plot(layers, batch.path(args.plot.name))
    if layers and args.plot:
        tell(f"Plot: {args.plot}")
    if args.out:
        tell(f"Report: {args.out / PAGE}")


def _stage_folder(
    batch: Batch,
    diagnosis: Diagnosis,
    sample: Sample,
    layers: LayerErrors | None,
    commands: list[str],
) -> None:
    """It is a run's folder too, so `diff` and `report` take it."""
    info = RunInfo(
        opmatrix=version("opmatrix"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        plan=digest(*(result.id for result in diagnosis.results))[:16],
        planned=len(diagnosis.results),
        finished=True,
    )
    page = render_model_page(diagnosis, sample, layers, commands, info)
    batch.path(PAGE).write_bytes(page.encode())
    stage_run(Run(info, tuple(map(with_short_log, diagnosis.results))), batch)
    for result in diagnosis.results:
        stage_log(result, batch)


def _measure(
    evaluator: Evaluator, case: Case, diagnosis: Diagnosis, progress: Progress
) -> LayerErrors | None:
    """Of several columns, the newest with wrong numbers, or else the one with the largest error."""
    ran = [each for each in diagnosis.results if each.depth != "compiled"]
    compared = [each for each in ran if any(o.compared for o in each.outputs)]
    wrong = [each for each in compared if each.status is Status.MISMATCH]
    try:
        if not compared:
            raise NoLayers("no column gave values to compare")
        chosen = most_telling(wrong) if wrong else max(compared[::-1], key=lambda r: r.error or 0)
        return measure_layers(evaluator, case, chosen, progress)
    except NoLayers as error:
        tell(f"--layers has nothing to show: {error}.")
        return None


def _next_commands(args: argparse.Namespace, options: Options, diagnosis: Diagnosis) -> list[str]:
    if not diagnosis.findings:
        return []
    fault = most_telling([finding.newest for finding in diagnosis.findings])
    same = [str(args.model), *model_flags(options.model), *matrix_flags(fault.column, options)]
    steps = [["reduce", "-o", "small.onnx"]] * needs_search(fault) + [["fix", "-o", "fixed.onnx"]]
    if fault.cause == "precision":
        steps = [
            ["fix", "--split", "-o", "fixed.onnx"],
            *[["check", "--layers"]] * (not args.layers),
        ]
        if fault.calibration == "generated":  # The loss may be that of the made-up data.
            steps = [["check", "--calibration", "YOUR_DATA"]]
    return [shlex.join(["opmatrix", command, *same, *flags]) for command, *flags in steps]
