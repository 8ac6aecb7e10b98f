"""Try a model on every version, and name the nodes at fault."""

import argparse
import shlex

from opmatrix.catalog.options import Options
from opmatrix.cli.common import (
    add_matrix_options,
    add_model_options,
    emit_json,
    load_case,
    matrix_flags,
    open_evaluator,
    options_from,
    out,
)
from opmatrix.cli.searching import show_progress
from opmatrix.diagnose.check import Diagnosis, check
from opmatrix.diagnose.choice import most_telling
from opmatrix.diagnose.locate import needs_search
from opmatrix.history.baselines import known_faults
from opmatrix.reports.check import as_json, print_diagnosis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--no-locate", action="store_true", help="skip the search for the nodes at fault"
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    options, case = options_from(args), load_case(args)
    known = list(known_faults())
    with open_evaluator(options) as evaluator, show_progress() as progress:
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
    model = [str(args.model)]
    for name, sizes in args.shape or ():
        model += ["--shape", f"{name}={'x'.join(map(str, sizes))}"]
    model += ["--inputs", str(args.inputs)] if args.inputs else []
    steps = [("reduce", "small.onnx")] * needs_search(fault) + [("fix", "fixed.onnx")]
    return [
        shlex.join(
            ["opmatrix", command, *model, *matrix_flags(fault.column, options), "-o", output]
        )
        for command, output in steps
    ]
