"""The runner for Rockchip's boards, on the real toolkit's file and a stand-in for the runtime."""

import json
import os
import sys
from pathlib import Path

import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.files import save_sample

LITE2 = Path(__file__).parents[1] / "fakes/vendors/lite2"
ON_THE_BOARD = {
    "PYTHONPATH": f"{LITE2}:{os.environ.get('PYTHONPATH', '')}",
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
}


@pytest.fixture
def on_board(opmatrix, tmp_path):
    def check(*flags, **variables):
        g = Graph(13)
        g.input(1, 2)  # The toolkit drops it.
        save_sample(finish(g, g.Relu(g.input(1, 3, 4, 5))), tmp_path / "model.onnx")
        flags = ("-t", "rknn@2.5.0", "--device", "local", "--no-locate", "--json", *flags)
        done = opmatrix("check", "model.onnx", *flags, env=ON_THE_BOARD | variables)
        return json.loads(done.stdout)["results"][-1]

    return check


def test_it_is_fed_as_nhwc_and_says_that_it_is_untried(on_board):
    result = on_board()
    assert (result["status"], result["ran_on"]["driver"]) == ("pass", "0.9.8")
    assert result["ran_on"]["runtime"].endswith("older than the toolkit")
    assert "untried on a board" in result["message"]


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        ("Invalid RKNN model version 6", "unavailable", "librknnrt.so is older than the toolkit"),
        ("unsupport cpu Transpose op", "error", "init_runtime failed: unsupport cpu Transpose op"),
    ],
)
def test_only_a_failure_that_is_not_the_boards_is_a_fault(on_board, failure, status, words):
    result = on_board(LITE_FAILURE=failure)
    assert result["status"] == status
    assert words in result["message"]
