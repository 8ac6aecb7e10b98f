"""One try of one cell: executor, adapter, references, judge."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import onnx

from opmatrix.catalog.options import Options
from opmatrix.catalog.rules import Rules
from opmatrix.catalog.toolchains import Toolchain
from opmatrix.engine.judge.expectations import Criteria
from opmatrix.engine.judge.simulation import predict
from opmatrix.engine.judge.verdict import Subject, Verdict, judge
from opmatrix.engine.references import References
from opmatrix.executors.environments import Progress
from opmatrix.executors.pool import Pool
from opmatrix.executors.runtime import Runtime
from opmatrix.executors.workers import ExtraNeeded, WorkerLost
from opmatrix.graphs.nodes import all_nodes, operators_of
from opmatrix.records.case import Column, Sample
from opmatrix.records.errors import BadInput, Unavailable
from opmatrix.records.observation import Limits, Observation, Reading

_LOG_CHARACTERS = 64_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    # The result's fields that are not the verdict's.
    facts: dict[str, Any]
    observation: Observation | None = None


class Bench:
    """Holds the processes that trials need."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self._options = options
        self._limits = Limits(options.timeout, options.memory)
        self.pool = Pool(progress)
        self.runtime = Runtime(self._limits)
        self._rules: dict[str, Rules] = {}
        self._references: References | None = None

    def close(self) -> None:
        self.runtime.close()
        self.pool.close()

    def references(self, sample: Sample) -> References:
        """Those of the last sample are kept, so that all its columns share them."""
        if self._references is None or self._references.sample is not sample:
            self._references = References(self.runtime, sample)
        return self._references

    def trial(self, sample: Sample, toolchain: Toolchain, column: Column) -> Trial:
        references = self.references(sample)
        model = references.model
        if sample.doubt and references.failure:
            sized = " at these input sizes; give others with --shape" * sample.resized
            raise BadInput(
                f"the model is not valid ONNX{sized} ({sample.doubt}), and no runtime takes it "
                f"({references.failure})"
            )
        facts = _describe(model, sample)
        if column.simulated:
            if toolchain.name not in self._rules:
                self._rules[toolchain.name] = Rules(toolchain)
            hits = list(self._rules[toolchain.name].hits(model, column))
            highest = toolchain.versions[column.version].opset
            verdict, facts["details"] = predict(hits, model, highest, references)
            return Trial(verdict, facts)

        if column.precision == "int8":
            if not all(np.isfinite(array).all() for array in sample.inputs.values()):
                raise Unavailable("int8 can't be calibrated on inputs that hold NaN or infinity")
            facts["calibration"] = "generated"
        self.runtime.start()
        seen = self._observe(sample, model, toolchain, column)
        seen = msgspec.structs.replace(seen, log=_COLOURS.sub("", seen.log))
        read = getattr(toolchain.adapter, "read", None)
        reading: Reading = read(seen, model) if read else Reading()
        manifest = toolchain.manifest
        criteria = Criteria(
            column.precision,
            self._options.tolerances,
            manifest.keeps_output_types,
            manifest.keeps_scalar_outputs,
        )
        subject = Subject(_names(model), sample.resized)
        verdict = judge(seen, reading, subject, references, criteria, self._limits)
        facts |= {
            "compiler_pass": reading.compiler_pass if seen.ending != "finished" else None,
            "details": reading.details,
            "log": seen.log[-_LOG_CHARACTERS:] if verdict.status.is_fault else "",
            "extra": seen.extra,
        }
        return Trial(verdict, facts, seen)

    def _observe(
        self, sample: Sample, model: onnx.ModelProto, toolchain: Toolchain, column: Column
    ) -> Observation:
        prepare = getattr(toolchain.adapter, "prepare", None)
        prepared = prepare(model) if prepare else None
        outputs = [value.name for value in model.graph.output]

        def attempt(extra: str | None) -> Observation:
            try:
                worker = self.pool.worker(toolchain, column, extra)
                return worker.observe(sample, outputs, column, prepared, self._limits)
            except WorkerLost:
                worker = self.pool.worker(toolchain, column, extra)
                return worker.observe(sample, outputs, column, prepared, self._limits)

        try:
            return attempt(None)
        except ExtraNeeded as need:
            return msgspec.structs.replace(attempt(need.extra), extra=need.extra)


def _describe(model: onnx.ModelProto, sample: Sample) -> dict[str, Any]:
    return {
        "operators": operators_of(model.graph),
        "nodes": len(model.graph.node),
        "size": len(sample.model) + sum(array.nbytes for array in sample.inputs.values()),
        "inputs": sample.inputs_from,
    }


def _names(model: onnx.ModelProto) -> set[str]:
    return {n for node in all_nodes(model.graph) for n in (node.name, *node.input, *node.output)}
