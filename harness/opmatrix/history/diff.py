"""What changed between two sets of results."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from opmatrix.catalog.toolchains.finding import nearest_earlier, version_order
from opmatrix.records.errors import BadInput, Exit
from opmatrix.records.result import Change, Result, Status
from opmatrix.records.standing import Standing, change_between, newly_on_cpu

Pair = tuple[Result, Result]
# A file's size moves by less than this with the length of a name or a date in it.
_LEAST_MOVE = 0.01
# A measured time moves by less than this with a board's heat and load.
_LEAST_TIMED_MOVE = 0.25


@dataclass(frozen=True)
class CostMove:
    old: Result
    new: Result
    # One of COST_NAMES, and the share by which it grew. A fall is negative.
    cost: str
    growth: float
    is_past_limit: bool


@dataclass
class Diff:
    regressed: list[Pair] = field(default_factory=list)
    # A fault before and after, but another one.
    changed: list[Pair] = field(default_factory=list)
    improved: list[Pair] = field(default_factory=list)
    fixed: list[Pair] = field(default_factory=list)
    flaky: list[Pair] = field(default_factory=list)
    same: list[Pair] = field(default_factory=list)
    # One side is unavailable or a harness error, or only one is simulated.
    not_comparable: list[Pair] = field(default_factory=list)
    only_old: list[Result] = field(default_factory=list)
    only_new: list[Result] = field(default_factory=list)
    costs: list[CostMove] = field(default_factory=list)

    @property
    def exit_status(self) -> Exit:
        if self.regressed or self.changed:
            return Exit.FAULT
        compared = self.improved or self.fixed or self.flaky or self.same
        return Exit.OK if compared else Exit.NO_VERDICT

    def _bin(self, old: Result, new: Result) -> list[Pair]:
        if not (old.status.is_verdict and new.status.is_verdict) or old.simulated != new.simulated:
            return self.not_comparable
        change = change_between(Standing.of(old), Standing.of(new))
        if change is Change.EXPECTED:
            return self.same
        if any(side.flaky or side.listed == "flaky" for side in (old, new)):
            return self.flaky
        if change.is_worse:
            return self.regressed if change is Change.REGRESSED else self.changed
        if old.status is Status.MISMATCH and new.unchecked:
            return self.not_comparable  # The values that were wrong were not looked at again.
        return self.fixed if change is Change.FIXED else self.improved


def _versions(results: Iterable[Result]) -> dict[str, set[str]]:
    versions: dict[str, set[str]] = {}
    for result in results:
        versions.setdefault(result.toolchain, set()).add(result.version)
    return versions


def _counterpart(version: str, olds: set[str]) -> str:
    """The old version to hold a new one against: itself, the nearest earlier, or the oldest."""
    return nearest_earlier(version, olds) or min(olds, key=version_order)


def diff(
    old: Sequence[Result], new: Sequence[Result], cost_limits: Mapping[str, float] | None = None
) -> Diff:
    """A cell is held against the one with the same options and device, or else the only other."""
    olds = _versions(old)
    counterparts = {
        (toolchain, version): _counterpart(version, olds.get(toolchain, {version}))
        for toolchain, versions in _versions(new).items()
        for version in versions
    }
    before: dict[tuple[str, ...], list[Result]] = {}
    for result in old:
        before.setdefault(_place(result, result.version), []).append(result)
    found, matched = Diff(), set()
    for result in new:
        candidates = before.get(_place(result, counterparts[result.toolchain, result.version]), [])
        candidates = [each for each in candidates if each.device == result.device] or candidates
        candidates = [each for each in candidates if each.options == result.options] or candidates
        if len({(each.column.options_json, each.device) for each in candidates}) != 1:
            found.only_new.append(result)
            continue
        earlier = candidates[-1]
        matched.add(earlier.id)
        new_nodes = newly_on_cpu(Standing.of(earlier), Standing.of(result))
        result = msgspec.structs.replace(result, new_cpu_nodes=new_nodes)
        moves = list(_cost_moves(earlier, result, cost_limits or {}))
        found.costs += moves
        is_too_dear = any(move.is_past_limit for move in moves)
        (found.regressed if is_too_dear else found._bin(earlier, result)).append((earlier, result))
    found.only_old = [result for result in old if result.id not in matched]
    return found


def _place(result: Result, version: str) -> tuple[str, ...]:
    return result.case, result.toolchain, version, result.target, result.precision


def _cost_moves(old: Result, new: Result, limits: Mapping[str, float]) -> Iterator[CostMove]:
    before, after = old.costs.known, new.costs.known
    for cost in before:
        is_alike = (cost in old.costs.estimated) == (cost in new.costs.estimated)
        is_alike &= cost != "milliseconds" or old.device == new.device
        if is_alike and before[cost] and cost in after:
            growth = after[cost] / before[cost] - 1
            is_past_limit = cost in limits and growth > limits[cost]
            is_timed = cost == "milliseconds" and cost not in new.costs.estimated
            if is_past_limit or abs(growth) >= (_LEAST_TIMED_MOVE if is_timed else _LEAST_MOVE):
                yield CostMove(old, new, cost, growth, is_past_limit)


def of_version(results: Sequence[Result], choice: str) -> list[Result]:
    """The results of "toolchain@version", where the version may be a unique start, or latest.
    With the tag that ends their ids, such as "+1a2b3c4d", only those with these options."""
    tag = tagged[0] if (tagged := re.search(r"\+[0-9a-f]{8}$", choice)) else ""
    choice = choice.removesuffix(tag)
    toolchain, _, name = choice.partition("@")
    versions = _versions(results)
    ordered = sorted(versions.get(toolchain, ()), key=version_order)
    matching = [v for v in ordered if v == name] or [v for v in ordered if v.startswith(f"{name}.")]
    if name == "latest":
        matching = ordered[-1:]
    if len(matching) != 1:
        held = [f"{t}@{v}" for t in versions for v in sorted(versions[t], key=version_order)]
        raise BadInput(f"the run holds no {choice}; it holds {', '.join(held) or 'nothing'}")
    held_results = [r for r in results if (r.toolchain, r.version) == (toolchain, matching[0])]
    # With no tag, the defaults where the run has them.
    usual = {_place(result, "") for result in held_results if not result.options}
    chosen = [
        result
        for result in held_results
        if result.column.options_tag == tag or not (tag or _place(result, "") in usual)
    ]
    if not chosen:
        raise BadInput(f"the run holds no result of {choice} with the options {tag}")
    return chosen
