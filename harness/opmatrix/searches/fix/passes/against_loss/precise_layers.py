"""Keeps layers in higher precision. The reference ranks them, and a few builds find how many."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from opmatrix.records.words import first_few
from opmatrix.searches.fix.accuracy.harm import HarmEstimate
from opmatrix.searches.fix.accuracy.meter import SAFE_HEADROOM
from opmatrix.searches.fix.accuracy.plans import PrecisionPlan, plans, unit_costs
from opmatrix.searches.fix.candidate import FixCandidate, ModelChange
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.order import is_lost, works

_NAMED_NODES = 6
_MOST_BUILDS = 5
# Of the cost of keeping all layers precise: a smaller saving is not worth another build.
_WORTH_A_BUILD = 0.08
# After a build that falls short, the next leaves at most this share of its harm.
_LEAST_STEP = 0.5


def run(focus: Focus) -> None:
    result, tuning = focus.result, focus.toolchain.manifest.tuning
    if result.precision != "int8":
        return
    option = tuning.precise_tensors
    # The user's own list stands.
    if option and (focus.base.precise_nodes or option not in result.options) and focus.estimate:
        _search(focus, focus.estimate, option)
    if is_lost(focus.search.best.verdicts[focus.position]):
        replace(focus, base=replace(focus.base, precise_share=1)).offer_options(tuning.widening)


def _search(focus: Focus, estimate: HarmEstimate, option: str) -> None:
    base, toolchain, units = focus.base, focus.result.toolchain, estimate.units
    # All of a toolchain's columns get the option, so it must be enough for each that was measured.
    served = [n for n in base.accuracies if base.results[n].toolchain == toolchain]
    if focus.position not in served:
        return
    in_fp16 = focus.search.in_fp16(focus.position)
    cycles = [each.node_cycles for each in (base.accuracies[focus.position], in_fp16) if each]
    costs = unit_costs(units, focus.cutter.labels, *([] if base.precise_nodes else cycles))
    ladder = plans(costs, estimate.harms)
    work = sum(each.multiplications for each in units.all)
    unjudged = len(focus.search.repair.unjudged)

    def headroom(built: FixCandidate | None) -> float | None:
        verdicts = [built.verdicts[n] for n in served] if built else []
        if not built or not all(works(each) or is_lost(each) for each in verdicts):
            return None
        least = min(built.accuracies[n].guiding.headroom for n in built.accuracies if n in served)
        return least if all(map(works, verdicts)) else min(least, 0.9)

    def build(plan: PrecisionPlan) -> float | None:
        if focus.search.repair.unjudged[unjudged:]:
            return None  # More precise layers would only slow the simulator further.
        nodes = units.nodes(plan.units)
        text = f"higher precision for {len(nodes)} of {len(units.of_node)} nodes"
        focus.search.budget.go_on(f"trying {text}")
        tensors = [name for index in nodes for name in focus.cutter.wiring.writes[index]]
        labels = tuple(focus.cutter.labels[index] for index in nodes)
        change = ModelChange(None, None, f"{text}: {first_few(labels, _NAMED_NODES)}")
        earlier = base.changes[:-1] if base.precise_nodes else base.changes
        share = sum(units.all[n].multiplications for n in plan.units) / work if work else plan.cost
        new = replace(
            base.with_options(toolchain, {option: tensors}),
            changes=(*earlier, change),
            precise_nodes=labels,
            precise_share=share,
        )
        return headroom(replace(focus, base=replace(base, changes=earlier)).offer(new))

    counts = (len(units.nodes(each.units)) for each in ladder)
    start = sum(count <= len(base.precise_nodes) for count in counts) - 1
    climb(ladder[start:], headroom(base) or 0, build)


def climb(
    ladder: Sequence[PrecisionPlan], headroom: float, build: Callable[[PrecisionPlan], float | None]
) -> None:
    """`headroom` is that of the first plan, which falls short. Harm is a square of the error, so
    each build's headroom tells how much harm the next may leave. None is a build that failed."""
    short, enough, last, power = 0, len(ladder), 0, 2
    for left in reversed(range(_MOST_BUILDS)):
        between = range(short + 1, enough)
        wanted = ladder[last].harm * (headroom / SAFE_HEADROOM) ** power
        if last == short:
            wanted = min(wanted, _LEAST_STEP * ladder[last].harm)
        step = next((n for n in between if ladder[n].harm <= wanted), enough - 1)
        if enough == len(ladder):
            step = step if left else enough - 1
        elif between:
            # Where the estimate points past what is known to be enough, halve the gap.
            middle = (ladder[short].cost + ladder[enough].cost) / 2
            if last == short and step == enough - 1:
                step = min(between, key=lambda n: abs(ladder[n].cost - middle))
            if ladder[enough].cost - ladder[step].cost < _WORTH_A_BUILD:
                return
        if not between:
            return
        found, last = build(ladder[step]), step
        headroom = SAFE_HEADROOM if found is None else found
        if found is not None and found >= SAFE_HEADROOM:
            enough = step
        else:
            # Each build that falls short shows that the estimate is too hopeful.
            short, power = step, power + bool(short)
