"""What the tests of `fix` share."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

FAKE = ["--toolchain-dir", str(Path(__file__).parents[1] / "fakes" / "sizes")]


def on(version):
    return [*FAKE, "-t", f"sizes@{version}"]


def assert_same_model(folder):
    old, new = (onnx.load(folder / name) for name in ("model.onnx", "fixed.onnx"))
    onnx.checker.check_model(new, full_check=True)
    assert (new.graph.input, new.graph.output) == (old.graph.input, old.graph.output)
    inputs = dict(np.load(folder / "fixed.npz"))
    runs = (
        onnxruntime.InferenceSession(m.SerializeToString()).run(None, inputs) for m in (new, old)
    )
    for actual, expected in zip(*runs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)


def large_pool(g, x=None):
    return g.AveragePool(x or g.input(1, 2, 41, 41), kernel_shape=[41, 41])


def power(g):
    return g.Pow(g.const(2.0), g.input(1, 4))
