"""Rewrite the nodes that fail or fall back, and keep the model's outputs the same."""

import argparse
from pathlib import Path

from opmatrix.cli.common import (
    add_matrix_options,
    add_model_argument,
    emit_json,
    load_case,
    open_evaluator,
    options_from,
    out,
)
from opmatrix.cli.output import check_output, write_output
from opmatrix.cli.searching import show_progress
from opmatrix.records.errors import Exit
from opmatrix.reports.fix import as_json, repair_lines
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.search import fix
from opmatrix.searches.shared.choice import choose_fault


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FIXED.onnx", help="the file to write"
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    options = options_from(args)
    with open_evaluator(options) as evaluator, show_progress() as progress:
        case = load_case(args.model, evaluator)
        check_output(args, case.load())
        columns = evaluator.columns(case)
        column, result = choose_fault(evaluator, case, columns, None, progress)
        repair = fix(evaluator, case, column, result, progress)

    if repair.fixed:
        write_output(repair.fixed.sample, args.output)
    if args.json:
        results = [version.result for version in (repair.original, repair.fixed) if version]
        emit_json(results, **as_json(repair, args.output))
    else:
        out.print("\n".join(repair_lines(repair, args.output, len(columns))), soft_wrap=True)
    if repair.fixed:
        return Exit.OK if works(repair.fixed.result) else Exit.FAULT
    return Exit.FAULT if result.status.is_verdict else Exit.NO_VERDICT
