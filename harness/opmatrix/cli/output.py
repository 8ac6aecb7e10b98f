"""`-o MODEL.onnx`, for the commands that write a model with its inputs beside it."""

import argparse
import os
from pathlib import Path

from opmatrix.graphs.external import external_files
from opmatrix.graphs.files import save_sample
from opmatrix.records.case import Sample
from opmatrix.records.errors import BadInput


def check_output(args: argparse.Namespace, sample: Sample) -> None:
    """Before the search, so that no long one ends with nowhere to write."""
    output, model = args.output, args.model
    if output.suffix != ".onnx" or output.is_dir():
        raise BadInput(f"-o {output}: name a file that ends in .onnx")
    arrays = output.with_suffix(".npz")
    own = [
        model,
        model.with_suffix(".npz"),
        *sample.weights.values(),
        *map(Path, filter(None, [args.inputs, args.calibration])),
    ]
    own += external_files(model)
    at_risk = [path for path in own for written in (output, arrays) if _is_same(written, path)]
    # The user named only the model, so what lies beside it is replaced only along with it.
    at_risk += [arrays] * (arrays.exists() and not output.exists())
    data = output.with_name(f"{output.name}.data")
    at_risk += [data] * (
        any(_is_same(data, path) for path in own)
        or (data.exists() and bool(sample.weights) and not output.exists())
    )
    if at_risk:
        raise BadInput(f"-o {output} would overwrite {at_risk[0]}: name another file")
    folder = next(each for each in output.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise BadInput(f"-o {output}: can't write in {folder}")


def write_output(sample: Sample, path: Path) -> None:
    try:
        save_sample(sample, path)
    except OSError as error:
        raise BadInput(f"can't write {path}: {error.strerror}") from None


def _is_same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()
