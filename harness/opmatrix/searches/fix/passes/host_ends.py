"""Moves the faulty nodes to the host, so that the chip keeps the most arithmetic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opmatrix.graphs.editing.cut import Cutter
from opmatrix.graphs.editing.division import multiplications
from opmatrix.searches.fix.candidate import HostNodes
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.order import works
from opmatrix.searches.fix.split import host_parts

# A node on the CPU works already, so it may take only this share of the rest along to the host.
_MOST_FOR_A_FALLBACK = 0.01


def run(focus: Focus) -> None:
    search, base, is_failing = focus.search, focus.base, not works(focus.result)
    places = [[focus.cutter.wiring.writes[index][0] for index in each] for each in focus.places]
    host = _more_on_host(Cutter(base.sample, focus.trials.reference), base.host, places, is_failing)
    if host and not search.may_split:
        search.repair.split_may_help = True
    elif host and search.is_new(host):
        search.budget.go_on("trying a head or a tail on the host")
        focus.offer(replace(base, host=host), prepares=is_failing)


def _more_on_host(
    cutter: Cutter, host: HostNodes, places: Iterable[Sequence[str]], is_failing: bool
) -> HostNodes | None:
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

    def cost(some: HostNodes) -> float:
        """The work that the chip could have done."""
        on_host = set.union(*host_parts(cutter, some))
        return (
            sum(work.get(index, 0) for index in on_host - faulty)
            if work.keys() - on_host
            else math.inf
        )

    most = math.inf if is_failing else cost(host) + _MOST_FOR_A_FALLBACK * sum(work.values())
    plans = []
    # Two places may each be nearer its own end, and yet cost less on one side together.
    for sides in ("both", "head", "tail"):
        plan, moved = host, 0
        for names in ends:
            options = []
            if sides != "tail":
                options.append(replace(plan, head=plan.head | {names[0]}))
            if sides != "head":
                options.append(replace(plan, tail=plan.tail | {names[-1]}))
            if cost(cheapest := min(options, key=cost)) < most:
                plan, moved = cheapest, moved + 1
        plans.append((-moved, cost(plan), plan))
    best = min(plans, key=lambda each: each[:2])[2]
    return None if best == host else best
