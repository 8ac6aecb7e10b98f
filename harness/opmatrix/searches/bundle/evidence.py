"""All that a bundle says about one fault, gathered by trying the very model that it ships."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import onnx

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.evidence import Evidence
from opmatrix.engine.forms.form import form_for
from opmatrix.engine.references import References
from opmatrix.executors.cell_files import Answer
from opmatrix.executors.installs.environments import Progress
from opmatrix.graphs.editing.names import all_graphs
from opmatrix.graphs.reading.nodes import STANDARD_DOMAINS, all_nodes
from opmatrix.records.case import Array, Case, Cell, Sample, UsersFile
from opmatrix.records.column import Column
from opmatrix.records.errors import HarnessError, NeedsUsersModel, NoEvidence, Unavailable
from opmatrix.records.observation import Observation
from opmatrix.records.result import DEVICE_DOWN, Result, Status
from opmatrix.records.words import status_words
from opmatrix.searches.bundle.privacy import Scrubber, stripped
from opmatrix.searches.reduce.search import reduce
from opmatrix.searches.shared.trials import on_worst_input

_TRIES = 3
# private: the user's own model. anonymous: with other names and values. public: also with no
# operator of the user's, so that anyone may see it.
Privacy = Literal["private", "anonymous", "public"]


@dataclass(frozen=True)
class BundleEvidence:
    toolchain: Toolchain
    sample: Sample
    model: onnx.ModelProto
    nodes_before: int
    result: Result
    seen: Observation
    references: References
    # By an output's position, the largest difference of each value that the judge allows.
    allowed: Mapping[int, Array]
    environment: dict[str, str]
    # Of the same model on each version that has the target, oldest first. None for one that
    # can't really run here.
    versions: dict[str, Result | None]
    holds_weights: bool
    holds_inputs: bool
    interrupted: bool
    # It has what a converter made of the model, and keeps the scratch folder that holds it.
    answer: Answer


def gather(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    scrub: Scrubber,
    progress: Progress,
    *,
    shrink: bool,
    privacy: Privacy,
    other_versions: bool,
) -> BundleEvidence:
    result = whole = _require_fault(evaluator.evaluate(Cell(case, column)))
    case, anonymize = on_worst_input(case, result), privacy != "private"
    sample, interrupted = case.load(), False
    if result.status is Status.ERROR and evaluator.references(sample).outputs is None:
        raise NoEvidence(f"the toolchain may be right to refuse it: {result.message}")
    toolchain = evaluator.toolchains[column.toolchain]
    if tflite := form_for(toolchain, column, sample).tflite:
        _require_fit_to_send(tflite, scrub, anonymize)
    elif shrink or anonymize:
        budget = None if shrink else 0
        small = reduce(
            evaluator, case, column, budget=budget, anonymize=anonymize, progress=progress
        )
        sample, result, interrupted = small.sample, small.result, small.interrupted
    if privacy == "public" and _has_own_operator(sample):
        raise NeedsUsersModel("the fault needs a custom operator")
    sample = stripped(sample, scrub)
    if tflite:
        sample = replace(sample, loaded_from=UsersFile(sample.model, tflite=tflite))
    name = "model" if anonymize else scrub.model_name(case.name)
    shipped = Case.of(name, sample).with_sample(sample)
    progress("checking the model that goes into the bundle")
    evidence = _repeat(evaluator, Cell(shipped, column), result)
    assert evidence.answer
    environment = evaluator.environment(column, evidence.result.extra)

    versions: dict[str, Result | None] = {}
    progress("trying it on the other versions")
    for version in toolchain.versions:
        if version == column.version:
            versions[version] = evidence.result
        elif other_versions and toolchain.has_target(version, column.target):
            other = evaluator.placed(column.at_version(version))
            runs = not (other.simulated or other.obstacle)
            versions[version] = evaluator.evaluate(Cell(shipped, other)) if runs else None

    model = sample.proto
    is_private = case.path is not None and not anonymize
    return BundleEvidence(
        toolchain,
        sample,
        model,
        whole.nodes,
        evidence.result,
        evidence.answer.seen,
        evaluator.references(sample),
        evidence.allowed,
        environment,
        versions,
        holds_weights=is_private and _has_weights(model),
        holds_inputs=is_private and bool(sample.inputs),
        interrupted=interrupted,
        answer=evidence.answer,
    )


def _require_fit_to_send(tflite: Path, scrub: Scrubber, anonymize: bool) -> None:
    text = b" ".join(re.findall(rb"[\w/.@ -]{8,}", tflite.read_bytes())).decode()
    if anonymize or scrub(text) != text:
        what = "your weights" if anonymize else "a private name or path"
        raise NoEvidence(
            f"this toolchain gets your .tflite file itself, which holds {what}, and opmatrix can't "
            "edit such a file"
        )


def _require_fault(result: Result) -> Result:
    if result.status is Status.UNAVAILABLE:
        raise Unavailable(f"{result.column.id}: {result.message}")
    if result.status is Status.HARNESS_ERROR:
        raise HarnessError(result.message, result.log)
    if result.simulated:
        raise NoEvidence(
            f"the result on {result.column.id} is simulated, which is no evidence for a vendor; "
            "bundle it where the toolchain really runs"
        )
    if not result.status.is_fault:
        raise NoEvidence(f"there is no fault to report: {result.id} is {status_words(result)}")
    if result.is_refused_untried:
        raise NoEvidence(f"there is nothing to report: {result.message}")
    if result.signature == DEVICE_DOWN:
        raise NoEvidence(
            "this model takes the device down, and a bundle's script would do so again; make it "
            "small with `opmatrix reduce`, and send the vendor the file that --artifacts keeps"
        )
    if result.cause == "precision":
        raise NoEvidence(
            f"the cause of this mismatch is the precision: a correct implementation of "
            f"{result.precision} loses these values too, so there is nothing for the vendor to "
            "mend. `opmatrix check` names the node where the loss begins"
        )
    return result


def _repeat(evaluator: Evaluator, cell: Cell, first: Result) -> Evidence:
    for _ in range(_TRIES):
        evidence = evaluator.examine(cell, fresh=True)
        if evidence.result.signature == first.signature:
            return evidence
    if not evidence.result.status.is_verdict:
        _require_fault(evidence.result)
    raise NoEvidence(
        f"the fault ({first.signature}) did not repeat in {_TRIES} tries of the model without its "
        f"metadata; the last gave {evidence.result.signature or status_words(evidence.result)}"
    )


def _has_own_operator(sample: Sample) -> bool:
    """One that neither the standard nor onnxruntime defines has names and data of the user's."""

    def is_published(node: onnx.NodeProto) -> bool:
        is_standard = node.domain in STANDARD_DOMAINS and onnx.defs.has(node.op_type)
        return is_standard or node.domain == "com.microsoft"

    return not all(map(is_published, all_nodes(sample.proto.graph)))


def _has_weights(model: onnx.ModelProto) -> bool:
    """Any stored tensor counts: one number can be a secret too."""
    if any(graph.initializer or graph.sparse_initializer for graph in all_graphs(model.graph)):
        return True
    nodes = [*all_nodes(model.graph), *(node for each in model.functions for node in each.node)]
    return any(
        node.op_type == "Constant" or (node.attribute and node.domain not in STANDARD_DOMAINS)
        for node in nodes
    )
