"""Runs a model as correct implementations of a number format would, on the reference."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx

from opmatrix.engine.judge.expectations import Outputs
from opmatrix.executors.guest.job import calibration_samples
from opmatrix.graphs.draft import REJECTIONS
from opmatrix.graphs.intermediates import Runner
from opmatrix.graphs.rounding import GAINS, Ranges, Rounder, gain_sets
from opmatrix.records.case import Array, NumberFormat, Sample
from opmatrix.records.weight_files import weights_folder


class RoundedRuns:
    def __init__(self, sample: Sample, model: onnx.ModelProto, run: Runner) -> None:
        self._sample, self._model, self._run = sample, model, run
        self._rounded: dict[NumberFormat, bytes] = {}

    @cached_property
    def rounder(self) -> Rounder | None:
        try:
            return Rounder(self._model, weights_folder(self._sample.weights))
        except (*REJECTIONS, RuntimeError):
            return None

    @cached_property
    def ranges(self) -> Ranges | None:
        """What each tensor spans over the calibration samples that the toolchain is given."""
        assert self.rounder
        names = self.rounder.tensors("int8")
        probe = replace(self._sample, model=self.rounder.range_probe())
        samples = self._calibration() if names else ()
        runs = [each for inputs in samples if (each := self._run(replace(probe, inputs=inputs)))]
        if not runs:
            return None
        ends = np.nan_to_num(np.array(runs, np.float64), posinf=0, neginf=0)
        lows, highs = ends[:, 0::2].min(axis=0), ends[:, 1::2].max(axis=0)
        return dict(zip(names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))

    def _calibration(self) -> Iterator[Mapping[str, Array]]:
        if given := self._sample.given_calibration:
            return map(given.load, range(len(given)))
        return iter(calibration_samples(dict(self._sample.inputs)))

    def runs(
        self,
        inputs: Mapping[str, Array],
        number_format: NumberFormat,
        only: Collection[str] | None = None,
    ) -> list[Outputs]:
        """The first is the format's own rounding. With `only`, it alone is made, and of just those
        tensors. Empty if the reference can't run the rounded model."""
        if self.rounder is None:
            return []
        ranges = self.ranges if number_format == "int8" else {}
        count = len(self.rounder.tensors(number_format))
        if ranges is None or not count:
            return []
        sets = gain_sets(number_format, count)
        if only is not None:
            model, sets = self.rounder.rounded(number_format, ranges, only), sets[:1]
        elif not (model := self._rounded.get(number_format, b"")):
            model = self._rounded[number_format] = self.rounder.rounded(number_format, ranges)
        runs = (
            self._run(replace(self._sample, model=model, inputs={**inputs, GAINS: g})) for g in sets
        )
        return [outputs for outputs in runs if outputs is not None]
