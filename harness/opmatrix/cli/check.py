"""Try a model on every version, and name the nodes at fault."""

import argparse
import shlex

from opmatrix.catalog.options import Options
from opmatrix.catalog.settings import model_flags
from opmatrix.cli.common import (
    add_matrix_options,
    add_model_argument,
    emit_json,
    load_case,
    matrix_flags,
    open_evaluator,
    options_from,
    out,
)
from opmatrix.cli.searching import show_progress
from opmatrix.history.baselines import known_faults
from opmatrix.reports.check import as_json, print_diagnosis
from opmatrix.searches.check.search import Diagnosis, check
from opmatrix.searches.shared.choice import most_telling
from opmatrix.searches.shared.locate import needs_search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--no-locate", action="store_true", help="skip the search for the nodes at fault"
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    options = options_from(args)
    known = list(known_faults())
    with open_evaluator(options) as evaluator, show_progress() as progress:
        case = load_case(args.model, evaluator)
        diagnosis = check(
            evaluator,
            case,
            known,
            search=not args.no_locate,
            progress=progress,
        )
    commands = _next_commands(args, options, diagnosis)
    if args.json:
        emit_json(diagnosis.results, **as_json(diagnosis), next=commands)
    else:
        print_diagnosis(out, diagnosis)
        if commands:
            out.print("Next: " + "\n  or: ".join(commands), soft_wrap=True)
    return diagnosis.exit


def _next_commands(args: argparse.Namespace, options: Options, diagnosis: Diagnosis) -> list[str]:
    # No command helps with values that don't fit the precision.
    faults = [
        finding.newest
        for finding in diagnosis.findings
        if finding.newest.cause != "precision" or len(finding.culprits or ()) > 1
    ]
    if not faults:
        return []
    fault = most_telling(faults)
    model = [str(args.model), *model_flags(options.model)]
    steps = [("reduce", "small.onnx")] * needs_search(fault) + [("fix", "fixed.onnx")]
    return [
        shlex.join(
            ["opmatrix", command, *model, *matrix_flags(fault.column, options), "-o", output]
        )
        for command, output in steps
    ]
