"""Rewrite the nodes that fail or fall back, or find a build that keeps what int8 loses."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opmatrix.catalog.flags import frozen_input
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
from opmatrix.records.column import toml_value
from opmatrix.records.errors import BadInput, Exit
from opmatrix.records.result import Result
from opmatrix.records.words import status_words
from opmatrix.reports.fix import as_json, repair_lines
from opmatrix.reports.tuning import tuning_json, tuning_lines
from opmatrix.searches.fix.budget import Budget
from opmatrix.searches.fix.checks import works
from opmatrix.searches.fix.precision import Tuning, tune
from opmatrix.searches.fix.repairs import ModelChange, Repair
from opmatrix.searches.fix.search import fix
from opmatrix.searches.shared.choice import evaluate_everywhere, most_telling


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
            chosen = most_telling(results)
            if chosen.cause == "precision":
                tell_choice(columns, chosen)
                tuning = tune(evaluator, case, chosen.column, chosen, args.split, budget)
            else:
                given = [
                    ModelChange(None, None, f"the input {name} frozen at {toml_value(value)}")
                    for name, value in frozen.items()
                ]
                repair = fix(
                    evaluator, case, _to_suit(evaluator, results, chosen), budget, args.split, given
                )
        if chosen.cause == "precision":
            return _deliver_tuning(args, evaluator, case, tuning, chosen)
        return _deliver_repair(args, evaluator, case, repair, len(columns))


def _to_suit(evaluator: Evaluator, results: Sequence[Result], chosen: Result) -> list[Result]:
    """The chosen column first, then the other targets of its version and all that `-t` names. A
    toolchain that is named with no version stands for its newest with a fault."""
    versions = {(chosen.toolchain, chosen.version)}
    for choice in evaluator.options.toolchains:
        toolchain, version = split_choice(choice, evaluator.toolchains)
        if own := [each for each in results if each.toolchain == toolchain.name]:
            versions.add((toolchain.name, version or most_telling(own).version))
    suited = [chosen]
    for each in results:
        if each is chosen or (each.toolchain, each.version) not in versions:
            continue
        if each.status.is_verdict and each.cause != "precision":
            suited.append(each)
        else:
            tell(f"Notice: {each.column.title()} is left out: {status_words(each)}")
    return suited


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
    args: argparse.Namespace, evaluator: Evaluator, case: Case, tuning: Tuning, before: Result
) -> int:
    written, script = [], ""
    if tuning.best and tuning.confirmed:
        plan = tuning.best.plan
        chip = replace(plan.for_chip, inputs=case.load().inputs, several=case.load().several)
        delivery = Delivery(chip, [tuning.confirmed.column], plan.division)
        script = build_script(args.output, evaluator, delivery)
        written = write_fixed(args, evaluator, delivery, script)
    if args.json:
        results = [before, *filter(None, [tuning.confirmed])]
        emit_json(results, **tuning_json(tuning, written), calls=script)
    else:
        out.print("\n".join(tuning_lines(tuning, written)), soft_wrap=True)
        _show_script("The toolchain's own calls that build it, run", args.output, script)
    if tuning.interrupted:
        return Exit.INTERRUPTED
    is_delivered = tuning.is_reached and tuning.confirmed and works(tuning.confirmed)
    return Exit.OK if is_delivered else Exit.FAULT


def _show_script(heading: str, output: Path, script: str) -> None:
    if script:
        out.print(f"\n{heading} in {output.parent}/:\n\n{script}", soft_wrap=True, end="")
