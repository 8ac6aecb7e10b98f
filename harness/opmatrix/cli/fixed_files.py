"""What `fix` writes beside FIXED.onnx, so that `check` and the vendor build it as it did."""

import argparse
import shutil
from pathlib import Path

import msgspec
import numpy as np
import onnx

from opmatrix.catalog.model_settings import read_model_settings, settings_path, settings_text
from opmatrix.catalog.options import ModelSettings
from opmatrix.cli.output import check_output, write_output
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.guest.job import calibration_samples
from opmatrix.graphs.files import save_model
from opmatrix.records.case import Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput

_DATASET = "dataset.txt"
_RUN_TAIL = """
# The host runs the tail. Tensors pass by name.
import onnxruntime

tail = onnxruntime.InferenceSession({post!r})
tensors = {{**inputs, **outputs}}
fed = {{each.name: tensors[each.name].reshape(each.shape) for each in tail.get_inputs()}}
outputs.update(zip([each.name for each in tail.get_outputs()], tail.run(None, fed)))
"""


def _companions(output: Path) -> tuple[Path, Path, Path, Path]:
    """The settings, the host's tail, the vendor's calls, and the folder of their calibration."""
    post, script, data = map(output.with_suffix, (".post.onnx", ".build.py", ".calibration"))
    return settings_path(output), post, script, data


def check_fixed_output(args: argparse.Namespace, sample: Sample) -> None:
    check_output(args, sample)
    own = [args.model, settings_path(args.model), *filter(None, [args.inputs, args.calibration])]
    for path in filter(Path.exists, _companions(args.output)):
        is_users = any(Path(each).resolve().is_relative_to(path.resolve()) for each in own)
        is_foreign = path.is_dir() and not (path / _DATASET).is_file()
        if is_users or is_foreign or not args.output.exists():
            raise BadInput(f"-o {args.output} would overwrite {path}: name another file")


def build_script(
    output: Path, evaluator: Evaluator, chip: Sample, column: Column, has_tail: bool
) -> str:
    """Empty if the toolchain's adapter can't write its calls."""
    write_calls = getattr(evaluator.toolchains[column.toolchain].adapter, "build_calls", None)
    if write_calls is None:
        return ""
    _, post, _, data = _companions(output)
    calls = write_calls(
        model=output.name,
        inputs=output.with_suffix(".npz").name,
        output_names=[value.name for value in onnx.load_from_string(chip.model).graph.output],
        target=column.target,
        options=column.options,
        dataset=f"{data.name}/{_DATASET}" if column.precision == "int8" else None,
    )
    return str(calls) + _RUN_TAIL.format(post=post.name) * has_tail


def write_fixed(
    args: argparse.Namespace,
    evaluator: Evaluator,
    sample: Sample,
    column: Column,
    tail: Sample | None = None,
    script: str = "",
) -> list[Path]:
    """Returns what it wrote. What an earlier `fix` left beside the file goes."""
    output = args.output
    settings, post, calls, data = companions = _companions(output)
    write_output(sample, output)
    try:
        for stale in (settings, post, calls):
            stale.unlink(missing_ok=True)
        shutil.rmtree(data, ignore_errors=True)
        if (kept := _settings_for(args.model, evaluator, column, tail)) != ModelSettings():
            settings.write_text(settings_text(kept, output.parent), encoding="utf-8")
        if tail:
            save_model(tail, post)
        if script:
            calls.write_text(script, encoding="utf-8")
        if script and column.precision == "int8":
            _write_calibration(sample, data)
    except OSError as error:
        raise BadInput(f"can't write beside {output}: {error.strerror}") from None
    return [output, output.with_suffix(".npz"), *filter(Path.exists, companions)]


def _settings_for(
    model: Path, evaluator: Evaluator, column: Column, tail: Sample | None
) -> ModelSettings:
    own = read_model_settings(model, evaluator.options.model)
    # One set of inputs is in FIXED.npz already.
    is_one = not own.inputs or Path(own.inputs).suffix.lower() in (".npy", ".npz")
    return msgspec.structs.replace(
        own,
        shapes={},
        inputs=None if is_one else own.inputs,
        # The limits are those of the whole model's outputs, which the chip's part doesn't have.
        tolerances={} if tail else own.tolerances,
        options={**own.options, **({column.toolchain: column.options} if column.options else {})},
    )


def _write_calibration(sample: Sample, folder: Path) -> None:
    given = sample.given_calibration
    sets = map(given.load, range(len(given))) if given else calibration_samples(dict(sample.inputs))
    folder.mkdir()
    with (folder / _DATASET).open("w", encoding="utf-8", newline="\n") as listing:
        for row, inputs in enumerate(sets):
            names = [f"{row}-{column}.npy" for column in range(len(inputs))]
            for name, array in zip(names, inputs.values(), strict=True):
                np.save(folder / name, array)
            listing.write(" ".join(names) + "\n")
