"""A generated graph as data, which can be stored, varied and built again."""

import msgspec


class RecipeStep(msgspec.Struct, frozen=True, array_like=True):
    """An operator or a pattern. Its seed makes its choices, but for those that are bent."""

    name: str
    seed: int
    # By a choice's number in the step, a number that selects another of its options.
    bends: dict[int, int] = {}


class Piece(msgspec.Struct, frozen=True, array_like=True):
    """Connected nodes of a user's model, by their places in its graph."""

    model_digest: str
    nodes: tuple[int, ...]


class GraphRecipe(msgspec.Struct, frozen=True, array_like=True):
    opset: int
    steps: tuple[RecipeStep, ...]
    piece: Piece | None = None


class Unfit(Exception):
    """These choices make no valid graph of a useful size."""
