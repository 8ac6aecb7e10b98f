"""What `check` and `reduce` say: where a fault came or went, and which nodes have it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import onnx
from rich.console import Console

from opmatrix.graphs.reading.nodes import attributes
from opmatrix.records.result import ADDED_AT, Result, Status
from opmatrix.records.words import counted, first_few, node_words
from opmatrix.reports.console import one_line
from opmatrix.reports.costs import cost_lines
from opmatrix.reports.model.chips import chip_lines
from opmatrix.reports.model.forms import form_lines
from opmatrix.reports.model.output_errors import error_lines, loss_lines
from opmatrix.reports.task_scores import task_lines
from opmatrix.reports.terminal import device_lines, print_matrix, status_text
from opmatrix.searches.check.search import Diagnosis, ModelFault
from opmatrix.searches.check.turns import Turn
from opmatrix.searches.reduce.search import Reduction, count_nodes
from opmatrix.searches.shared.locate import Culprit

# A wider place is no pattern, and is given by its ends.
_LONGEST_PATTERN = 8
_LONGEST_SETTING = 40
_CPU_NODES_SHOWN = 20
_KNOWN_SHOWN = 3


def print_diagnosis(console: Console, diagnosis: Diagnosis, compares_vendors: bool) -> None:
    results = diagnosis.results
    if compares_vendors:
        console.print("\n".join(chip_lines(results)) + "\n", soft_wrap=True)
    if not compares_vendors or len({result.column.line for result in results}) < len(results):
        print_matrix(console, results)
    for _, lines in diagnosis_sections(diagnosis):
        if lines:
            console.print("\n".join(lines) + "\n", soft_wrap=True)


def diagnosis_sections(diagnosis: Diagnosis) -> list[tuple[str, Sequence[str]]]:
    """Each has a heading, which only a page shows, and may have no lines."""
    return [
        ("Model", list(form_lines(diagnosis.results))),
        ("Devices", list(device_lines(diagnosis.results))),
        ("Task", list(task_lines(diagnosis.results))),
        ("Outputs", list(error_lines(diagnosis.results))),
        ("Costs", list(cost_lines(diagnosis.results))),
        ("Across versions", list(_history(diagnosis.turns))),
        *(
            (f"Fault on {f.newest.toolchain}", list(_finding(f, diagnosis.results)))
            for f in diagnosis.findings
        ),
        ("Remarks", list(_caveats(diagnosis))),
    ]


def reduction_lines(reduction: Reduction, nodes_before: int, path: Path) -> Iterator[str]:
    result, sample = reduction.result, reduction.sample
    effort = counted(reduction.evaluations, "evaluation")
    yield f"Reduced {counted(nodes_before, 'node')} to {count_nodes(sample):,} in {effort}."
    yield f"Wrote {path} and {path.with_suffix('.npz')}:"
    graph = sample.proto.graph
    if len(graph.node) <= _LONGEST_PATTERN:
        for name, value in sample.inputs.items():
            yield "  " + one_line(f"{name}: {value.dtype} {list(value.shape)}")
        yield from (f"  {one_line(_equation(node))}" for node in graph.node)
    again = "" if result.simulated else ", also in a new worker"
    yield f"{_title(result, result.version)}: {describe(result)}{again}."
    yield from _message(result, "  ")
    if not reduction.finished:
        yield "This is the best so far: a smaller model may fail too."


def _equation(node: onnx.NodeProto) -> str:
    settings = [
        f"{name}={value}"
        for name, value in attributes(node).items()
        if len(str(value)) <= _LONGEST_SETTING
    ]
    return f"{', '.join(node.output)} = {node.op_type}({', '.join([*node.input, *settings])})"


def as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    """The keys beside `results`, which they refer to by id."""
    turns = [
        {"kind": turn.kind, "before": turn.before.id, "after": turn.after.id, "exact": turn.exact}
        for turn in diagnosis.turns
    ]
    findings = [
        {
            "signature": finding.newest.signature,
            "results": [result.id for result in finding.results],
            "searched": None if finding.culprits is None else finding.newest.id,
            "places": [_place_json(culprit) for culprit in finding.culprits or ()],
            "cut_short": finding.is_cut_short,
            "known": finding.known,
            "on_host": finding.on_host and finding.on_host.id,
        }
        for finding in diagnosis.findings
    ]
    return {"turns": turns, "findings": findings}


def _place_json(culprit: Culprit) -> dict[str, Any]:
    return {
        "nodes": culprit.labels,
        "operators": culprit.operators,
        "overflows": culprit.overflows,
        "loss": culprit.loss and culprit.loss.kind,
        "status": culprit.result.status,
        "signature": culprit.result.signature,
    }


def describe(result: Result) -> str:
    """A fault in a few words, such as `crash (SIGSEGV) in compile, pass Emit`."""
    words = status_text(result)
    if result.stage and result.status not in (Status.FALLBACK, Status.MISMATCH):
        words += f" in {result.stage}"
        words += f", pass {result.compiler_pass}" if result.compiler_pass else ""
    if result.simulated:
        words += ", simulated from known limits"
    return f"{words}, flaky" if result.flaky else words


def _history(turns: Sequence[Turn]) -> Iterator[str]:
    for line, group in groupby(turns, lambda turn: _title(turn.after, "")):
        yield f"{line}: {'; '.join(map(_turn, group))}."


def _turn(turn: Turn) -> str:
    old, new = turn.before, turn.after
    when = f"in {new.version}" if turn.exact else f"between {old.version} and {new.version}"
    if turn.kind == "changed":
        return f"{old.status} became {new.status} {when}"
    return f"{turn.kind} {when}"


def _title(result: Result, versions: str) -> str:
    return result.column.title(versions)


def _finding(finding: ModelFault, results: Sequence[Result]) -> Iterator[str]:
    fault = finding.newest
    versions = " and ".join(result.version for result in finding.results)
    versions = versions.replace(" and ", ", ", max(len(finding.results) - 2, 0))
    yield f"{_title(fault, versions)}: {describe(fault)}."
    if fault.status is not Status.FALLBACK:
        yield from _message(fault, "  ")
    if (host := finding.on_host) and host.status in (Status.PASS, Status.FALLBACK):
        if host.depth == "compiled":
            yield "  Without the device it is only compiled, and that shows no fault."
        else:
            right = "the host simulator" if host.depth == "emulated" else "this machine"
            yield f"  Only the device is wrong: on {right} the same model is right."

    culprits = finding.culprits or ()
    where = f" in {fault.version}" if len(finding.results) > 1 else ""
    by_fault: dict[str | None, list[Culprit]] = {}
    for culprit in culprits:
        by_fault.setdefault(culprit.result.signature, []).append(culprit)
    if fault.status is Status.FALLBACK:
        yield from _on_cpu(fault, culprits)
    elif fault.is_refused_untried:
        yield "  `fix` makes the float model, for the toolchain to quantise in its own way."
    elif finding.culprits is None:
        yield f"  The search for its nodes was {finding.unsearched}."
    elif fault.cause == "precision":
        yield from loss_lines(fault, next(iter(by_fault.pop(fault.signature, [])), None), results)
    elif not (own := by_fault.pop(fault.signature, [])):
        yield "  No node could be singled out: the cause may be the opset, or the model as a whole."
    elif fault.status is Status.MISMATCH:
        yield f"  First wrong output{where}: {_node(own[0], -1)}"
        if len(own[0].nodes) > 1:
            yield f"  It needs these nodes to go wrong: {_place(own[0])}"
    else:
        yield f"  At fault{where}, {counted(len(own), 'place')}:"
        yield from (f"    {_place(culprit)}" for culprit in own)

    if fault.status is not Status.FALLBACK:
        yield from (line for hidden in by_fault.values() for line in _hidden(hidden))
        if fault.cpu_nodes and not fault.simulated:
            nodes = first_few(fault.cpu_nodes, _CPU_NODES_SHOWN, ", which --json lists")
            yield f"  On the CPU: {one_line(nodes)}"
    if finding.is_cut_short:
        yield "  There may be more places: the search ran out of time. --budget gives it more."
    if finding.known:
        alike = (
            "operators, though perhaps not the same cause" if fault.leaves_no_trace else "signature"
        )
        yield f"  A known fault has the same {alike}: {first_few(finding.known, _KNOWN_SHOWN)}."


def _on_cpu(result: Result, culprits: Sequence[Culprit]) -> Iterator[str]:
    by_operator: dict[str, list[str]] = {}
    added = [label for label in result.cpu_nodes if ADDED_AT in label]
    for culprit in (each for each in culprits if not each.is_only_served):
        by_operator.setdefault(culprit.operators[0], []).append(culprit.labels[0])
    for label in added:
        operator, _, place = label.partition(ADDED_AT)
        by_operator.setdefault(f"{operator} that the compiler added at", []).append(place)
    found = {*added, *(culprit.labels[0] for culprit in culprits)}
    if others := [label for label in result.cpu_nodes if label not in found]:
        by_operator["named by the compiler"] = others
    yield f"  On the CPU, {counted(sum(map(len, by_operator.values())), 'node')}:"
    for operator, labels in by_operator.items():
        yield "    " + one_line(f"{operator}: {', '.join(labels)}")
        reasons = dict.fromkeys(filter(None, map(result.cpu_reasons.get, labels)))
        yield from (f"      because: {one_line(each)}" for each in reasons if not result.simulated)


def _hidden(culprits: Sequence[Culprit]) -> Iterator[str]:
    result = culprits[0].result
    yield f"  With the nodes above cut out, the rest has another fault: {describe(result)}."
    if result.status is Status.FALLBACK:
        yield from _on_cpu(result, culprits)
        return
    yield from _message(result, "    ")
    if culprits[0].loss:
        yield from loss_lines(result, culprits[0])
        return
    yield from (f"    {_place(culprit)}" for culprit in culprits)


def _message(result: Result, indent: str) -> Iterator[str]:
    # A crash's message repeats `describe`, and has news only after a colon.
    crashed = result.status is Status.CRASH
    if message := result.message.partition(": ")[2] if crashed else result.message:
        yield indent + one_line(message)


def _caveats(diagnosis: Diagnosis) -> Iterator[str]:
    verdicts = [result for result in diagnosis.results if result.status.is_verdict]
    if not verdicts:
        yield "No verdict: nothing asked for could run."
    elif diagnosis.never_ran:
        yield f"No verdict on {', '.join(diagnosis.never_ran)}, which was asked for."
    elif not diagnosis.findings:
        if not (real := [result for result in verdicts if not result.simulated]):
            yield "No known limit was hit. No real toolchain ran."
        elif all(result.unchecked for result in real):
            yield "It builds, but no values could be compared, so nothing is known of its numbers."
        else:
            yield "No fault was found."
    for result in diagnosis.results:
        if result.message and not result.status.is_fault:
            yield f"{_title(result, result.version)}: {result.status}: {one_line(result.message)}"


def _place(culprit: Culprit) -> str:
    size = len(culprit.nodes)
    if size > _LONGEST_PATTERN:
        return f"{size} nodes together, from {_node(culprit, 0)} to {_node(culprit, -1)}"
    return " + ".join(_node(culprit, position) for position in range(size))


def _node(culprit: Culprit, position: int) -> str:
    return one_line(node_words(culprit.labels[position], culprit.operators[position]))
