"""`fix` doesn't narrow the range of inputs that the toolchain gets right."""

import json

import numpy as np
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_model

RKNN = ("-t", "rknn@2.5.0")
SHAPE = (1, 3, 224, 224)


@pytest.fixture
def fix(opmatrix, tmp_path):
    def run(build, *flags):
        g = Graph(13)
        save_model(finish(g, build(g)), tmp_path / "m.onnx")
        return opmatrix("fix", "m.onnx", *RKNN, "-o", "fixed.onnx", *flags)

    return run


def write_inputs(folder, shape, *sizes):
    folder.mkdir()
    for number, size in enumerate(sizes):
        values = np.random.default_rng(number).uniform(-size, size, shape)
        np.save(folder / f"{number}.npy", values.astype("f4"))


def test_a_fixed_pool_is_right_on_all_that_the_original_is(fix, opmatrix, tmp_path):
    done = fix(lambda g: g.GlobalLpPool(g.input(*SHAPE)))
    assert done.returncode == 0, done.stdout
    write_inputs(tmp_path / "sizes", SHAPE, 0.001, 2.6, 255)
    for model in ("m.onnx", "fixed.onnx"):
        checked = opmatrix("check", model, *RKNN, "--inputs", "sizes", "--no-locate", "--json")
        (result,) = json.loads(checked.stdout)["results"]
        assert (result["status"] in ("pass", "fallback"), result["error"] < 0.02) == (True, True)


def determinant(g, bounded=False):
    """Its only rewrite multiplies three values, and those products overflow before their sum."""
    x = g.input(4, 3, 3)
    return g.Det(g.Tanh(x) if bounded else x)


def test_a_rewrite_that_narrows_the_range_is_not_made(fix, tmp_path):
    done = fix(determinant)
    assert (done.returncode, (tmp_path / "fixed.onnx").exists()) == (1, False)
    assert "only the original is right on values of up to" in done.stdout


def test_it_is_made_where_the_graph_bounds_the_range(fix):
    done = fix(lambda g: determinant(g, bounded=True))
    assert (done.returncode, "your data" in done.stdout) == (0, False), done.stdout


@pytest.mark.parametrize(("sizes", "is_made"), [((1, 2), True), ((1, 2, 100), False)])
def test_it_is_made_where_all_of_the_users_data_does(fix, tmp_path, sizes, is_made):
    """The squares of 100 are still numbers in fp16, but not those of a few times as much."""
    write_inputs(tmp_path / "data", (1, 3, 16, 16), *sizes)
    done = fix(lambda g: g.GlobalLpPool(g.input(1, 3, 16, 16)), "--inputs", "data")
    changed = done.stdout.partition("Changed:")[2].partition("\n\n")[0]
    assert ("your data" in changed, "their largest" in changed) == (is_made, not is_made), changed
