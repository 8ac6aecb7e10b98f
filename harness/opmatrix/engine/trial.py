"""One try of one cell: executor, adapter, references, judge."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from msgspec import structs

from opmatrix.catalog.settings.devices import find_device
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.catalog.toolchains.manifests import DeviceRunner
from opmatrix.catalog.toolchains.rules import Rules
from opmatrix.devices.access import DeviceAccess
from opmatrix.devices.running import run_on_device
from opmatrix.engine.cards.card import KeptBuild
from opmatrix.engine.cards.files import stage_artifact
from opmatrix.engine.columns import device_kind, uses_runner
from opmatrix.engine.evidence import Evidence
from opmatrix.engine.forms.form import form_for, in_own_steps, is_taken, not_taken
from opmatrix.engine.forms.sizes import at_size, listed_sizes, size_of_inputs, size_words
from opmatrix.engine.judge.converted import beside_converted, is_converters_fault
from opmatrix.engine.judge.expectations import Criteria, Expectations
from opmatrix.engine.judge.several import Inputs, judge_inputs
from opmatrix.engine.judge.simulation import predict
from opmatrix.engine.judge.verdict import Subject, Verdict, join_remarks, judge
from opmatrix.engine.lane import Lane
from opmatrix.engine.references import References
from opmatrix.engine.results import result_of, size_of
from opmatrix.engine.saved_outputs import save_outputs
from opmatrix.executors.cell_files import Answer, ConverterFailed, Order
from opmatrix.executors.runtime import Runtime
from opmatrix.graphs.reading.nodes import all_nodes
from opmatrix.graphs.storage.bounds import GIB
from opmatrix.graphs.storage.weights import inline_weights
from opmatrix.records.case import Cell, Sample
from opmatrix.records.errors import BadInput, NoCalibration, Unavailable
from opmatrix.records.observation import Limits, Observation, Reading
from opmatrix.records.result import Result, Status
from opmatrix.writing.destination import Destination

# With a smaller model and inputs, a simulator that passes the time limit hangs.
_BYTES_OF_A_SLOW_MODEL = 1 << 20


class Bench:
    """What all trials share: the references' process, and the simulator's rules."""

    def __init__(self, options: Options, progress: Callable[[str], None]) -> None:
        self.options = options
        self.runtime = Runtime(Limits(options.timeout, options.memory))
        self.rules: dict[str, Rules] = {}
        self.tell_once = cache(progress)
        # One lane at a time, so that each answer of the references is computed once.
        self.judging = threading.RLock()
        self._references: References | None = None

    def references(self, sample: Sample) -> References:
        """Those of the last sample are kept, so that all its columns share them."""
        with self.judging:
            if self._references is None or self._references.sample is not sample:
                self._references = References(self.runtime, sample)
            return self._references


class Trial:
    def __init__(self, bench: Bench, toolchain: Toolchain, cell: Cell, sample: Sample) -> None:
        self._bench, self._options, self._toolchain = bench, bench.options, toolchain
        self._cell, self._column = cell, cell.column
        self._form = form_for(toolchain, cell.column, sample)
        self._sample = sample.judged_in("int8") if self._form.is_calibrated else sample
        with bench.judging:
            for steps in (sample.given_sets, sample.given_calibration):
                if steps and sample.carried_state:
                    steps.load(len(steps) - 1)  # A state that doesn't fit shows on the way.
            self._references = bench.references(sample)
            _require_valid_model(self._references)
            if sample.task and sample.task.is_asked_for:
                self._references.task  # noqa: B018  Bad labels are named before any time is spent.

    def predict(self) -> Evidence:
        toolchain, model, rules = self._toolchain, self._references.model, self._bench.rules
        if not is_taken(toolchain, self._column, self._form):
            return self._not_taken()
        with self._bench.judging:
            if toolchain.name not in rules:
                rules[toolchain.name] = Rules(toolchain)
            hits = list(rules[toolchain.name].hits(model, self._column))
            opset = toolchain.versions[self._column.version].opset
            verdict, details = predict(hits, model, opset, self._references)
        nothing = Observation(ending="finished")
        return Evidence(self._result(verdict, nothing, Reading(details=details)))

    def run(self, lane: Lane, artifact_key: str | None, inspects: bool) -> Evidence:
        toolchain, column, model = self._toolchain, self._column, self._references.model
        if not is_taken(toolchain, column, self._form):
            return self._not_taken()
        with self._bench.judging:
            self._bench.runtime.start()
        order = self._order(lane, inspects)
        builds_anew = order.keeps_artifact or inspects or (column.device and not order.only_builds)
        answer = lane.observe(toolchain, order, None if builds_anew else artifact_key)

        is_large = size_of(model, self._sample) >= _BYTES_OF_A_SLOW_MODEL
        is_out_of_time = (answer.seen.ending, answer.seen.stage) == ("timeout", "run")
        if is_cut_short := toolchain.manifest.slow_simulator and is_large and is_out_of_time:
            answer = replace(answer, seen=_as_far_as_it_got(answer.seen))
        read = getattr(toolchain.adapter, "read", None)
        reading: Reading = read(answer.seen, model) if read else Reading()
        if answer.awaits_runner and answer.seen.ending == "finished" and not reading.refusal:
            is_emulator = order.device == "emulator"
            answer = run_on_device(self._access(lane), toolchain, order, answer, is_emulator)
        with self._bench.judging:
            verdict = self._verdict(order, answer, reading)
            verdict, seen = self._at_every_size(verdict, order, answer, reading), answer.seen
        if self._options.outputs and seen.outputs is not None and not self._cell.case.is_candidate:
            folder = Destination(Path(self._options.outputs), self._options.force)
            save_outputs(order, answer, folder, self._cell.id)
        if is_cut_short:
            what = f"only {answer.sets_run} of the inputs" if answer.sets_run else "no values"
            remark = f"{what} were compared: the simulator needs more time; raise --timeout"
            message = join_remarks(verdict.message, remark)
            verdict = replace(verdict, message=message, unchecked=not answer.sets_run)
        if column.device:
            verdict, seen = _as_on_device(verdict, seen, toolchain.manifest.runner)
        return Evidence(self._result(verdict, seen, reading), answer, verdict.allowed)

    def _not_taken(self) -> Evidence:
        nothing = Observation(ending="refused")
        return Evidence(self._result(not_taken(self._toolchain), nothing, Reading()))

    def _result(self, verdict: Verdict, seen: Observation, reading: Reading) -> Result:
        model, sample = self._references.model, self._sample
        return result_of(self._cell, verdict, model, sample, seen, reading, self._form)

    def _order(self, lane: Lane, inspects: bool) -> Order:
        case, column, sample, options = self._cell.case, self._column, self._sample, self._options
        form, keeps = self._form, self._keeps_artifact
        if form.is_calibrated:
            _require_finite_calibration(sample)
            if keeps and case.is_model_file and not sample.given_calibration:
                raise NoCalibration(f"{case.path}: --artifacts would keep a build")
        order = Order(
            replace(sample, model=form.open_model) if form.open_model else sample,
            self._references.output_names,
            column,
            Limits(case.time_limit or options.timeout, options.memory),
            prepared_form(self._toolchain, sample),
            "inspect" if inspects else "judge",
            keeps_artifact=keeps,
            is_calibrated=form.is_calibrated,
            is_quantized=form.is_quantized,
            pixels=form.pixels,
            converted=form.tflite,
            other_sizes=() if inspects else [each.inputs for each in self._other_sizes],
            device=device_kind(column, options),
            only_builds=bool(column.device) and uses_runner(column, self._toolchain, options),
        )
        # Before a long build, which is of no use if the device lacks something.
        if order.only_builds:
            self._access(lane).prepare(self._toolchain, column)
        return order

    @cached_property
    def _other_sizes(self) -> list[Sample]:
        sample = self._sample
        try:
            sizes = listed_sizes(self._toolchain, self._column, sample, self._form.is_calibrated)
        except BadInput as error:
            if self._cell.case.is_candidate:  # A part of a model has inputs of its own.
                raise Unavailable(str(error)) from None
            raise
        return [at_size(sample, size) for size in sizes if size != size_of_inputs(sample)]

    def _at_every_size(
        self, first: Verdict, order: Order, answer: Answer, reading: Reading
    ) -> Verdict:
        """The first size that is wrong speaks for all."""
        seen = answer.seen
        if not (order.other_sizes and first.outputs and seen.outputs) or answer.sets_run:
            return first
        verdict, sizes = first, [size_of_inputs(self._sample)]
        for number, sample in enumerate(self._other_sizes, order.set_count):
            there = structs.replace(seen, outputs=answer.outputs_of(number))
            references = References(self._bench.runtime, sample)
            other = judge(there, reading, Subject(), references, self._criteria, order.limits)
            where = f"at the size {size_words(size_of_inputs(sample))}: {other.message}"
            sizes += [] if other.unchecked else [size_of_inputs(sample)]
            if other.status is Status.MISMATCH and verdict.status is not Status.MISMATCH:
                verdict = replace(other, message=where, allowed={})
            elif other.unchecked:
                verdict = replace(verdict, message=join_remarks(verdict.message, where))
        return replace(verdict, sizes=tuple(sizes))

    @property
    def _keeps_artifact(self) -> bool:
        return bool(self._options.artifacts) and not self._cell.case.is_candidate

    def keep_artifact(self, evidence: Evidence) -> None:
        """With its card, which holds the finished result."""
        answer, options, toolchain = evidence.answer, self._options, self._toolchain
        if not (answer and options.artifacts and self._keeps_artifact):
            return
        if answer.artifact:
            with self._bench.judging:
                expected = self._references.outputs
            build = KeptBuild(
                toolchain, self._cell, self._sample, evidence.result, answer, expected
            )
            with Destination(Path(options.artifacts), options.force).writing() as batch:
                failure = stage_artifact(build, batch, options.timeout)
            if failure:
                self._bench.tell_once(f"Notice: {self._cell.id}: its example failed: {failure}")
        elif answer.seen.depth:
            self._bench.tell_once(
                f"Notice: the driver of {toolchain.name} writes no artifact to keep"
            )

    def _access(self, lane: Lane) -> DeviceAccess:
        name = self._column.device
        assert name
        return lane.access_to(name, find_device(name, self._options.named_devices))

    def _verdict(self, order: Order, answer: Answer, reading: Reading) -> Verdict:
        if not (readers := answer.converted_outputs):
            return self._judged(order, answer, reading)
        on_cpu = Observation(ending="finished", depth="executed", outputs=readers[0]())
        converted = self._judged(order, Answer(on_cpu, lambda n: readers[n]()), Reading())
        if is_converters_fault(converted):
            how = f"its model is already wrong on the CPU: {converted.message}"
            raise ConverterFailed(answer.seen.notes, how)
        return beside_converted(self._judged(order, answer, reading), converted)

    @cached_property
    def _criteria(self) -> Criteria:
        criteria = Criteria(
            self._column.precision,
            self._sample.tolerances or self._options.model.tolerances,
            self._toolchain.manifest.keeps_output_types,
            self._toolchain.manifest.keeps_scalar_outputs,
        )
        is_in_steps = self._form.is_quantized
        return in_own_steps(criteria, self._references.model) if is_in_steps else criteria

    def _judged(self, order: Order, answer: Answer, reading: Reading) -> Verdict:
        sample, seen, references = self._sample, answer.seen, self._references
        criteria, subject = self._criteria, Subject(_names(references.model), sample.resized)

        def of_one(seen: Observation, expectations: Expectations, criteria: Criteria) -> Verdict:
            return judge(seen, reading, subject, expectations, criteria, order.scaled_limits)

        sets = sample.given_sets
        if not (sets and seen.outputs) or seen.ending != "finished" or reading.refusal:
            return of_one(seen, references, criteria)
        numbers = range(len(sets)) if sample is references.sample else references.sample.held_out

        def load(position: int) -> tuple[Observation, Expectations]:
            outputs = answer.outputs_of(position) if position else seen.outputs
            return structs.replace(seen, outputs=outputs), references.of_set(numbers[position])

        names = sets.names[: order.set_count][: answer.sets_run]
        return judge_inputs(Inputs(names, load, of_one), criteria, references.task)


def prepared_form(toolchain: Toolchain, sample: Sample) -> Any:
    """What the adapter's `prepare` makes of the model, whose weights it may need."""
    prepare = getattr(toolchain.adapter, "prepare", None)
    return prepare(onnx.load_from_string(inline_weights(sample, GIB).model)) if prepare else None


