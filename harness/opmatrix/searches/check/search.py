"""One model on every version: where its faults came and went, and which nodes have them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from opmatrix.catalog.cases.finding import find_case
from opmatrix.catalog.matrix import named_versions
from opmatrix.engine.evaluator import Evaluator
from opmatrix.engine.forms.form import form_for
from opmatrix.executors.installs.environments import Progress
from opmatrix.graphs.reading.nodes import operators_of
from opmatrix.history.baselines import KnownFault
from opmatrix.records.case import Case
from opmatrix.records.column import Column
from opmatrix.records.errors import Exit, HarnessError
from opmatrix.records.result import ADDED_AT, DEVICE_DOWN, Result, Status
from opmatrix.records.run import never_ran
from opmatrix.searches.check.turns import Turn, turns
from opmatrix.searches.shared.choice import evaluate_everywhere
from opmatrix.searches.shared.locate import Culprit, SearchCutShort, locate, needs_search

# A large model with many faults can take an hour to search to its end.
SECONDS_FOR_MORE_PLACES = 120
T = TypeVar("T")


@dataclass(frozen=True)
class ModelFault:
    """One fault of the model, on the versions that share it."""

    # Oldest first. The nodes are those of the last.
    results: tuple[Result, ...]
    # None if the search was not made or not finished; `unsearched` then says why.
    culprits: tuple[Culprit, ...] | None = None
    unsearched: str = ""
    # The time for further places ran out, so the model may have more.
    is_cut_short: bool = False
    # The cases that a baseline lists with the same fault.
    known: tuple[str, ...] = ()
    # Of a fault on a device: what the same version does without it.
    on_host: Result | None = None
    # The toolchain got the user's .tflite file itself.
    is_of_tflite: bool = False

    @property
    def newest(self) -> Result:
        return self.results[-1]


@dataclass(frozen=True)
class Diagnosis:
    results: tuple[Result, ...]
    turns: tuple[Turn, ...]
    findings: tuple[ModelFault, ...]
    interrupted: bool = False
    # The versions and devices that were asked for by name and gave no verdict.
    never_ran: tuple[str, ...] = ()

    @property
    def exit(self) -> Exit:
        if self.interrupted:
            return Exit.INTERRUPTED
        if any(result.fails() for result in self.results):
            return Exit.FAULT
        statuses = {result.status for result in self.results}
        judged = any(status.is_verdict for status in statuses)
        is_spoilt = Status.HARNESS_ERROR in statuses or any(r.setup_failed for r in self.results)
        is_whole = judged and not is_spoilt and not self.never_ran
        return Exit.OK if is_whole else Exit.NO_VERDICT


def check(
    evaluator: Evaluator,
    case: Case,
    known: Sequence[KnownFault] = (),
    *,
    search: bool = True,
    seconds_for_more: float = SECONDS_FOR_MORE_PLACES,
    progress: Progress = lambda text: None,
) -> Diagnosis:
    """Ctrl-C during the searches ends them, and keeps all that was found before."""
    columns = evaluator.columns(case)
    # Beside a device stands the toolchain's own run, which tells a board's fault from a compiler's.
    on_host = [evaluator.placed(each.on_device(None)) for each in columns if each.device]
    results = evaluate_everywhere(evaluator, case, [*dict.fromkeys(on_host), *columns], progress)
    hosts = {each.column: each for each in results if not each.device}
    changes = [
        turn
        for line in _grouped(results, _line)
        for turn in turns(line, evaluator.toolchains[line[0].toolchain])
    ]
    faults = [each for each in results if each.status.is_fault and not _is_as_on_host(each, hosts)]
    findings, interrupted = [], False
    for same in _grouped(faults, _identity):
        finding = ModelFault(tuple(same), unsearched="interrupted" if interrupted else "skipped")
        host = hosts.get(same[-1].column.on_device(None)) if same[-1].device else None
        if finding.newest.signature == DEVICE_DOWN:
            finding = replace(finding, unsearched="skipped, as it would take the device down again")
        elif needs_search(finding.newest) and _is_of_tflite(evaluator, case, finding.newest):
            finding = replace(
                finding, unsearched="skipped, as a .tflite file can't be cut", is_of_tflite=True
            )
        elif not needs_search(finding.newest) or (search and not interrupted):
            try:
                finding = _with_culprits(evaluator, case, finding, progress, seconds_for_more)
            except KeyboardInterrupt:
                finding, interrupted = replace(finding, unsearched="interrupted"), True
            except HarnessError as error:
                finding = replace(finding, unsearched=f"stopped by a harness error: {error}")
        findings.append(replace(finding, known=_known_as(finding, known), on_host=host))
    named = named_versions(evaluator.options, evaluator.toolchains, columns)
    absent = [*never_ran(named, results)]
    reached = {each.device for each in results if each.status.is_verdict}
    absent += [name for name in evaluator.options.devices if name not in reached]
    return Diagnosis(tuple(results), tuple(changes), tuple(findings), interrupted, tuple(absent))


def _is_of_tflite(evaluator: Evaluator, case: Case, result: Result) -> bool:
    return bool(form_for(evaluator.toolchains[result.toolchain], result.column, case.load()).tflite)


def _is_as_on_host(result: Result, hosts: Mapping[Column, Result]) -> bool:
    if result.cause == "toolchain":
        return False  # All wrong values have one signature, wherever they begin.
    host = hosts.get(result.column.on_device(None)) if result.device else None
    return host is not None and (host.signature, host.cpu_nodes) == (
        result.signature,
        result.cpu_nodes,
    )


def _with_culprits(
    evaluator: Evaluator, case: Case, finding: ModelFault, progress: Progress, seconds: float
) -> ModelFault:
    column = finding.newest.column
    try:
        culprits = locate(
            evaluator,
            case,
            column,
            finding.newest,
            lambda text: progress(f"{column.id}: {text}"),
            seconds,
        )
    except SearchCutShort as stop:
        return ModelFault(finding.results, stop.culprits, is_cut_short=True)
    return ModelFault(finding.results, tuple(culprits))


def _known_as(finding: ModelFault, known: Sequence[KnownFault]) -> tuple[str, ...]:
    fault = finding.newest
    if fault.status is Status.FALLBACK and any(ADDED_AT in label for label in fault.cpu_nodes):
        return ()  # A compiler adds the same operator for many unrelated reasons.
    if fault.cause == "precision" or fault.is_refused_untried:
        return ()
    names = {
        each.case
        for each in known
        if each.signature == fault.signature
        and (each.column.toolchain, each.column.simulated) == (fault.toolchain, fault.simulated)
    }
    # These signatures name one place in the toolchain, or come with no node to blame.
    is_telling = fault.frames and "+0x" in (fault.signature or "")
    blames_no_node = finding.culprits == () and not fault.leaves_no_trace
    if is_telling or fault.simulated or fault.status is Status.FALLBACK or blames_no_node:
        return tuple(sorted(names))
    # Many operators fail in the same words, so the case must be made of the same ones too.
    places = [c for c in finding.culprits or () if c.result.signature == fault.signature]
    at_fault = [set(place.operators) - {"Constant"} for place in places] or [set(fault.operators)]

    def is_alike(operators: set[str]) -> bool:
        return bool(operators) and any(
            operators == each or (not fault.leaves_no_trace and operators > each)
            for each in at_fault
        )

    return tuple(sorted(name for name in names if is_alike(_operators_of_case(name))))


def _operators_of_case(name: str) -> set[str]:
    if (case := find_case(name)) is None:
        return set()
    return set(operators_of(case.load().proto.graph))


def _identity(fault: Result) -> Hashable:
    return _line(fault), fault.simulated, fault.signature, frozenset(fault.cpu_nodes)


def _line(result: Result) -> Column:
    return result.column.line


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
