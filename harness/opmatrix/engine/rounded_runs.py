"""Runs a model as correct implementations of a number format would, on the reference."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx

from opmatrix.engine.judge.expectations import Outputs
from opmatrix.executors.guest.job import calibration_samples
from opmatrix.graphs.editing.intermediates import Runner
from opmatrix.graphs.editing.rounding import GAINS, Ranges, Rounder, gain_sets
from opmatrix.graphs.reading.nodes import REJECTIONS
from opmatrix.records.case import Array, NumberFormat, Sample
from opmatrix.records.weight_files import weights_folder

# So many of the judged inputs stand for all of them as a calibration.
_JUDGED_SETS = 16


class RoundedRuns:
    def __init__(self, sample: Sample, model: onnx.ModelProto, run: Runner) -> None:
        self._sample, self._model, self._run = sample, model, run
        self._rounded: dict[tuple[NumberFormat, bool], bytes] = {}

    @cached_property
    def rounder(self) -> Rounder | None:
        try:
            return Rounder(self._model, weights_folder(self._sample.weights))
        except (*REJECTIONS, RuntimeError):
            return None

    @cached_property
    def ranges(self) -> Ranges | None:
        """What each tensor spans over the calibration samples that the toolchain is given."""
        if given := self._sample.given_calibration:
            return self._ranges_over(map(given.load, range(len(given))))
        return self._ranges_over(calibration_samples(dict(self._sample.inputs)))

    @cached_property
    def _judged_ranges(self) -> Ranges | None:
        sets = self._sample.given_sets
        some = map(sets.load, sets.spread(_JUDGED_SETS)) if sets else [self._sample.inputs]
        return self._ranges_over(some)

    def _ranges_over(self, samples: Iterable[Mapping[str, Array]]) -> Ranges | None:
        assert self.rounder
        names = self.rounder.tensors("int8")
        probe = replace(self._sample, model=self.rounder.range_probe())
        samples = samples if names else ()
        runs = [each for inputs in samples if (each := self._run(replace(probe, inputs=inputs)))]
        if not runs:
            return None
        ends = np.nan_to_num(np.array(runs, np.float64), posinf=0, neginf=0)
        lows, highs = ends[:, 0::2].min(axis=0), ends[:, 1::2].max(axis=0)
        return dict(zip(names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))

    def run(
        self,
        inputs: Mapping[str, Array],
        number_format: NumberFormat,
        number: int = 0,
        on_judged_inputs: bool = False,
        only: Collection[str] | None = None,
    ) -> Outputs | None:
        """Number 0 is the format's own rounding. With `only`, just those tensors are rounded. None
        past the last number, or if the reference can't run the rounded model."""
        if self.rounder is None:
            return None
        ranges: Ranges | None = {}
        if number_format == "int8":
            ranges = self._judged_ranges if on_judged_inputs else self.ranges
        count = len(self.rounder.tensors(number_format))
        if ranges is None or not count or number >= len(gains := gain_sets(number_format, count)):
            return None
        key = number_format, on_judged_inputs
        if only is not None:
            model = self.rounder.rounded(number_format, ranges, only)
        elif not (model := self._rounded.get(key, b"")):
            model = self._rounded[key] = self.rounder.rounded(number_format, ranges)
        fed = {**inputs, GAINS: gains[number]}
        return self._run(replace(self._sample, model=model, inputs=fed))
