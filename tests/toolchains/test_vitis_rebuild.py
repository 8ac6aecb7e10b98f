"""The Keras rebuild, in real TensorFlow, gives onnxruntime's numbers."""

import json
import os
import random
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from opmatrix import Unavailable
from opmatrix.catalog.cases.finding import find_cases
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from support.tensorflow_env import tensorflow_python
from support.vendors import FAKES, sample_of

# One worker makes the module's fixture, which takes most of a minute.
pytestmark = pytest.mark.xdist_group("vitis-rebuild")
VITIS = find_toolchains(Options())["vitis-ai"]


def conv(g, x, channels, size=3, stride=1, group=1):
    weights = g.weight(channels, x.shape[1] // group, size, size)
    return g.Conv(
        x, weights, g.weight(channels), strides=[stride] * 2, pads=[size // 2] * 4, group=group
    )


def norm(g, x):
    scale, bias, mean = (g.weight(x.shape[1]) for _ in range(3))
    return g.BatchNormalization(x, scale, bias, mean, g.const(np.full(x.shape[1], 0.7, "float32")))


def dense(g, x, units):
    return g.Gemm(x, g.weight(units, x.shape[1]), g.weight(units), transB=1, alpha=0.5, beta=2)


def resnet(g):
    x = g.Relu(norm(g, conv(g, g.input(2, 3, 32, 24), 8, size=7, stride=2)))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Relu(g.Add(x, norm(g, conv(g, x, 8))))
    return g.Softmax(dense(g, g.Flatten(g.GlobalAveragePool(x)), 5))


def mobilenet(g):
    x = g.Clip(conv(g, g.input(1, 4, 15, 16), 8, stride=2, group=4), 0, 6)
    gate = g.HardSigmoid(conv(g, g.ReduceMean(x, axes=[2, 3]), 8, size=1), alpha=1 / 6)
    return g.ReduceMean(g.HardSwish(g.Mul(gate, x)), axes=[-1, -2], keepdims=0)


def vgg(g):
    x = g.MaxPool(g.Relu(conv(g, g.input(1, 3, 9, 7), 4)), kernel_shape=[2, 2], strides=[2, 2])
    rows = g.Concat(g.Gather(g.Shape(x), [0]), [-1], axis=0)
    scores = dense(g, g.Dropout(g.Tanh(g.Flatten(g.Identity(x)))), 3)
    return scores, g.Reshape(g.GlobalMaxPool(x), rows)


def unet(g):
    x = g.input(1, 3, 8, 12)
    low = g.LeakyRelu(conv(g, x, 4, stride=2), alpha=0.1)
    learned = g.ConvTranspose(low, g.weight(4, 2, 4, 4), strides=[2, 2], pads=[1] * 4)
    smooth = g.Resize(low, scales=[1.0, 1, 2, 2], mode="linear")
    return g.Sigmoid(g.Concat(x, learned, smooth, g.Resize(low, sizes=[1, 4, 8, 12]), axis=1))


def detector_head(g):
    x = g.PRelu(conv(g, g.input(1, 3, 6, 4), 6), g.weight(6, 1, 1))
    return g.Softmax(g.Reshape(g.Transpose(x, perm=[0, 2, 3, 1]), [1, -1, 3]))


def from_tensorflow(g):
    x = g.Transpose(g.Div(g.Sub(g.input(1, 8, 6, 3), g.weight(3)), 2), perm=[0, 3, 1, 2])
    x = g.Squeeze(g.GlobalAveragePool(conv(g, g.Pad(x, [0, 0, 0, 1, 0, 0, 2, 1]), 4)), axes=[2, 3])
    return g.Add(g.MatMul(x, g.weight(4, 5)), g.weight(5))


def spelled_hard_swishes(g):
    x = conv(g, g.input(1, 3, 6, 6), 4)
    x = g.Div(g.Mul(x, g.Clip(g.Add(x, 3), 0, 6)), 6)
    return g.Mul(g.Mul(1 / 6, g.Clip(g.Add(3, x), 0, 6)), x)


def test_a_spelled_out_hard_swish_takes_the_quantizers_form():
    plan = VITIS.adapter.prepare(onnx.load_from_string(sample_of(spelled_hard_swishes).model))
    kinds = [layer["kind"] for layer in plan["layers"]]
    assert kinds == ["Conv2D", *["plus", "ReLU", "times", "Multiply"] * 2]


NETWORKS = [spelled_hard_swishes, resnet, mobilenet, vgg, unet, detector_head, from_tensorflow]


def random_window(seed):
    """A pool or a convolution with any geometry."""
    rng = random.Random(seed)

    def pair(low, high):
        return [rng.randint(low, high) for _ in range(2)]

    def build(g):
        x, window = g.input(1, 2, *pair(5, 9)), pair(1, 4)
        x = g.Relu(x) if rng.random() < 0.5 else x
        geometry = {"kernel_shape": window, "strides": pair(1, 3)}
        if rng.random() < 0.3:
            geometry["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
            # A longer stride implies negative pads, which onnxruntime's pools refuse.
            geometry["strides"] = list(map(min, geometry["strides"], window))
        else:
            geometry["pads"] = [rng.randrange(size) for size in window * 2]
        kind = rng.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool", "AveragePool"])
        if kind.startswith("Conv"):
            return getattr(g, kind)(x, g.weight(2, 2, *window), **geometry)
        if kind == "AveragePool":
            geometry["count_include_pad"] = rng.randint(0, 1)
        return getattr(g, kind)(x, ceil_mode=int("pads" in geometry and seed % 2), **geometry)

    return sample_of(build, opset=19)


def plan_of(sample):
    return VITIS.adapter.prepare(onnx.load_from_string(sample.model))


def expressible(samples):
    for name, sample in samples:
        try:
            yield name, (sample, plan_of(sample))
        except Unavailable:
            continue


@pytest.fixture(scope="module")
def differences(tmp_path_factory):
    """For each model that can be rebuilt, what is wrong with the rebuild; empty for nothing."""
    samples = [(build.__name__, sample_of(build, opset=14)) for build in NETWORKS]
    samples += [(f"window {seed}", random_window(seed)) for seed in range(300)]
    samples += [(f"case {case.name}", case.load()) for case in find_cases(suite="nightly")]
    rebuilt = dict(expressible(samples))
    folder = tmp_path_factory.mktemp("plans")
    for index, (sample, plan) in enumerate(rebuilt.values()):
        (folder / f"{index}.json").write_text(json.dumps(plan))
        np.savez(folder / f"{index}.npz", **sample.inputs)
    command = [tensorflow_python(), "-B", FAKES / "run_keras.py", folder]
    # On some processors TensorFlow turns on oneDNN, whose Softmax refuses a rank of 6.
    variables = {"PYTHONPATH": str(VITIS.folder), "TF_ENABLE_ONEDNN_OPTS": "0"}
    subprocess.run(command, env=os.environ | variables, check=True)
    return {
        name: difference(sample, plan, folder / str(index))
        for index, (name, (sample, plan)) in enumerate(rebuilt.items())
    }


def difference(sample, plan, stem):
    if stem.with_suffix(".error").exists():
        return stem.with_suffix(".error").read_text()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(sample.model, options).run(None, dict(sample.inputs))
    with np.load(stem.with_suffix(".out.npz")) as given:
        for array, wanted, end in zip(given.values(), expected, plan["outputs"], strict=True):
            dropped = [axis for axis in range(wanted.ndim) if axis not in end["axes"]]
            laid = wanted.squeeze(tuple(dropped)).transpose(np.argsort(np.argsort(end["axes"])))
            if laid.shape != array.shape:
                return f"shape {array.shape}, not {laid.shape}"
            if not np.allclose(array, laid, rtol=1e-3, atol=1e-4, equal_nan=True):
                return "other values"
    return ""


@pytest.mark.parametrize("network", NETWORKS)
def test_common_networks(differences, network):
    assert differences[network.__name__] == ""


@pytest.mark.parametrize(("group", "at_least"), [("window", 100), ("case", 500)])
def test_whatever_is_rebuilt_is_right(differences, group, at_least):
    found = {name: wrong for name, wrong in differences.items() if name.startswith(f"{group} ")}
    assert len(found) >= at_least
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


def test_a_classifier_is_rebuilt_as_a_keras_user_would_write_it():
    assert [layer["kind"] for layer in plan_of(sample_of(resnet))["layers"]] == [
        *("ZeroPadding2D", "Conv2D", "BatchNormalization", "ReLU", "ZeroPadding2D", "MaxPooling2D"),
        *("Conv2D", "BatchNormalization", "Add", "ReLU", "GlobalAveragePooling2D", "Dense"),
        "Softmax",
    ]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g: g.Erf(g.input(1, 4)), r"node Erf_0 \(Erf\) in Keras: no layer is mapped"),
        (lambda g: g.Relu(g.input(4)), "x0 is not float32 with a batch axis"),
        (lambda g: g.Identity(g.input(1, 4)), "an output is an input"),
        (lambda g: conv(g, g.input(1, 4, 5, 5), 4, group=2), "it is grouped"),
        (lambda g: g.Conv(g.input(1, 2, 5, 5), g.input(1, 2, 3, 3)), "x1 is not a constant"),
        (lambda g: g.Reshape(conv(g, g.input(1, 2, 4, 4), 4), [1, 2, 2, 16]), "would have to be"),
        (lambda g: g.Mul(g.input(1, 4), 2), "only to an image, or after a dense layer"),
    ],
)
def test_what_cannot_be_rebuilt_says_why(build, words):
    with pytest.raises(Unavailable, match=words):
        plan_of(sample_of(build))
