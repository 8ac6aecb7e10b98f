"""One try of one cell: executor, adapter, references, judge."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import onnx

from opmatrix.catalog.devices import find_device
from opmatrix.catalog.manifests import DeviceRunner
from opmatrix.catalog.options import Options
from opmatrix.catalog.rules import Rules
from opmatrix.catalog.toolchains import Toolchain
from opmatrix.catalog.vendor_options import calibrates
from opmatrix.devices.access import DeviceAccess
from opmatrix.devices.running import run_on_device
from opmatrix.engine import artifacts
from opmatrix.engine.columns import device_kind, uses_runner
from opmatrix.engine.judge.converted import beside_converted, is_converters_fault
from opmatrix.engine.judge.expectations import Criteria, Expectations
from opmatrix.engine.judge.several import Inputs, judge_inputs
from opmatrix.engine.judge.simulation import predict
from opmatrix.engine.judge.verdict import Subject, Verdict, join_remarks, judge
from opmatrix.engine.lane import Lane
from opmatrix.engine.references import References
from opmatrix.engine.saved_outputs import save_outputs
from opmatrix.executors.cell_files import Answer, ConverterFailed, Order
from opmatrix.executors.runtime import Runtime
from opmatrix.graphs.bounds import GIB
from opmatrix.graphs.nodes import all_nodes, operators_of
from opmatrix.graphs.weights import inline_weights, weight_bytes
from opmatrix.records.case import Cell, Sample
from opmatrix.records.column import Column
from opmatrix.records.costs import Costs
from opmatrix.records.errors import BadInput, NoCalibration, Unavailable
from opmatrix.records.observation import Limits, Observation, Reading
from opmatrix.writing.destination import Destination

_LOG_CHARACTERS = 64_000
_SLOWEST_NODES = 5
# With a smaller model and inputs, a simulator that passes the time limit hangs.
_BYTES_OF_A_SLOW_MODEL = 1 << 20


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    # The result's fields that are not the verdict's.
    facts: dict[str, Any]
    answer: Answer | None = None


class Bench:
    """Holds what the lanes share: the references' process, and the simulator's rules."""

    def __init__(self, options: Options, progress: Callable[[str], None]) -> None:
        self._options, self._progress = options, progress
        self._gave_no_artifact: set[str] = set()
        self._limits = Limits(options.timeout, options.memory)
        self.runtime = Runtime(self._limits)
        self._rules: dict[str, Rules] = {}
        self._references: References | None = None
        # One lane at a time, so that each answer of the references is computed once.
        self._judging = threading.RLock()

    def references(self, sample: Sample) -> References:
        """Those of the last sample are kept, so that all its columns share them."""
        with self._judging:
            if self._references is None or self._references.sample is not sample:
                self._references = References(self.runtime, sample)
            return self._references

    def trial(
        self,
        lane: Lane,
        toolchain: Toolchain,
        cell: Cell,
        sample: Sample,
        artifact_key: str | None,
        task: Literal["judge", "inspect"],
    ) -> Trial:
        column = cell.column
        with self._judging:
            references = self.references(sample)
            _require_valid_model(references)
            facts = _describe(references.model, sample)
            if sample.task and sample.task.is_asked_for:
                references.task  # noqa: B018  Bad labels are named before any time is spent.
            if column.simulated:
                verdict, facts["details"] = self._predict(toolchain, column, references)
                return Trial(verdict, facts)
            self.runtime.start()
        if is_calibrated := calibrates(column, toolchain):
            sample = sample.judged_in("int8")
            facts |= _calibration_facts(sample)
        keeps = bool(self._options.artifacts) and not cell.case.is_candidate
        if keeps and facts.get("calibration") == "generated" and cell.case.is_model_file:
            raise NoCalibration(f"{cell.case.path}: --artifacts would keep a build")
        prepared = prepared_form(toolchain, sample)
        limits = Limits(cell.case.time_limit or self._limits.timeout, self._limits.memory)
        order = Order(sample, references.output_names, column, limits, prepared, task, keeps)
        order = replace(order, is_calibrated=is_calibrated)
        if column.device:
            order = self._for_device(order, toolchain, lane)
        builds_anew = keeps or task == "inspect" or (column.device and not order.only_builds)
        answer = lane.observe(toolchain, order, None if builds_anew else artifact_key)
        if keeps and answer.artifact and self._options.artifacts:
            folder = Destination(Path(self._options.artifacts), self._options.force)
            artifacts.keep(answer.artifact, folder, cell.id)
        elif keeps and answer.seen.depth and toolchain.name not in self._gave_no_artifact:
            self._gave_no_artifact.add(toolchain.name)
            self._progress(f"Notice: the driver of {toolchain.name} writes no artifact to keep")

        is_cut_short = _simulator_ran_out_of_time(answer.seen, toolchain, facts["size"])
        if is_cut_short:
            answer = replace(answer, seen=_as_far_as_it_got(answer.seen))
        seen, read = answer.seen, getattr(toolchain.adapter, "read", None)
        reading: Reading = read(seen, references.model) if read else Reading()
        if answer.awaits_runner and seen.ending == "finished" and not reading.refusal:
            access, is_emulator = self._access(lane, column), order.device == "emulator"
            answer = run_on_device(access, toolchain, order, answer, is_emulator)
            seen = answer.seen
        with self._judging:
            verdict = self._verdict(toolchain, order, answer, reading, references)
        if self._options.outputs and seen.outputs is not None and not cell.case.is_candidate:
            folder = Destination(Path(self._options.outputs), self._options.force)
            save_outputs(order, answer, folder, cell.id)
        if is_cut_short:
            what = f"only {answer.sets_run} inputs" if answer.sets_run else "no values"
            remark = f"{what} were compared: the simulator needs more time; raise --timeout"
            message = join_remarks(verdict.message, remark)
            verdict = replace(verdict, message=message, unchecked=not answer.sets_run)
        if column.device and verdict.depth == "compiled" and seen.outputs is None:
            raise Unavailable("with these options the driver only compiles, so no device ran it")
        if column.device:
            verdict, facts["ran_on"] = _as_on_device(verdict, seen, toolchain.manifest.runner)
        facts |= {
            "compiler_pass": reading.compiler_pass if seen.ending != "finished" else None,
            "details": reading.details,
            "log": seen.log[-_LOG_CHARACTERS:] if verdict.status.is_fault else "",
            "extra": seen.extra,
        }
        return Trial(verdict, facts | (_costs(seen, reading) if verdict.depth else {}), answer)

    def _access(self, lane: Lane, column: Column) -> DeviceAccess:
        assert column.device
        return lane.access_to(
            column.device, find_device(column.device, self._options.named_devices)
        )

    def _for_device(self, order: Order, toolchain: Toolchain, lane: Lane) -> Order:
        column = order.column
        only_builds = uses_runner(column, toolchain, self._options)
        if only_builds:  # Before a long build, which is of no use if the device lacks something.
            self._access(lane, column).prepare(toolchain, column)
        return replace(order, device=device_kind(column, self._options), only_builds=only_builds)

    def _predict(
        self, toolchain: Toolchain, column: Column, references: References
    ) -> tuple[Verdict, dict[str, object]]:
        if toolchain.name not in self._rules:
            self._rules[toolchain.name] = Rules(toolchain)
        hits = list(self._rules[toolchain.name].hits(references.model, column))
        return predict(hits, references.model, toolchain.versions[column.version].opset, references)

    def _verdict(
        self,
        toolchain: Toolchain,
        order: Order,
        answer: Answer,
        reading: Reading,
        references: References,
    ) -> Verdict:
        of = partial(self._verdict_on_inputs, toolchain, order, references)
        if not (readers := answer.converted_outputs):
            return of(answer, reading)
        on_cpu = Observation(ending="finished", depth="executed", outputs=readers[0]())
        converted = of(Answer(on_cpu, lambda number: readers[number]()), Reading())
        if is_converters_fault(converted):
            how = f"its model is already wrong on the CPU: {converted.message}"
            raise ConverterFailed(answer.seen.notes, how)
        return beside_converted(of(answer, reading), converted)

    def _verdict_on_inputs(
        self,
        toolchain: Toolchain,
        order: Order,
        references: References,
        answer: Answer,
        reading: Reading,
    ) -> Verdict:
        sample, seen, manifest = order.sample, answer.seen, toolchain.manifest
        criteria = Criteria(
            order.column.precision,
            sample.tolerances or self._options.model.tolerances,
            manifest.keeps_output_types,
            manifest.keeps_scalar_outputs,
        )
        subject = Subject(_names(references.model), sample.resized)

        def of_one(seen: Observation, expectations: Expectations, criteria: Criteria) -> Verdict:
            return judge(seen, reading, subject, expectations, criteria, order.scaled_limits)

        sets, every = sample.given_sets, references.sample.given_sets
        if not (sets and every) or seen.ending != "finished" or reading.refusal or not seen.outputs:
            return of_one(seen, references, criteria)
        numbers = range(len(sets)) if sets is every else references.sample.held_out

        def load(position: int) -> tuple[Observation, Expectations]:
            outputs = answer.outputs_of(position) if position else seen.outputs
            return msgspec.structs.replace(seen, outputs=outputs), references.of_set(
                numbers[position]
            )

        names = sets.names[: order.set_count if answer.sets_run is None else answer.sets_run]
        return judge_inputs(Inputs(names, load, of_one), criteria, references.task)


def prepared_form(toolchain: Toolchain, sample: Sample) -> Any:
    """What the adapter's `prepare` makes of the model, whose weights it may need."""
    prepare = getattr(toolchain.adapter, "prepare", None)
    return prepare(onnx.load_from_string(inline_weights(sample, GIB).model)) if prepare else None


