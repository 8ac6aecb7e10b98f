"""Chooses the next graph to try: of several, the one that is most likely to show something new."""

import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from opmatrix.graphs.editing.intermediates import Runner
from opmatrix.graphs.generator.drawing import Generator
from opmatrix.graphs.generator.sketch import Unfit
from opmatrix.graphs.generator.soundness import TAME, WITHIN_FP16, is_sound
from opmatrix.graphs.generator.traits import traits_of
from opmatrix.records.case import Sample
from opmatrix.searches.fuzz.memory import ColumnMemory

# Drawing takes milliseconds, so the slower the toolchain, the more graphs compete for each try.
_SECONDS_FOR_A_RIVAL, _MOST_RIVALS = 0.04, 20


@dataclass(frozen=True)
class GraphToTry:
    sample: Sample
    traits: frozenset[str] = frozenset()
    # It holds the user's weights or inputs, and so is private.
    has_piece: bool = False


# It may give None, and is then asked again.
Supply = Callable[[ColumnMemory], GraphToTry | None]


def generated(generator: Generator, run: Runner, stream: str) -> Supply:
    """`stream` seeds it, and a hunt that goes on begins where that stream was left."""

    def supply(memory: ColumnMemory) -> GraphToTry | None:
        number = memory.drawn[stream] = memory.drawn.get(stream, 0) + 1
        chance, rivals = random.Random(f"{stream} {number}"), []
        seconds = memory.usual_seconds
        for _ in range(min(max(round(seconds / _SECONDS_FOR_A_RIVAL), 2), _MOST_RIVALS)):
            with suppress(Unfit):
                recipe = generator.draw(chance)
                sample = recipe.build()
                traits = frozenset(traits_of(sample.proto))
                if chance.random() < memory.chance_to_try(traits):
                    rivals.append(GraphToTry(sample, traits, recipe.has_piece))
        for best in sorted(rivals, key=lambda each: -memory.novelty(each.traits)):
            if is_sound(best.sample, run, WITHIN_FP16 if best.has_piece else TAME):
                return best
        return None

    return supply
