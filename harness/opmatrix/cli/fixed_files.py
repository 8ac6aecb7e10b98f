"""What `fix` writes beside FIXED.onnx, so that `check` and the vendor build it as it did."""

import argparse
import re
import shutil
from pathlib import Path

import numpy as np
import onnx

from opmatrix.catalog.model_settings import settings_path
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


def _companions(output: Path) -> tuple[Path, Path, Path]:
    """The host's tail, the vendor's calls, and the folder of their calibration."""
    post, script, data = map(output.with_suffix, (".post.onnx", ".build.py", ".calibration"))
    return post, script, data


def check_fixed_output(args: argparse.Namespace, evaluator: Evaluator, sample: Sample) -> None:
    *files, data = _companions(args.output)
    check_output(args, evaluator, sample, [*files, data])
    is_ours = re.compile(rf"{_DATASET}|\d+-\d+\.npy").fullmatch
    if data.is_dir() and not all(is_ours(each.name) for each in data.iterdir()):
        raise BadInput(f"-o {args.output} would overwrite {data}: name another file")


def build_script(
    output: Path, evaluator: Evaluator, sample: Sample, column: Column, has_tail: bool
) -> str:
    """Empty if the toolchain's adapter can't write its calls."""
    write_calls = getattr(evaluator.toolchains[column.toolchain].adapter, "build_calls", None)
    if write_calls is None:
        return ""
    post, _, data = _companions(output)
    calls = write_calls(
        model=output.name,
        inputs=output.with_suffix(".npz").name,
        output_names=[value.name for value in onnx.load_from_string(sample.model).graph.output],
        target=column.target,
        options=column.options,
        dataset=f"{data.name}/{_DATASET}" if column.precision == "int8" else None,
    )
    return str(calls) + (_RUN_TAIL.format(post=post.name) if has_tail else "")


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
    post, calls, data = _companions(output)
    # The user's limits are on the whole model's outputs, which the chip's part doesn't have.
    write_output(args, evaluator, sample, column, keeps_tolerances=tail is None)
    try:
        for stale in (post, calls):
            stale.unlink(missing_ok=True)
        shutil.rmtree(data, ignore_errors=True)
        if tail:
            save_model(tail, post)
        if script:
            calls.write_text(script, encoding="utf-8")
        if script and column.precision == "int8":
            _write_calibration(sample, data)
    except OSError as error:
        raise BadInput(f"can't write beside {output}: {error.strerror}") from None
    return [
        output,
        output.with_suffix(".npz"),
        *filter(Path.exists, [settings_path(output), post, calls, data]),
    ]


def _write_calibration(sample: Sample, folder: Path) -> None:
    given = sample.given_calibration
    sets = map(given.load, range(len(given))) if given else calibration_samples(dict(sample.inputs))
    folder.mkdir()
    with (folder / _DATASET).open("w", encoding="utf-8", newline="\n") as listing:
        for row, inputs in enumerate(sets):
            names = [f"{row}-{index}.npy" for index in range(len(inputs))]
            for name, array in zip(names, inputs.values(), strict=True):
                np.save(folder / name, array)
            listing.write(" ".join(names) + "\n")
