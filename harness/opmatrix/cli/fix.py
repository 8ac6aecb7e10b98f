"""Rewrite the nodes that fail or fall back, or find a build that keeps what int8 loses."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opmatrix.catalog.flag_values import frozen_input
from opmatrix.catalog.toolchains import split_choice
from opmatrix.cli.common import (
    add_matrix_options,
    add_model_argument,
    emit_json,
    load_case,
    open_evaluator,
    options_from,
    out,
    tell,
)
from opmatrix.cli.fixed_files import (
    Delivery,
    build_script,
    chain_script,
    write_fixed,
)
from opmatrix.cli.output import BESIDE_A_FIXED_MODEL, check_output
from opmatrix.cli.searching import add_budget_option, show_progress, tell_choice
from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case, Cell
from opmatrix.records.column import Column, toml_value
from opmatrix.records.errors import BadInput, Exit, NoCalibration
from opmatrix.records.result import Result
from opmatrix.records.words import status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.fix import as_json, repair_lines
from opmatrix.reports.tuning import tuning_json, tuning_lines
from opmatrix.searches.fix.budget import Budget
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.precision import Tuning, tune
from opmatrix.searches.fix.repairs import ModelChange, Repair
from opmatrix.searches.fix.search import fix
from opmatrix.searches.shared.choice import choose_result, evaluate_everywhere, most_telling


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FIXED.onnx", help="the file to write"
    )
    parser.add_argument(
        "--split",
        action="store_true",
        help="the host may run a head and a tail, as FIXED.pre.onnx and FIXED.post.onnx",
    )
    parser.add_argument(
        "--freeze",
        action="append",
        default=[],
        type=frozen_input,
        metavar="NAME=VALUE",
        help="an input becomes this constant: a number, true, false or a list; repeatable",
    )
    add_budget_option(parser)
    add_matrix_options(parser)


def main(args: argparse.Namespace) -> int:
    frozen = dict(args.freeze)
    if twice := [name for name, value in args.freeze if frozen[name] != value]:
        raise BadInput(f"--freeze gives {twice[0]!r} two values")
    with open_evaluator(options_from(args)) as evaluator:
        with show_progress() as progress:
            budget = Budget(args.budget, progress)
            case = load_case(args.model, evaluator, frozen)
            check_output(args, evaluator.options, BESIDE_A_FIXED_MODEL)
            columns = evaluator.columns(case)
            results = evaluate_everywhere(evaluator, case, columns, progress)
            chosen = choose_result(evaluator, columns, results)
            suited, left_out = _to_suit(evaluator, results, chosen)
            if chosen.cause == "precision":
                tell_choice(columns, chosen)
                if chosen.calibration == "generated":
                    raise NoCalibration(f"{args.model}: fix would write a build")
                tuning = tune(evaluator, case, chosen.column, chosen, args.split, budget)
            else:
                given = [
                    ModelChange(None, None, f"the input {name} frozen at {toml_value(value)}")
                    for name, value in frozen.items()
                ]
                repair = fix(evaluator, case, suited, budget, args.split, given)
        if chosen.cause == "precision":
            status = _deliver_tuning(args, evaluator, case, tuning, suited)
        else:
            status = _deliver_repair(args, evaluator, case, repair, len(columns))
    for each in left_out:
        why = ": ".join(filter(None, [status_words(each), each.message]))
        tell(one_line(f"Nothing new was tried on {each.column.title()}, where the model is {why}"))
    if status != Exit.OK or not left_out:
        return status
    return Exit.FAULT if any(each.status.is_fault for each in left_out) else Exit.NO_VERDICT


def _to_suit(
    evaluator: Evaluator, results: Sequence[Result], chosen: Result
) -> tuple[list[Result], list[Result]]:
    """The chosen column first, then the other targets of its version and all that `-t` names. A
    toolchain that is named with no version stands for its newest with a fault. The second list
    holds those of them that the search can't serve."""
    if not chosen.status.is_verdict:
        return [chosen], []
    versions = {(chosen.toolchain, chosen.version)}
    for choice in evaluator.options.toolchains:
        toolchain, version = split_choice(choice, evaluator.toolchains)
        if own := [each for each in results if each.toolchain == toolchain.name]:
            versions.add((toolchain.name, version or most_telling(own).version))
            # One that could not be installed may be the newest with a fault.
            versions |= {(each.toolchain, each.version) for each in own if each.setup_failed}
    suited, left_out = [chosen], list[Result]()
    for each in results:
        if each is chosen or (each.toolchain, each.version) not in versions:
            continue
        needs_tuning = each.cause == "precision" != chosen.cause
        (suited if each.status.is_verdict and not needs_tuning else left_out).append(each)
    return suited, left_out


