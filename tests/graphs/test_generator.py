import random
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from opmatrix.executors.runtime import ReferenceFailure
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.generator.drawing import (
    FREE_STEPS,
    PATTERNS,
    Generator,
    GraphRecipe,
    RecipeStep,
)
from opmatrix.graphs.generator.pieces import PieceSource
from opmatrix.graphs.generator.sketch import Bend, Unfit
from opmatrix.graphs.generator.soundness import is_sound
from support.patterns import graph_of, network, operators_of

MAKERS = {maker.__name__: maker for maker in (*FREE_STEPS, *PATTERNS)}


def step_named(name, seed, bend=None):
    return RecipeStep(MAKERS[name], seed, bend)


@pytest.fixture(scope="module")
def run(runtime):
    def on_onnxruntime(sample):
        with suppress(ReferenceFailure):
            return runtime.run("onnxruntime", sample)

    return on_onnxruntime


def drawn(make, count):
    for seed in range(count):
        with suppress(Unfit):
            recipe = make(random.Random(seed))
            yield SimpleNamespace(recipe=recipe, sample=recipe.build())


def test_graphs_are_valid_small_and_mostly_sound(run):
    graphs = list(drawn(Generator(19).draw, 400))
    for each in graphs:
        onnx.checker.check_model(each.sample.model, full_check=True)
        assert 2 <= len(operators_of(each.sample)) <= 12
        assert each.recipe.opset <= 19
    assert sum(is_sound(each.sample, run) for each in graphs) > 0.8 * len(graphs) > 200
    assert len({name for each in graphs for name in operators_of(each.sample)}) > 65


def test_no_axis_is_named_from_the_end_before_opset_11():
    def least_axes(opset):
        def make(chance):
            step = step_named(chance.choice(["softmax", "reduction"]), chance.getrandbits(32))
            return GraphRecipe(opset, (step, step_named("activation", 1)))

        nodes = [node for each in drawn(make, 40) for node in graph_of(each.sample).node]
        given = [each for node in nodes for each in node.attribute if each.name in ("axis", "axes")]
        return min(min(each.ints or [each.i]) for each in given)

    assert least_axes(10) == 0 > least_axes(11)


@pytest.mark.parametrize("name", sorted(MAKERS))
def test_every_step_makes_sound_graphs(name, run):
    def make(chance):
        steps = step_named(name, chance.getrandbits(32)), step_named("sign_change", 1)
        return GraphRecipe(18, steps)

    assert any(is_sound(each.sample, run) for each in drawn(make, 20))


@pytest.mark.parametrize(
    ("step", "why"),
    [
        pytest.param(step_named("clip", 434), OverflowError, id="a uint8 of -1"),
        pytest.param(step_named("constant_chain", 1, Bend(0, 0)), IndexError, id="no channels"),
    ],
)
def test_a_step_that_does_not_fit_its_value_makes_a_recipe_unfit(step, why):
    with pytest.raises(Unfit) as raised:
        GraphRecipe(13, (step,)).build()
    assert isinstance(raised.value.__context__, why)


def test_a_seed_gives_the_same_graph_again():
    first, again = (list(drawn(Generator(None).draw, 40)) for _ in range(2))
    assert len(first) > 20
    for one, other in zip(first, again, strict=True):
        assert one.sample.model == other.sample.model
        assert all(np.array_equal(other.sample.inputs[n], v) for n, v in one.sample.inputs.items())


def test_a_pattern_is_bent_in_each_of_the_ways_that_break_fusions():
    def bent(site, value):
        recipe = GraphRecipe(17, (step_named("spelled_norm", 3, Bend(site, value)),))
        return graph_of(recipe.build())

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


def test_pieces_of_a_model_keep_its_operators_and_weights(run):
    whole = network(20)
    generator = Generator(None, [PieceSource(whole, run)])
    pieces = [each for each in drawn(generator.draw, 80) if each.recipe.has_piece]
    weights = {each.raw_data for each in graph_of(whole).initializer}
    own = [each for each in pieces if len(each.recipe.steps) == 1]
    counts = Counter(name for each in own for name in operators_of(each.sample))
    assert set(operators_of(whole)) <= set(counts)
    assert any(t.raw_data in weights for each in own for t in graph_of(each.sample).initializer)
    assert sum(is_sound(each.sample, run) for each in pieces) > 30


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


def test_a_conv_whose_weights_a_bend_has_squeezed_is_unsound(run):
    g = Graph(11)
    window = {"kernel_shape": [1, 1], "dilations": [1, 1]}
    assert not is_sound(finish(g, g.Conv(g.input(1, 4, 6, 6), g.weight(8, 4), **window)), run)
