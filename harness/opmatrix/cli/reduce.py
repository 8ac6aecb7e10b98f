"""Write the smallest model that has the same fault, and its inputs beside it."""

import argparse
import shlex
from pathlib import Path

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
from opmatrix.cli.output import check_output, stage_output, writing_output
from opmatrix.cli.searching import add_budget_option, show_progress, tell_choice
from opmatrix.records.errors import Exit, HarnessError, Unavailable
from opmatrix.reports.check import reduction_lines
from opmatrix.searches.reduce.search import NotReduced, Reduction, check_keep, count_nodes, reduce
from opmatrix.searches.shared.choice import choose_fault


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="SMALL.onnx", help="the file to write"
    )
    parser.add_argument(
        "--keep",
        metavar="STATUS",
        help="the fault to follow, such as crash, fallback or fallback:Max",
    )
    add_budget_option(parser)
    parser.add_argument(
        "--anonymize", action="store_true", help="replace names, metadata, weights and inputs"
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    check_keep(args.keep)
    options = options_from(args)
    with open_evaluator(options) as evaluator, show_progress() as progress:
        case = load_case(args.model, evaluator)
        check_output(args, options)
        columns = evaluator.columns(case)
        column, first = choose_fault(evaluator, case, columns, args.keep, progress)
        tell_choice(columns, first)
        try:
            if len(columns) > 1 and first.status.is_verdict and not first.status.is_fault:
                raise NotReduced(f"{case.name} doesn't fail on any column that could run")
            reduction = reduce(
                evaluator,
                case,
                column,
                keep=args.keep,
                budget=args.budget,
                anonymize=args.anonymize,
                progress=progress,
            )
        except (NotReduced, Unavailable, HarnessError) as error:
            tell(f"Nothing was written: {error}")
            if args.json:
                emit_json([first], output=None, reason=str(error))
            return Exit.FAULT if isinstance(error, NotReduced) else Exit.NO_VERDICT

    with writing_output(args.output, options.force) as staged:
        stage_output(args, evaluator, staged, reduction.sample, [column])
    _tell(args, count_nodes(case.load()), reduction, matrix_flags(column, options))
    return Exit.INTERRUPTED if reduction.interrupted else Exit.OK


def _tell(args: argparse.Namespace, before: int, reduction: Reduction, flags: list[str]) -> None:
    if args.json:
        emit_json(
            [reduction.result],
            output=str(args.output),
            nodes={"before": before, "after": count_nodes(reduction.sample)},
            evaluations=reduction.evaluations,
            finished=reduction.finished,
        )
        return
    lines = list(reduction_lines(reduction, before, args.output))
    if not reduction.result.simulated:
        command = ["opmatrix", "bundle", str(args.output), *flags, "-o", "report.zip"]
        lines.append(f"\nNext: {shlex.join(command)}")
    out.print("\n".join(lines), soft_wrap=True)
