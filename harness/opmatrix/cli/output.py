"""`-o MODEL.onnx`, for the commands that write a model with its inputs and settings beside it."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import onnx

from opmatrix.catalog.model_settings import read_model_settings, settings_path, settings_text
from opmatrix.catalog.options import ModelSettings
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.external import external_files
from opmatrix.graphs.files import save_sample
from opmatrix.graphs.input_files import find_sources
from opmatrix.records.case import Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput


def check_output(
    args: argparse.Namespace, evaluator: Evaluator, sample: Sample, more: Sequence[Path] = ()
) -> None:
    """Before the search, so that no long one ends with nowhere to write. `more` are other files and
    folders that the command may write."""
    output, model = args.output, args.model
    if output.suffix != ".onnx" or output.is_dir():
        raise BadInput(f"-o {output}: name a file that ends in .onnx")
    beside = [output.with_suffix(".npz"), settings_path(output), *more]
    beside += [output.with_name(f"{output.name}.data")] * bool(sample.weights)
    own = [model, model.with_suffix(".npz"), settings_path(model)]
    own += external_files(model)
    settings = read_model_settings(model, evaluator.options.model)
    for data in map(Path, filter(None, [settings.inputs, settings.calibration])):
        own += [data, *(path for source in find_sources(data) for path in source.paths)]
        if data.is_dir() and output.resolve().is_relative_to(data.resolve()):
            raise BadInput(f"-o {output} is among the data in {data}: name another folder")
    at_risk = [path for path in own for written in (output, *beside) if _replaces(written, path)]
    # The user named only the model, so what lies beside it is replaced only along with it.
    at_risk += [path for path in beside if path.exists() and not output.exists()]
    if at_risk:
        raise BadInput(f"-o {output} would overwrite {at_risk[0]}: name another file")
    folder = next(each for each in output.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise BadInput(f"-o {output}: can't write in {folder}")


def write_output(
    args: argparse.Namespace,
    evaluator: Evaluator,
    sample: Sample,
    columns: Sequence[Column],
    keeps_tolerances: bool = True,
    data: ModelSettings | None = None,
) -> None:
    """With a .toml if it takes more than the model and its .npz to get the same result again.
    `data` names files that take the place of the user's own inputs and calibration."""
    path, own = args.output, read_model_settings(args.model, evaluator.options.model)
    # One set of inputs is in the .npz already.
    inputs = own.inputs if sample.all_input_sets else None
    calibration = (own.calibration or own.inputs) if sample.given_calibration else None
    if calibration and Path(calibration).suffix.lower() in (".npy", ".npz") and not own.calibration:
        calibration = None
    kept = own if inputs or calibration else ModelSettings()
    if data is not None:
        kept, inputs, calibration = data, data.inputs, data.calibration
    outputs = {"", *(value.name for value in onnx.load_from_string(sample.model).graph.output)}
    kept = msgspec.structs.replace(
        kept,
        shapes={},
        inputs=inputs,
        calibration=calibration,
        tolerances={n: t for n, t in own.tolerances.items() if n in outputs and keeps_tolerances},
        options={
            **own.options,
            **{each.toolchain: each.options for each in columns if each.options},
        },
    )
    try:
        save_sample(sample, path)
        settings_path(path).unlink(missing_ok=True)
        if kept != ModelSettings():
            settings_path(path).write_text(settings_text(kept, path.parent), encoding="utf-8")
    except OSError as error:
        raise BadInput(f"can't write {path}: {error.strerror}") from None


def _replaces(written: Path, path: Path) -> bool:
    """Whether writing that file or folder would take this one's place."""
    both_exist = written.exists() and path.exists()
    return (both_exist and written.samefile(path)) or path.resolve().is_relative_to(
        written.resolve()
    )
