import random
from collections import Counter
from contextlib import suppress

import msgspec
import numpy as np
import onnx
import pytest

from opmatrix.executors.runtime import ReferenceFailure
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.generator.drawing import FREE_STEPS, PATTERNS, Generator
from opmatrix.graphs.generator.pieces import PieceSource
from opmatrix.graphs.generator.recipe import GraphRecipe, Piece, RecipeStep, Unfit
from opmatrix.graphs.generator.soundness import is_sound
from support.patterns import graph_of, network, operators_of


@pytest.fixture(scope="module")
def run(runtime):
    def on_onnxruntime(sample):
        with suppress(ReferenceFailure):
            return runtime.run("onnxruntime", sample)

    return on_onnxruntime


def drawn(make, count):
    for seed in range(count):
        with suppress(Unfit):
            yield make(random.Random(seed))


def test_graphs_are_valid_small_and_mostly_sound(run):
    graphs = list(drawn(Generator(19).fresh, 400))
    for each in graphs:
        onnx.checker.check_model(each.sample.model, full_check=True)
        assert 2 <= len(operators_of(each.sample)) <= 12
        assert each.recipe.opset <= 19
    assert sum(is_sound(each.sample, run) for each in graphs) > 0.8 * len(graphs) > 200
    assert len({name for each in graphs for name in operators_of(each.sample)}) > 65


def test_no_axis_is_named_from_the_end_before_opset_11():
    def least_axes(opset):
        def make(chance):
            step = RecipeStep(chance.choice(["softmax", "reduction"]), chance.getrandbits(32))
            return Generator(None).build(GraphRecipe(opset, (step, RecipeStep("activation", 1))))

        nodes = [node for each in drawn(make, 40) for node in graph_of(each.sample).node]
        given = [each for node in nodes for each in node.attribute if each.name in ("axis", "axes")]
        return min(min(each.ints or [each.i]) for each in given)

    assert least_axes(10) == 0 > least_axes(11)


@pytest.mark.parametrize("name", sorted({each.__name__ for each in (*FREE_STEPS, *PATTERNS)}))
def test_every_step_makes_sound_graphs(name, run):
    def make(chance):
        steps = RecipeStep(name, chance.getrandbits(32)), RecipeStep("sign_change", 1)
        return Generator(None).build(GraphRecipe(18, steps))

    assert any(is_sound(each.sample, run) for each in drawn(make, 20))


@pytest.mark.parametrize(
    ("step", "why"),
    [
        pytest.param(RecipeStep("clip", 88), OverflowError, id="a uint8 of -1"),
        pytest.param(RecipeStep("constant_chain", 0, {1: 0}), IndexError, id="no channels"),
    ],
)
def test_a_step_that_does_not_fit_its_value_makes_a_recipe_unfit(step, why):
    with pytest.raises(Unfit) as raised:
        Generator(None).build(GraphRecipe(13, (step,)))
    assert isinstance(raised.value.__context__, why)


def test_a_seed_and_a_stored_recipe_give_the_same_graph_again():
    first, again = (list(drawn(Generator(None).fresh, 40)) for _ in range(2))
    assert [each.sample.model for each in first] == [each.sample.model for each in again]
    for each in first:
        stored = msgspec.json.decode(msgspec.json.encode(each.recipe), type=GraphRecipe)
        rebuilt = Generator(None).build(stored).sample
        assert rebuilt.model == each.sample.model
        assert all(np.array_equal(rebuilt.inputs[n], v) for n, v in each.sample.inputs.items())


def test_a_pattern_is_bent_in_each_of_the_ways_that_break_fusions():
    def bent(site, value):
        recipe = GraphRecipe(17, (RecipeStep("spelled_norm", 3, {site: value}),))
        return graph_of(Generator(None).build(recipe).sample)

    usual, seen = bent(-1, 0), set()
    constants = {each.name: each.dims for each in usual.initializer}
    for site, value in ((site, value) for site in range(60) for value in range(6)):
        with suppress(Unfit):
            graph = bent(site, value)
            pairs = list(zip(graph.node, usual.node, strict=False))
            has_same_nodes = [n.op_type for n in graph.node] == [n.op_type for n in usual.node]
            ways = {
                "other side": any(
                    a.input != b.input and a.input == b.input[::-1] for a, b in pairs
                ),
                "axis": has_same_nodes and any(a.attribute != b.attribute for a, b in pairs),
                "rank": len(graph.input[0].type.tensor_type.shape.dim) in (2, 5),
                "broadcast": any(constants.get(c.name) == [] != c.dims for c in graph.initializer),
                "second consumer": len(graph.node) > len(usual.node) and len(graph.output) > 1,
                "inner output": has_same_nodes and len(graph.output) > 1,
            }
            seen.update(way for way, is_so in ways.items() if is_so)
    assert len(seen) == 6, seen


def test_a_variation_differs_from_its_recipe():
    generator = Generator(None)
    first, second = list(drawn(generator.fresh, 5))[:2]
    varied = list(drawn(lambda chance: generator.varied(first.recipe, second.recipe, chance), 60))
    assert len({each.sample.model for each in varied}) > 20


def test_pieces_of_a_model_keep_its_operators_and_weights(run):
    whole = network(20)
    generator = Generator(None, [PieceSource(whole, run)])
    pieces = [each for each in drawn(generator.fresh, 80) if each.recipe.piece]
    weights = {each.raw_data for each in graph_of(whole).initializer}
    own = [each for each in pieces if len(each.recipe.steps) == 1]
    counts = Counter(name for each in own for name in operators_of(each.sample))
    assert set(operators_of(whole)) <= set(counts)
    assert any(t.raw_data in weights for each in own for t in graph_of(each.sample).initializer)
    assert sum(is_sound(each.sample, run) for each in pieces) > 30


@pytest.mark.parametrize(
    "recipe",
    [
        GraphRecipe(13, (RecipeStep("gone", 1),)),
        GraphRecipe(13, (RecipeStep("piece", 1),), Piece("other", (0, 1))),
    ],
)
def test_a_stored_recipe_whose_step_or_model_is_gone_is_unfit(recipe):
    with pytest.raises(Unfit):
        Generator(None).build(recipe)


@pytest.mark.parametrize(
    ("build", "sound"),
    [
        (lambda g: g.Tanh(g.Exp(g.input(4))), True),
        (lambda g: g.Tanh(g.Exp(g.input(4, low=20, high=30))), False),
        (lambda g: g.Sigmoid(g.Log(g.input(4, low=-2, high=-1))), False),
        (lambda g: g.Mul(g.Mul(g.input(4), 1e-6), 1e6), False),
    ],
)
def test_an_inner_tensor_out_of_range_is_unsound(build, sound, run):
    g = Graph(13)
    assert is_sound(finish(g, build(g)), run) is sound
