"""From nodes that show a fault to the fewest of them that still do."""

from collections.abc import Callable, Collection, Sequence

from opmatrix.graphs.reading.wiring import Wiring

Fails = Callable[[Sequence[int]], bool]
# Is given sets of nodes that may be asked about next, the likeliest first, to try some at once.
LookAhead = Callable[[list[list[int]]], None]


def narrow(
    wiring: Wiring,
    nodes: Sequence[int],
    fails: Fails,
    without: Collection[int] = (),
    look_ahead: LookAhead = lambda guesses: None,
) -> list[int]:
    """`nodes` are in order, and fail together with their static nodes, less those in `without`.

    The answer was seen to fail, unless it is all of them, and needs each of its nodes. A pattern
    of neighbours in n nodes takes about log2(n) + 4 tries, some of which `fails` has seen before.
    """

    def fails_whole(some: Sequence[int]) -> bool:
        return fails(wiring.with_static(some, without))

    def guess(counts: list[int]) -> None:
        look_ahead([wiring.with_static(nodes[:count], without) for count in counts])

    # The shortest failing start of the model ends in a node that the fault needs.
    end = bisect(0, len(nodes), lambda count: fails_whole(nodes[:count]), guess)
    last = nodes[end - 1]
    # Its partners are most likely next to it.
    near = wiring.nearest_first(last, nodes[: end - 1])
    count = 0
    while not fails_whole([last, *near[:count]]):
        if count >= len(near):
            return wiring.with_static(nodes, without)  # Any cut at all loses the fault.
        count = 2 * count or 1
    found = _drop_runs(wiring.in_order([last, *near[:count]]), fails_whole)

    supported = wiring.with_static(found, without)
    if len(supported) == len(found) or fails(found):
        return found
    return _drop_runs(supported, fails)


def bisect(
    passing: int,
    failing: int,
    fails: Callable[[int], bool],
    guess: Callable[[list[int]], None] = lambda _: None,
) -> int:
    while failing - passing > 1:
        middle = (passing + failing) // 2
        guess([middle, *{(passing + middle) // 2, (middle + failing) // 2} - {passing, middle}])
        passing, failing = (passing, middle) if fails(middle) else (middle, failing)
    return failing


def _drop_runs(nodes: list[int], fails: Fails) -> list[int]:
    """Delta debugging: leave out ever shorter runs, until no single node can go."""
    run = len(nodes) // 2
    while run:
        before, end = len(nodes), len(nodes)
        while end > 0:
            start = max(end - run, 0)
            if (rest := nodes[:start] + nodes[end:]) and fails(rest):
                nodes = rest
            end = start
        run = run // 2 or int(1 < len(nodes) < before)
    return nodes