def _simulator_ran_out_of_time(seen: Observation, toolchain: Toolchain, size: int) -> bool:
    may_be_slow = toolchain.manifest.slow_simulator and size >= _BYTES_OF_A_SLOW_MODEL
    return may_be_slow and (seen.ending, seen.stage) == ("timeout", "run")


def _as_far_as_it_got(seen: Observation) -> Observation:
    seen = msgspec.structs.replace(seen, ending="finished")
    return (
        seen if seen.outputs else msgspec.structs.replace(seen, stage="compile", depth="compiled")
    )


def _as_on_device(
    verdict: Verdict, seen: Observation, runner: DeviceRunner | None
) -> tuple[Verdict, dict[str, str]]:
    ran_on = seen.ran_on | {key: str(seen.notes[key]) for key in seen.notes.keys() & {"emulator"}}
    if seen.ran_on and runner and not runner.tried:
        ran_on["runner"] = "untried on a board"
        remark = "opmatrix's runner for this toolchain is untried on a board"
        verdict = replace(verdict, message=join_remarks(verdict.message, remark))
    return verdict, ran_on


def _require_valid_model(references: References) -> None:
    sample = references.sample
    if sample.checker_complaint and references.failure:
        sized = " at these input sizes; give others with --shape" * sample.resized
        raise BadInput(
            f"the model is not valid ONNX{sized} ({sample.checker_complaint}), and no runtime "
            f"takes it ({references.failure})"
        )


