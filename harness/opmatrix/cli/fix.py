"""Rewrite the nodes that fail or fall back, or find a build that keeps what int8 loses."""

import argparse
from dataclasses import replace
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
from opmatrix.cli.fixed_files import build_script, check_fixed_output, write_fixed
from opmatrix.cli.searching import show_progress, tell_choice
from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case, Cell
from opmatrix.records.errors import Exit
from opmatrix.records.result import Result
from opmatrix.reports.fix import as_json, repair_lines
from opmatrix.reports.tuning import tuning_json, tuning_lines
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.precision import Tuning, tune
from opmatrix.searches.fix.search import Repair, fix
from opmatrix.searches.shared.choice import choose_fault


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FIXED.onnx", help="the file to write"
    )
    parser.add_argument(
        "--split",
        action="store_true",
        help="against a loss of precision, the host may run the last nodes, as FIXED.post.onnx",
    )
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    with open_evaluator(options_from(args)) as evaluator:
        case = load_case(args.model, evaluator)
        check_fixed_output(args, evaluator, case.load())
        columns = evaluator.columns(case)
        with show_progress() as progress:
            column, result = choose_fault(evaluator, case, columns, None, progress)
            if result.cause == "precision":
                tell_choice(columns, result)
                tuning = tune(evaluator, case, column, result, args.split, progress)
            else:
                repair = fix(evaluator, case, column, result, progress)
        if result.cause == "precision":
            return _deliver_tuning(args, evaluator, case, tuning, result)
        return _deliver_repair(args, evaluator, case, repair, len(columns))


def _deliver_repair(
    args: argparse.Namespace, evaluator: Evaluator, case: Case, repair: Repair, columns: int
) -> int:
    if fixed := repair.fixed:
        write_fixed(args, evaluator, fixed.sample, fixed.result.column)
        if evaluator.options.artifacts:
            evaluator.evaluate(Cell(case.with_sample(fixed.sample, False), fixed.result.column))
    if args.json:
        results = [each.result for each in (repair.original, fixed) if each]
        emit_json(results, **as_json(repair, args.output))
    else:
        out.print("\n".join(repair_lines(repair, args.output, columns)), soft_wrap=True)
    if fixed:
        return Exit.OK if works(fixed.result) else Exit.FAULT
    return Exit.FAULT if repair.original.result.status.is_verdict else Exit.NO_VERDICT


def _deliver_tuning(
    args: argparse.Namespace, evaluator: Evaluator, case: Case, tuning: Tuning, before: Result
) -> int:
    written, script = [], ""
    if tuning.best and tuning.confirmed:
        plan, column = tuning.best.plan, tuning.confirmed.column
        chip = replace(plan.for_chip, inputs=case.load().inputs, several=case.load().several)
        tail = plan.division.tail if plan.division else None
        script = build_script(args.output, evaluator, chip, column, has_tail=tail is not None)
        written = write_fixed(args, evaluator, chip, column, tail, script)
    if args.json:
        results = [before, *filter(None, [tuning.confirmed])]
        emit_json(results, **tuning_json(tuning, written), calls=script)
    else:
        out.print("\n".join(tuning_lines(tuning, written)), soft_wrap=True)
        if script:
            heading = f"The toolchain's own calls that build it, run in {args.output.parent}/:"
            out.print(f"\n{heading}\n\n{script}", soft_wrap=True, end="")
    if tuning.interrupted:
        return Exit.INTERRUPTED
    is_delivered = tuning.is_reached and tuning.confirmed and works(tuning.confirmed)
    return Exit.OK if is_delivered else Exit.FAULT
