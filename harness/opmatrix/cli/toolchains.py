"""List toolchain versions and how each would run here; or install, remove, add or test them."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.added import add_version, added_versions, forget_version
from opmatrix.catalog.toolchains.finding import Toolchain, find_toolchains, split_choice
from opmatrix.cli.common import (
    add_matrix_options,
    emit_json,
    open_evaluator,
    options_from,
    out,
    tell,
)
from opmatrix.engine.columns import choose_executor
from opmatrix.engine.survey import survey
from opmatrix.executors.choice import prepare
from opmatrix.executors.installs import environments, images, registering
from opmatrix.records.case import slug
from opmatrix.records.column import Executor
from opmatrix.records.errors import BadInput, Exit, Unavailable
from opmatrix.records.result import Status
from opmatrix.records.words import status_words
from opmatrix.reports.console import one_line
from opmatrix.reports.terminal import device_lines
from opmatrix.reports.toolchains import print_surveys
from opmatrix.searches.shared.choice import missing_verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=list(_ACTIONS),
        help="install: build environments or pull images now; remove: delete them; add: register "
        "your own version; doctor: try each with a known good model; conform: check that "
        "a toolchain folder keeps the contract",
    )
    parser.add_argument("names", nargs="*", metavar="NAME[@VERSION]", help="the same as -t")
    adding = parser.add_argument_group("for add")
    adding.add_argument("--wheel", type=Path, metavar="FILE", help="the vendor's wheel")
    adding.add_argument("--python", metavar="PATH", help="an interpreter that has the toolchain")
    adding.add_argument("--image", metavar="NAME", help="a Docker image that has it")
    add_matrix_options(parser, with_data=False)


def main(args: argparse.Namespace) -> int:
    args.toolchain = [*(args.toolchain or ()), *args.names]
    if args.action in ("add", "remove") and not args.toolchain:
        raise BadInput(f"say what to {args.action}: opmatrix toolchains {args.action} NAME@VERSION")
    if args.action != "add" and (args.wheel or args.python or args.image):
        raise BadInput("--wheel, --python and --image go with `opmatrix toolchains add`")
    return _ACTIONS[args.action](args, options_from(args))


def _versions(options: Options) -> Iterator[tuple[Toolchain, str, bool]]:
    """Each version that was asked for, and whether it was by its own name."""
    toolchains = find_toolchains(options)
    for toolchain, version in [
        split_choice(c, toolchains) for c in options.toolchains or toolchains
    ]:
        for name in [version] if version else toolchain.versions:
            yield toolchain, name, version is not None


def _list(args: argparse.Namespace, options: Options) -> int:
    chosen = {toolchain.name: toolchain for toolchain, *_ in _versions(options)}
    surveys = [survey(toolchain, options) for toolchain in chosen.values()]
    if args.json:
        emit_json([], toolchains=surveys)
    else:
        print_surveys(out, surveys)
    return Exit.OK


def _install(args: argparse.Namespace, options: Options) -> int:
    status = Exit.OK
    real_only = replace(options, no_simulate=True)
    for toolchain, version, named in _versions(options):
        source = toolchain.versions[version]
        # Gigabytes are pulled only for a toolchain that is asked for.
        is_large = source.image or toolchain.manifest.on_request
        if not named and not (
            (source.lock or source.image) and (options.toolchains or not is_large)
        ):
            continue
        executor: Executor
        executor, why_not = choose_executor(toolchain, version, real_only)
        try:
            if why_not and not (source.image and executor == "docker"):
                raise Unavailable(why_not)
            prepare(toolchain, version, executor, tell, pull=True)
            out.print(f"{toolchain.name} {version} is ready ({executor})")
        except Unavailable as error:
            tell(f"{toolchain.name} {version}: {error}")
            status = Exit.NO_VERDICT
    return status


def _remove(args: argparse.Namespace, options: Options) -> int:
    for toolchain, version, named in list(_versions(options)):
        source, removed = toolchain.versions[version], []
        if options.executor != "docker" and environments.remove_environment(toolchain, version):
            removed.append("environment")
        # An image that the user registered is theirs.
        is_ours = source.lock or (source.image and version not in added_versions(toolchain.name))
        try:
            if options.executor != "local" and is_ours and images.remove_image(toolchain, version):
                removed.append("image")
        except Unavailable:
            if options.executor == "docker" or images.engine.cache_info().currsize:
                raise
        if named and options.executor == "auto" and forget_version(toolchain.name, version):
            removed.append("registration")
        what = f"removed its {' and '.join(removed)}" if removed else "nothing to remove"
        out.print(f"{toolchain.name} {version}: {what}")
    return Exit.OK


def _add(args: argparse.Namespace, options: Options) -> int:
    name, _, version = args.toolchain[0].partition("@")
    toolchain, _ = split_choice(name, find_toolchains(options))
    if len(args.toolchain) > 1 or slug(version) != version or version.strip(".") in ("", "latest"):
        raise BadInput(f"name one new version in letters, digits and . _ + -, such as {name}@2.1.0")
    # A version that can only be simulated may be given the real thing.
    if (known := toolchain.versions.get(version)) and (
        known.lock or version in added_versions(name)
    ):
        raise BadInput(f"{name} already has a version {version}; choose another name, or remove it")
    if bool(args.wheel) == bool(args.python or args.image):
        raise BadInput("give one of --wheel FILE, --python PATH and --image NAME")
    if args.wheel:
        source = registering.from_wheel(toolchain, args.wheel)
    elif args.image:
        source = registering.from_image(toolchain, version, args.image, args.python)
    else:
        source = registering.from_python(args.python)
    add_version(name, version, source)
    out.print(f"Added {name}@{version}. Try it: opmatrix toolchains doctor {name}@{version}")
    return Exit.OK


def _doctor(args: argparse.Namespace, options: Options) -> int:
    from opmatrix.searches.conformance import try_known_good

    results = []
    with open_evaluator(replace(options, no_simulate=True)) as evaluator:
        for column in (columns := evaluator.columns()):
            results.append(result := try_known_good(evaluator, column))
            if not args.json:
                said = ": ".join(filter(None, [status_words(result), result.message]))
                out.print(f"{column.id} ({column.executor}): {said}", soft_wrap=True)
                for line in device_lines([result]):
                    out.print(f"  {line}", soft_wrap=True)
        missing = missing_verdicts(evaluator, columns, results)
    if args.json:
        emit_json(results)
    statuses = {result.status for result in results}
    if missing or statuses == {Status.UNAVAILABLE}:
        return Exit.NO_VERDICT
    return Exit.FAULT if any(status.is_fault for status in statuses) else Exit.OK


def _conform(args: argparse.Namespace, options: Options) -> int:
    from opmatrix.searches.conformance import check_column, check_folder

    with open_evaluator(replace(options, no_simulate=True)) as evaluator:
        columns = evaluator.columns()
        names = dict.fromkeys(column.toolchain for column in columns)
        outcomes = [each for name in names for each in check_folder(evaluator.toolchains[name])]
        outcomes += [each for column in columns for each in check_column(evaluator, column)]
    if args.json:
        emit_json([], checks=outcomes)
    for each in () if args.json else outcomes:
        word = "not tried" if each.skipped else "FAILED" if each.problem else "ok"
        out.print(one_line(f"{word}: {each.subject}: {each.check}"), soft_wrap=True)
        if each.problem:
            out.print(f"  {one_line(each.problem)}", soft_wrap=True)
    if any(each.problem and not each.skipped for each in outcomes):
        return Exit.FAULT
    tried = {each.subject for each in outcomes if not each.skipped}
    runnable = [column for column in columns if not column.obstacle]
    return (
        Exit.OK if runnable and all(column.id in tried for column in runnable) else Exit.NO_VERDICT
    )


_ACTIONS = {
    "conform": _conform,
    "list": _list,
    "install": _install,
    "remove": _remove,
    "add": _add,
    "doctor": _doctor,
}
