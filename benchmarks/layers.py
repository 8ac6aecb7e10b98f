"""Plants a loss at 20 seeded places of a 100-node network, and asks `--layers` for each.

On rknn in int8, a node's output gets one outlier, which takes the steps from all its other values.
On a fake toolchain, with no dump of its own, a node's output is rounded to steps of a half.
"""

import random
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.case import Cell
from opmatrix.searches.shared.layers import measure_layers
from support.patterns import case_of, graph_of, network

LOSSY = Path(__file__).parents[1] / "tests" / "fakes" / "lossy"


def with_outlier(place):
    """Twenty residual blocks of five nodes. One Add gives a ninth channel, which the next layer
    doesn't read, a value of 300."""
    g = Graph(13)
    x = g.input(1, 8, 8, 8)
    for block in range(20):
        wide = g.Tanh(g.Conv(x, g.weight(9, 8, 3, 3), pads=[1] * 4))
        offsets = np.random.default_rng(block).normal(0, 0.1, (1, 9, 8, 8)).astype("f4")
        offsets[0, 8, 0, 0] = 300 if block == place else 0
        weights = np.random.default_rng(block).normal(0, 0.15, (8, 9, 1, 1)).astype("f4")
        weights[:, 8] = 0
        x = g.Add(g.Conv(g.Add(wide, offsets), weights), x)
    return finish(g, x)


def first_ranked(evaluator, sample):
    case = case_of(sample)
    result = evaluator.evaluate(Cell(case, *evaluator.columns()))
    return measure_layers(evaluator, case, result, lambda text: None).layers[0].node


def main():
    found = 0
    with Evaluator(Options(toolchains=("rknn@2.3.2",), precisions=("int8",))) as evaluator:
        for block in range(20):
            found += first_ranked(evaluator, with_outlier(block)) == 5 * block + 2
    print(f"rknn: {found} of 20")
    sample, found = network(100), 0
    for node in random.Random(0).sample(range(100), 20):
        coarse = {"coarse": graph_of(sample).node[node].output[0]}
        options = Options(
            toolchains=("lossy",), toolchain_dirs=(str(LOSSY),), vendor_options=coarse
        )
        with Evaluator(options) as evaluator:
            found += first_ranked(evaluator, sample) == node
    print(f"the fake: {found} of 20")


if __name__ == "__main__":
    main()
