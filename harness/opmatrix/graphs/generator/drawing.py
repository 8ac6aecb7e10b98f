"""Draws the steps of a graph, bends some of them, and builds it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx

from opmatrix.graphs.builder import finish
from opmatrix.graphs.editing.draft import Draft
from opmatrix.graphs.generator import (
    image_patterns,
    layout_steps,
    pointwise_steps,
    rare_steps,
    sequence_patterns,
    summing_steps,
    window_steps,
)
from opmatrix.graphs.generator.pieces import PieceSource
from opmatrix.graphs.generator.sketch import Bend, Maker, Sketch, Unfit
from opmatrix.graphs.reading.nodes import REJECTIONS
from opmatrix.records.case import Sample

# A maker that stands here several times is drawn that much more often.
FREE_STEPS = (
    *pointwise_steps.STEPS,
    *window_steps.STEPS,
    *layout_steps.STEPS,
    *summing_steps.STEPS,
    *rare_steps.STEPS,
)
PATTERNS = (*image_patterns.PATTERNS, *sequence_patterns.PATTERNS)
# How often each is drawn.
_OPSETS = {9: 1, 10: 1, 11: 2, 12: 2, 13: 4, 14: 1, 15: 1, 16: 1, 17: 4, 18: 2, 19: 2, 20: 1, 21: 1}
_MOST_ELEMENTS, _MOST_ELEMENTS_OF_A_PIECE = 1 << 18, 1 << 22
_SHARE_OF_PIECES, _SHARE_OF_PATTERNS = 0.75, 0.4
# Each small count of options divides it, so all of them are as likely.
_OPTIONS = 5040


@dataclass(frozen=True)
class RecipeStep:
    """An operator, a pattern or a piece of a model. Its seed makes its choices."""

    maker: Maker
    seed: int
    bend: Bend | None = None


@dataclass(frozen=True)
class GraphRecipe:
    opset: int
    steps: tuple[RecipeStep, ...]
    has_piece: bool = False

    def build(self) -> Sample:
        sketch, _ = self._sketch()
        try:
            draft = Draft.of(finish(sketch.graph, sketch.outputs))
        except (*REJECTIONS, ValueError):
            raise Unfit from None
        draft.prune()
        if len(draft.model.graph.node) < 2 or not draft.inputs:
            raise Unfit
        return draft.sample()

    def bent(self, places: Sequence[int], chance: random.Random) -> "GraphRecipe":
        """With one usual choice changed in each of these steps."""
        steps, counts = list(self.steps), self._sketch()[1] if places else []
        for at in places:
            bend = Bend(chance.randrange(counts[at]), chance.randrange(_OPTIONS))
            steps[at] = replace(steps[at], bend=bend)
        return replace(self, steps=tuple(steps))

    def _sketch(self) -> tuple[Sketch, list[int]]:
        """Also how many usual choices each step made."""
        sketch = Sketch(self.opset, _MOST_ELEMENTS_OF_A_PIECE if self.has_piece else _MOST_ELEMENTS)
        counts = []
        for step in self.steps:
            sketch.begin(step.seed, step.bend)
            try:
                sketch.current = step.maker(sketch)
            # A bend may leave a value too few axes for the step, or a constant too large a value.
            except (*REJECTIONS, onnx.defs.SchemaError, ValueError, IndexError, OverflowError):
                raise Unfit from None
            counts.append(sketch.usual_choices)
        return sketch, counts


class Generator:
    def __init__(self, highest_opset: int | None, models: Sequence[PieceSource] = ()) -> None:
        self._opsets = {
            opset: weight for opset, weight in _OPSETS.items() if opset <= (highest_opset or opset)
        }
        self._models = models

    def draw(self, chance: random.Random) -> GraphRecipe:
        """This and the recipe's `build` raise `Unfit` where chance gave no valid graph."""
        (opset,) = chance.choices(list(self._opsets), list(self._opsets.values()))
        if self._models and chance.random() < _SHARE_OF_PIECES:
            model = chance.choice(self._models)
            after = _free_steps(chance, chance.choice((0, 0, 0, 1)))
            recipe = GraphRecipe(model.opset, (_step(chance, model.draw(chance)), *after), True)
            return recipe.bent([0] * chance.choice((0, 1, 1, 1)), chance)
        if chance.random() < _SHARE_OF_PATTERNS:
            before, after = (_free_steps(chance, chance.choice((0, 0, 1))) for _ in range(2))
            recipe = GraphRecipe(opset, (*before, _step(chance, chance.choice(PATTERNS)), *after))
            return recipe.bent([len(before)], chance)
        steps = _free_steps(chance, chance.choice((2, 2, 3, 3, 4, 5)))
        places = [at for at in range(len(steps)) if chance.random() < 0.5]
        return GraphRecipe(opset, tuple(steps)).bent(places, chance)


def _step(chance: random.Random, maker: Maker) -> RecipeStep:
    return RecipeStep(maker, chance.getrandbits(32))


def _free_steps(chance: random.Random, count: int) -> list[RecipeStep]:
    return [_step(chance, chance.choice(FREE_STEPS)) for _ in range(count)]
