"""Keeps the most harmful layers in higher precision: more each time, then as few as will do."""

from collections.abc import Callable
from dataclasses import replace

from opmatrix.records.words import first_few
from opmatrix.searches.fix.candidate import ModelChange
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.order import works
from opmatrix.searches.shared.layers import NoLayers, measure_layers
from opmatrix.searches.shared.narrow import bisect

_NAMED_NODES = 6


def run(focus: Focus) -> None:
    search, base, result = focus.search, focus.base, focus.result
    option = search.evaluator.toolchains[result.toolchain].manifest.tuning.precise_tensors
    if not option or result.precision != "int8" or option in result.options:
        return
    try:
        layers = measure_layers(search.evaluator, focus.case, result, search.budget.go_on).layers
    except NoLayers:
        return
    # All of a toolchain's columns get the option, so it must be enough for each that was measured.
    served = [n for n in base.accuracies if base.results[n].toolchain == result.toolchain]

    def is_enough(count: int) -> bool:
        search.budget.go_on(f"trying {count} of {len(layers)} layers in higher precision")
        ordered = sorted(layers[:count], key=lambda layer: layer.node)
        tensors = (name for layer in ordered for name in (*layer.fused_tensors, layer.tensor))
        labels = tuple(layer.label for layer in ordered)
        change = ModelChange(None, None, f"higher precision for {first_few(labels, _NAMED_NODES)}")
        new = base.with_options(result.toolchain, {option: list(dict.fromkeys(tensors))})
        new = replace(new, changes=(*base.changes, change))
        judged = focus.offer(replace(new, precise_nodes=(*base.precise_nodes, *labels)))
        return judged is not None and all(works(judged.verdicts[n]) for n in served)

    _fewest(is_enough, len(layers))


def _fewest(is_enough: Callable[[int], bool], most: int) -> None:
    """Each try is a build, so it ends within an eighth of the fewest."""
    too_few, count = 0, 1
    while not is_enough(count):
        if count >= most:
            return
        too_few, count = count, min(count * (4 if count < 16 else 2), most)
    step = max(count // 8, 1)
    bisect(too_few // step, -(-count // step), lambda steps: is_enough(steps * step))