def _calibration_facts(sample: Sample) -> dict[str, Any]:
    given, judged = sample.given_calibration, sample.given_sets
    if not (
        given.is_finite if given else all(np.isfinite(a).all() for a in sample.inputs.values())
    ):
        raise Unavailable("int8 can't be calibrated on inputs that hold NaN or infinity")
    if not given:
        return {"calibration": "generated"}
    calibrating = set(given.contents)
    shared = sum(each in calibrating for each in judged.contents) if judged else 0
    return {
        "calibration": "given",
        "calibration_sets": len(given),
        "held_out": sample.holds_out and not shared,
        "judged_calibration_sets": shared,
    }


def _describe(model: onnx.ModelProto, sample: Sample) -> dict[str, Any]:
    stored = len(sample.model) + weight_bytes(model, sample.weights)
    return {
        "operators": operators_of(model.graph),
        "nodes": len(model.graph.node),
        "size": stored + sum(array.nbytes for array in sample.inputs.values()),
        "inputs": sample.inputs_from,
    }


def _costs(seen: Observation, reading: Reading) -> dict[str, Any]:
    measured = {"artifact_bytes": seen.artifact_bytes, "milliseconds": seen.milliseconds}
    measured = {name: value for name, value in measured.items() if value is not None}
    estimated = [name for name in reading.estimates if name not in measured]
    slowest = sorted(reading.node_cycles.items(), key=lambda pair: -pair[1])[:_SLOWEST_NODES]
    return {
        "costs": msgspec.convert({**reading.estimates, **measured, "estimated": estimated}, Costs),
        "slowest_nodes": {node: cycles for node, cycles in slowest if cycles},
        "cpu_reshapes": reading.cpu_reshapes,
    }


def _names(model: onnx.ModelProto) -> set[str]:
    return {n for node in all_nodes(model.graph) for n in (node.name, *node.input, *node.output)}