def _deliver_repair(
    args: argparse.Namespace, evaluator: Evaluator, case: Case, repair: Repair, columns: int
) -> int:
    written, script = [], ""
    if fixed := repair.fixed:
        delivery = Delivery(fixed.for_chip, [each.column for each in fixed.results], fixed.division)
        written, script = (
            write_fixed(args, evaluator, delivery),
            chain_script(args.output, delivery),
        )
        for column in delivery.columns if evaluator.options.artifacts else ():
            evaluator.evaluate(Cell(case.with_sample(fixed.for_chip, False), column))
    if args.json:
        results = [result for each in (repair.original, fixed) if each for result in each.results]
        emit_json(results, **as_json(repair, written), calls=script)
    else:
        out.print("\n".join(repair_lines(repair, written, columns)), soft_wrap=True)
        _show_script("These lines run the chain", args.output, script)
    if repair.interrupted:
        return Exit.INTERRUPTED
    if fixed:
        return Exit.OK if works(fixed.result) else Exit.FAULT
    return Exit.FAULT if repair.original.result.status.is_verdict else Exit.NO_VERDICT


def _deliver_tuning(
    args: argparse.Namespace,
    evaluator: Evaluator,
    case: Case,
    tuning: Tuning,
    suited: Sequence[Result],
) -> int:
    """The search worked on the first of `suited`, and its build is tried on the others."""
    written, script, elsewhere = [], "", []
    if tuning.best and tuning.confirmed:
        plan, own = tuning.best.plan, case.load()
        chip = replace(plan.for_chip, inputs=own.inputs, several=own.several, task=own.task)
        delivery = Delivery(chip, [tuning.confirmed.column], plan.division)
        script = build_script(args.output, evaluator, delivery)
        written = write_fixed(args, evaluator, delivery, script)
        columns = [_with_options_of(tuning.confirmed, each.column) for each in suited[1:]]
        built = case.with_sample(chip, is_candidate=False)
        elsewhere = evaluate_everywhere(evaluator, built, columns, lambda text: None)
    if args.json:
        results = [suited[0], *filter(None, [tuning.confirmed]), *elsewhere]
        emit_json(results, **tuning_json(tuning, written), calls=script)
    else:
        out.print("\n".join(tuning_lines(tuning, written)), soft_wrap=True)
        for each in elsewhere:
            out.print(one_line(f"On {each.column.title()}: {status_words(each)}."), soft_wrap=True)
        _show_script("The toolchain's own calls that build it, run", args.output, script)
    if tuning.interrupted:
        return Exit.INTERRUPTED
    is_delivered = tuning.is_reached and tuning.confirmed and works(tuning.confirmed)
    if not is_delivered or any(each.status.is_fault and not works(each) for each in elsewhere):
        return Exit.FAULT
    return Exit.OK if all(map(works, elsewhere)) else Exit.NO_VERDICT


def _with_options_of(tuned: Result, column: Column) -> Column:
    """As FIXED.toml gives them to every column of that toolchain."""
    is_same = column.toolchain == tuned.toolchain and not column.simulated
    return column.with_options({**column.options, **tuned.options}) if is_same else column


def _show_script(heading: str, output: Path, script: str) -> None:
    if script:
        out.print(f"\n{heading} in {output.parent}/:\n\n{script}", soft_wrap=True, end="")
