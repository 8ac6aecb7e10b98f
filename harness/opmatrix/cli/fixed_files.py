"""What `fix` writes beside FIXED.onnx, so that `check` and the vendor build it as it did."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from opmatrix.catalog.flags import ModelSettings
from opmatrix.cli.output import BESIDE_A_FIXED_MODEL, BESIDE_ANY_MODEL, stage_output, writing_output
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.division import Division
from opmatrix.graphs.files import save_arrays, save_model, save_sample
from opmatrix.records.case import InputSets, Sample
from opmatrix.records.column import Column
from opmatrix.searches.shared.build_script import build_script as script_from_driver

_DATASET = "dataset.txt"
_RUN_TAIL = """
# The host runs the tail. Tensors pass by name.
import onnxruntime

tail = onnxruntime.InferenceSession({post!r})
tensors = {{**inputs, **outputs}}
fed = {{each.name: tensors[each.name].reshape(each.shape) for each in tail.get_inputs()}}
outputs.update(zip([each.name for each in tail.get_outputs()], tail.run(None, fed)))
"""
_RUN_CHAIN = """import numpy as np
import onnxruntime

tensors = dict(np.load({inputs!r}))
for path in {parts!r}:
    part = onnxruntime.InferenceSession(path)  # For {chip!r}, use the chip's runtime.
    fed = {{each.name: tensors[each.name] for each in part.get_inputs()}}
    tensors.update(zip([each.name for each in part.get_outputs()], part.run(None, fed)))
outputs = [tensors[name] for name in {outputs!r}]
"""


@dataclass(frozen=True)
class Delivery:
    chip: Sample
    # With the options that it needs.
    columns: Sequence[Column]
    division: Division | None

    @property
    def head(self) -> Sample | None:
        return self.division.head if self.division else None

    @property
    def tail(self) -> Sample | None:
        return self.division.tail if self.division else None


def build_script(output: Path, evaluator: Evaluator, delivery: Delivery) -> str:
    """Empty if the toolchain's calls don't fit in one file."""
    column = delivery.columns[0]
    calls = script_from_driver(
        evaluator.toolchains[column.toolchain],
        column,
        model=output.name,
        inputs=output.with_suffix(".npz").name,
        output_names=[
            value.name for value in onnx.load_from_string(delivery.chip.model).graph.output
        ],
        dataset=f"{output.stem}.calibration/{_DATASET}" if column.precision == "int8" else None,
    )
    if calls and delivery.tail:
        return calls + _RUN_TAIL.format(post=f"{output.stem}.post.onnx")
    return calls


def chain_script(output: Path, delivery: Delivery) -> str:
    """Empty for a model that is not divided."""
    if not delivery.division:
        return ""
    head, tail = [".pre"] * bool(delivery.head), [".post"] * bool(delivery.tail)
    stems = [output.stem + part for part in (*head, "", *tail)]
    return _RUN_CHAIN.format(
        inputs=f"{stems[0]}.npz",
        parts=[f"{stem}.onnx" for stem in stems],
        chip=output.name,
        outputs=list(delivery.division.output_names),
    )


def write_fixed(
    args: argparse.Namespace, evaluator: Evaluator, delivery: Delivery, script: str = ""
) -> list[Path]:
    """Returns what it wrote."""
    output, chip = args.output, delivery.chip
    with writing_output(output, evaluator.options.force) as staged:
        beside = staged.with_suffix
        data = _write_data(chip, staged, output) if delivery.head or args.freeze else None
        # The user's limits are on the whole model's outputs, which the chip's part doesn't have.
        stage_output(args, evaluator, staged, chip, delivery.columns, delivery.tail is None, data)
        if delivery.head:
            save_sample(delivery.head, beside(".pre.onnx"))
        if delivery.tail:
            save_model(delivery.tail, beside(".post.onnx"))
        if script:
            beside(".build.py").write_text(script, encoding="utf-8")
        if script and delivery.columns[0].precision == "int8":
            assert chip.given_calibration
            _write_calibration(chip.given_calibration, beside(".calibration"))
        suffixes = (".onnx", *BESIDE_ANY_MODEL, *BESIDE_A_FIXED_MODEL)
        return [output.with_suffix(each) for each in suffixes if beside(each).exists()]


def _write_data(sample: Sample, staged: Path, output: Path) -> ModelSettings:
    """For a model with other inputs than the user's files are for."""

    def saved(sets: InputSets | None, suffix: str) -> str | None:
        if sets is None:
            return None
        folder = staged.with_suffix(suffix)
        folder.mkdir()
        for number in range(len(sets)):
            save_arrays(sets.load(number), folder / f"set-{number:05}.npz")
        return str(output.with_suffix(suffix))

    several, calibration = sample.all_input_sets, sample.given_calibration
    if calibration and several and calibration.digest == several.digest:
        calibration = None
    elif calibration and len(calibration) == 1 and not several:
        pairs = zip(calibration.load(0).values(), sample.inputs.values(), strict=True)
        calibration = None if all(np.array_equal(*pair) for pair in pairs) else calibration
    return ModelSettings(
        inputs=saved(several, ".inputs"), calibration=saved(calibration, ".calibration-inputs")
    )


def _write_calibration(given: InputSets, folder: Path) -> None:
    folder.mkdir()
    with (folder / _DATASET).open("w", encoding="utf-8", newline="\n") as listing:
        for row, inputs in enumerate(map(given.load, range(len(given)))):
            names = [f"{row}-{index}.npy" for index in range(len(inputs))]
            for name, array in zip(names, inputs.values(), strict=True):
                np.save(folder / name, array)
            listing.write(" ".join(names) + "\n")