def _as_far_as_it_got(seen: Observation) -> Observation:
    seen = structs.replace(seen, ending="finished")
    return seen if seen.outputs else structs.replace(seen, stage="compile", depth="compiled")


def _as_on_device(
    verdict: Verdict, seen: Observation, runner: DeviceRunner | None
) -> tuple[Verdict, Observation]:
    if verdict.depth == "compiled" and seen.outputs is None:
        raise Unavailable("with these options the driver only compiles, so no device ran it")
    ran_on = seen.ran_on | {key: str(seen.notes[key]) for key in seen.notes.keys() & {"emulator"}}
    if seen.ran_on and runner and not runner.tried:
        ran_on["runner"] = "untried on a board"
        remark = "opmatrix's runner for this toolchain is untried on a board"
        verdict = replace(verdict, message=join_remarks(verdict.message, remark))
    return verdict, structs.replace(seen, ran_on=ran_on)


def _require_valid_model(references: References) -> None:
    sample = references.sample
    if sample.checker_complaint and references.failure:
        sized = " at these input sizes; give others with --shape" if sample.resized else ""
        raise BadInput(
            f"the model is not valid ONNX{sized} ({sample.checker_complaint}), and no runtime "
            f"takes it ({references.failure})"
        )


def _require_finite_calibration(sample: Sample) -> None:
    given, own = sample.given_calibration, sample.inputs.values()
    if not (given.is_finite if given else all(np.isfinite(each).all() for each in own)):
        raise Unavailable("int8 can't be calibrated on inputs that hold NaN or infinity")


def _names(model: onnx.ModelProto) -> set[str]:
    return {n for node in all_nodes(model.graph) for n in (node.name, *node.input, *node.output)}
