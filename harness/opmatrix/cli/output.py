"""`-o MODEL.onnx`, for the commands that write a model with its inputs and settings beside it."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import onnx

from opmatrix.catalog.flags import ModelSettings
from opmatrix.catalog.model_settings import (
    read_model_settings,
    settings_path,
    settings_text,
    without_task,
)
from opmatrix.catalog.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.external import external_files
from opmatrix.graphs.files import save_sample
from opmatrix.graphs.input_files import find_sources
from opmatrix.records.case import Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput
from opmatrix.writing.destination import Destination

# What may lie beside the model, by what takes the place of its suffix.
BESIDE_ANY_MODEL = (".npz", ".toml", ".onnx.data")
BESIDE_A_FIXED_MODEL = (
    *(".pre.onnx", ".pre.npz", ".pre.onnx.data", ".post.onnx", ".post.onnx.data", ".build.py"),
    # The calibration of the vendor's calls, and the user's data in the new model's form.
    *(".calibration", ".inputs", ".calibration-inputs"),
)


def check_output(args: argparse.Namespace, options: Options, more: Sequence[str] = ()) -> None:
    """Before the search, so that no long one ends with nowhere to write. `more` are the suffixes
    of other files and folders that the command may write."""
    output = args.output
    if output.suffix != ".onnx" or output.is_dir():
        raise BadInput(f"-o {output}: name a file that ends in .onnx")
    paths = [output, *map(output.with_suffix, (*BESIDE_ANY_MODEL, *BESIDE_A_FIXED_MODEL))]
    refuse_own_files(f"-o {output}", paths, args.model, options.model)
    names = [output.stem + suffix for suffix in (".onnx", *BESIDE_ANY_MODEL, *more)]
    Destination(output.parent, options.force).check(*names)


def refuse_own_files(flag: str, paths: Sequence[Path], model: Path, flags: ModelSettings) -> None:
    """Not even --force lets a command replace what it reads, or add to the model's data."""
    own = [model, model.with_suffix(".npz"), settings_path(model)]
    own += external_files(model)
    settings = read_model_settings(model, flags)
    for data in map(Path, filter(None, [settings.inputs, settings.calibration])):
        own += [data, *(path for source in find_sources(data) for path in source.paths)]
        if data.is_dir() and paths[0].resolve().is_relative_to(data.resolve()):
            raise BadInput(f"{flag} is among the data in {data}: name another folder")
    own += map(Path, filter(None, [settings.labels, settings.classes]))
    existing = [written for written in paths if written.exists()]
    if at_risk := [path for path in own for written in existing if _replaces(written, path)]:
        raise BadInput(f"{flag} would overwrite {at_risk[0]}: name another file")


@contextmanager
def writing_output(output: Path, force: bool) -> Iterator[Path]:
    """Gives the path at which to write the model for now, with its other files beside it. What
    opmatrix wrote beside an earlier model of this name goes."""
    with Destination(output.parent, force).writing() as batch:
        batch.tidy(*(output.stem + each for each in (*BESIDE_ANY_MODEL, *BESIDE_A_FIXED_MODEL)))
        batch.remove(settings_path(output).name)  # Every command would read it as the new model's.
        yield batch.path(output.name)
        batch.remove(*(each.name for each in batch.staging.iterdir() if each.is_dir()))


def stage_output(
    args: argparse.Namespace,
    evaluator: Evaluator,
    staged: Path,
    sample: Sample,
    columns: Sequence[Column],
    keeps_tolerances: bool = True,
    data: ModelSettings | None = None,
) -> None:
    """With a .toml if it takes more than the model and its .npz to get the same result again.
    `data` names files that take the place of the user's own inputs and calibration."""
    own = read_model_settings(args.model, evaluator.options.model)
    # One set of inputs is in the .npz already.
    inputs = own.inputs if sample.all_input_sets else None
    calibration = (own.calibration or own.inputs) if sample.given_calibration else None
    if calibration and Path(calibration).suffix.lower() in (".npy", ".npz") and not own.calibration:
        calibration = None
    kept = own if inputs or calibration else ModelSettings()
    if data is not None:
        kept, inputs, calibration = data, data.inputs, data.calibration
    outputs = [value.name for value in onnx.load_from_string(sample.model).graph.output]
    # A task is of the whole model, on all its inputs.
    if not (inputs and sample.task and list(sample.task.outputs) == outputs):
        kept = without_task(kept)
    kept = replace(
        kept,
        shapes={},
        named_tasks={},
        inputs=inputs,
        calibration=calibration,
        tolerances={
            n: t for n, t in own.tolerances.items() if n in ("", *outputs) and keeps_tolerances
        },
        options={
            **own.options,
            **{each.toolchain: each.options for each in columns if each.options},
        },
    )
    save_sample(sample, staged)
    if kept != ModelSettings():
        settings_path(staged).write_text(settings_text(kept, args.output.parent), encoding="utf-8")


def _replaces(written: Path, path: Path) -> bool:
    """Whether writing that file or folder would take this one's place."""
    both_exist = written.exists() and path.exists()
    return (both_exist and written.samefile(path)) or path.resolve().is_relative_to(
        written.resolve()
    )
