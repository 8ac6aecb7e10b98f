"""Which nodes go to the host with `--split`, so that the chip keeps the most arithmetic."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.division import Division, after, before, divide, multiplications
from opmatrix.records.case import Array, InputSets, Sample, form_of
from opmatrix.records.errors import BadInput
from opmatrix.searches.fix.repairs import HostSeeds
from opmatrix.searches.shared.trials import Trials

# A node on the CPU works already, so it may take only this share of the rest along to the host.
_MOST_FOR_A_FALLBACK = 0.01


def _host_nodes(cutter: Cutter, seeds: HostSeeds) -> tuple[set[int], set[int]]:
    producer = cutter.wiring.producer
    head = before(cutter, (producer[name] for name in seeds.head if name in producer))
    tail = after(cutter, {producer[name] for name in seeds.tail if name in producer} - head)
    return head, tail


def more_seeds(
    cutter: Cutter, seeds: HostSeeds, places: Iterable[Sequence[str]], is_failing: bool
) -> HostSeeds | None:
    """Each place holds the first outputs of its nodes. One end of it goes, which breaks a pattern.
    None if no place can."""
    wiring, heavy = cutter.wiring, multiplications(cutter)
    work = {
        index: heavy.get(index) or math.prod(cutter.shape_of(wiring.writes[index][0]))
        for index in wiring.working()
    }
    ends = [[name for name in place if wiring.producer.get(name) in work] for place in places]
    ends = [names for names in ends if names]
    faulty = {wiring.producer[names[0]] for names in ends if len(names) == 1}

    def cost(some: HostSeeds) -> float:
        """The work that the chip could have done."""
        on_host = set.union(*_host_nodes(cutter, some))
        return (
            sum(work.get(index, 0) for index in on_host - faulty)
            if work.keys() - on_host
            else math.inf
        )

    most = math.inf if is_failing else cost(seeds) + _MOST_FOR_A_FALLBACK * sum(work.values())
    plans = []
    # Two places may each be nearer its own end, and yet cost less on one side together.
    for sides in ("both", "head", "tail"):
        plan, moved = seeds, 0
        for names in ends:
            options = [replace(plan, head=plan.head | {names[0]})] * (sides != "tail")
            options += [replace(plan, tail=plan.tail | {names[-1]})] * (sides != "head")
            if cost(cheapest := min(options, key=cost)) < most:
                plan, moved = cheapest, moved + 1
        plans.append((-moved, cost(plan), plan))
    best = min(plans, key=lambda each: each[:2])[2]
    return None if best == seeds else best


def divided(sample: Sample, seeds: HostSeeds, trials: Trials) -> Division | None:
    """The user's sets of inputs and of calibration reach the chip through the head."""
    cutter = Cutter(sample, trials.reference)
    head_nodes, tail_nodes = _host_nodes(cutter, seeds)
    division = divide(cutter, tail_nodes, head_nodes)
    if division is None or division.head is None:
        return division
    head, chip = division.head, division.chip
    names = [value.name for value in onnx.load_from_string(head.model).graph.output]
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
