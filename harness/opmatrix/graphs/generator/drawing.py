"""Draws recipes, varies them, and builds their graphs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import onnx

from opmatrix.graphs.builder import finish
from opmatrix.graphs.draft import REJECTIONS, Draft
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
from opmatrix.graphs.generator.recipe import GraphRecipe, RecipeStep, Unfit
from opmatrix.graphs.generator.sketch import Maker, Sketch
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
_MAKERS: dict[str, Maker] = {maker.__name__: maker for maker in (*FREE_STEPS, *PATTERNS)}
_PIECE = "piece"
_OPSETS = (
    9,
    10,
    11,
    11,
    12,
    12,
    13,
    13,
    13,
    13,
    14,
    15,
    16,
    17,
    17,
    17,
    17,
    18,
    18,
    19,
    19,
    20,
    21,
)
_MOST_ELEMENTS, _MOST_ELEMENTS_OF_A_PIECE = 1 << 18, 1 << 22
_SHARE_OF_PIECES, _SHARE_OF_PATTERNS = 0.75, 0.4


@dataclass(frozen=True)
class Drawn:
    recipe: GraphRecipe
    sample: Sample


class Generator:
    """Each method raises `Unfit` where chance gave no valid graph: then ask again."""

    def __init__(self, highest_opset: int | None, models: Sequence[PieceSource] = ()) -> None:
        self._opsets = [each for each in _OPSETS if each <= (highest_opset or each)]
        self._models = {model.digest: model for model in models}

    def fresh(self, chance: random.Random) -> Drawn:
        opset = chance.choice(self._opsets)
        if self._models and chance.random() < _SHARE_OF_PIECES:
            model = chance.choice(list(self._models.values()))
            steps = [_step(chance, _PIECE), *_free_steps(chance, chance.choice((0, 0, 0, 1)))]
            recipe, bent = GraphRecipe(model.opset, tuple(steps), model.draw(chance)), [0]
            bent *= chance.choice((0, 1, 1, 1))
        elif chance.random() < _SHARE_OF_PATTERNS:
            before, after = (_free_steps(chance, chance.choice((0, 0, 1))) for _ in range(2))
            steps = [*before, _step(chance, chance.choice(PATTERNS).__name__), *after]
            recipe, bent = GraphRecipe(opset, tuple(steps)), [len(before)]
        else:
            steps = _free_steps(chance, chance.choice((2, 2, 3, 3, 4, 5)))
            recipe = GraphRecipe(opset, tuple(steps))
            bent = [at for at in range(len(steps)) if chance.random() < 0.5]
        return self.build(self._bent(recipe, bent, chance, only_usual=True))

    def varied(self, recipe: GraphRecipe, other: GraphRecipe, chance: random.Random) -> Drawn:
        """With one change, which may be a step of the other recipe."""
        steps, first = list(recipe.steps), int(recipe.piece is not None)
        at = chance.randrange(len(steps))
        match chance.choice(("bend", "bend", "choose", "choose", "add", "add", "swap", "borrow")):
            case "bend" | "choose" as change:
                return self.build(self._bent(recipe, [at], chance, change == "bend"))
            case "add":
                steps.insert(chance.randint(first, len(steps)), *_free_steps(chance, 1))
            case "swap" if at >= first:
                steps[at : at + 1] = _free_steps(chance, chance.choice((0, 1)))
            case _:
                steps.insert(chance.randint(first, len(steps)), other.steps[-1])
        return self.build(msgspec.structs.replace(recipe, steps=tuple(steps)))

    def build(self, recipe: GraphRecipe) -> Drawn:
        sketch, _ = self._sketch(recipe)
        try:
            draft = Draft.of(finish(sketch.graph, sketch.outputs))
        except (*REJECTIONS, ValueError):
            raise Unfit from None
        draft.prune()
        if len(draft.model.graph.node) < 2 or not draft.inputs:
            raise Unfit
        return Drawn(recipe, draft.sample())

    def _bent(
        self, recipe: GraphRecipe, places: Sequence[int], chance: random.Random, only_usual: bool
    ) -> GraphRecipe:
        """With one more choice changed in each of these steps."""
        steps, choices = list(recipe.steps), self._sketch(recipe)[1] if places else []
        for at in places:
            numbers = [n for n, is_usual in enumerate(choices[at]) if is_usual or not only_usual]
            bends = steps[at].bends | {chance.choice(numbers): chance.randrange(5040)}
            steps[at] = msgspec.structs.replace(steps[at], bends=bends)
        return msgspec.structs.replace(recipe, steps=tuple(steps))

    def _sketch(self, recipe: GraphRecipe) -> tuple[Sketch, list[list[bool]]]:
        """Also each step's choices. A stored recipe may name a step or a model that is gone."""
        piece = recipe.piece
        sketch = Sketch(recipe.opset, _MOST_ELEMENTS_OF_A_PIECE if piece else _MOST_ELEMENTS)
        choices = []
        for at, step in enumerate(recipe.steps):
            sketch.begin(step)
            try:
                if piece and at == 0 and piece.model_digest in self._models:
                    sketch.current = self._models[piece.model_digest].add_to(sketch, piece)
                elif step.name in _MAKERS:
                    sketch.current = _MAKERS[step.name](sketch)
                else:
                    raise Unfit
            # A bend may leave a value too few axes for the step, or a constant too large a value.
            except (*REJECTIONS, onnx.defs.SchemaError, ValueError, IndexError, OverflowError):
                raise Unfit from None
            choices.append(sketch.choices)
        return sketch, choices


def _step(chance: random.Random, name: str) -> RecipeStep:
    return RecipeStep(name, chance.getrandbits(32))


def _free_steps(chance: random.Random, count: int) -> list[RecipeStep]:
    return [_step(chance, chance.choice(FREE_STEPS).__name__) for _ in range(count)]
