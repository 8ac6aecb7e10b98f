"""Divides a model at the nodes that go to the host."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.division import Division, after, before, divide
from opmatrix.records.case import Array, InputSets, Sample, form_of
from opmatrix.records.errors import BadInput
from opmatrix.searches.fix.candidate import HostNodes
from opmatrix.searches.shared.trials import ColumnTrials


def host_parts(cutter: Cutter, host: HostNodes) -> tuple[set[int], set[int]]:
    producer = cutter.wiring.producer
    head = before(cutter, (producer[name] for name in host.head if name in producer))
    tail = after(cutter, {producer[name] for name in host.tail if name in producer} - head)
    return head, tail


def divided(sample: Sample, host: HostNodes, trials: ColumnTrials) -> Division | None:
    """The user's sets of inputs and of calibration reach the chip through the head."""
    cutter = Cutter(sample, trials.reference)
    head_nodes, tail_nodes = host_parts(cutter, host)
    division = divide(cutter, tail_nodes, head_nodes)
    if division is None or division.head is None:
        return division
    head, chip = division.head, division.chip
    names = head.output_names
    runtime = trials.runtime_for(head)

    def through_head(sets: InputSets) -> InputSets:
        def load(number: int) -> Mapping[str, Array]:
            inputs = sets.load(number)
            if (outputs := trials.reference(replace(head, inputs=inputs), runtime)) is None:
                raise BadInput(f"the reference can't run the model's head on {sets.names[number]}")
            tensors = {**inputs, **dict(zip(names, outputs, strict=True))}
            return {name: tensors[name] for name in chip.inputs}

        is_finite = sets.is_finite and all(np.isfinite(each).all() for each in chip.inputs.values())
        digest = sets.digest + hashlib.sha256(head.model).hexdigest()
        return replace(
            sets, load=load, digest=digest, form=form_of(chip.inputs), is_finite=is_finite
        )

    several, calibration = sample.all_input_sets, sample.given_calibration
    for_chip = replace(chip, calibration=calibration and through_head(calibration))
    return replace(
        division, chip=for_chip.judged_on(through_head(several)) if several else for_chip
    )
