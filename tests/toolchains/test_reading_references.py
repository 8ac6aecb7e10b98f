"""Where a reference can't be trusted, it neither excuses nor accuses."""

from dataclasses import replace

import numpy as np
import pytest

from opmatrix.graphs.builder import Graph, finish
from support.judging import verdict_on


def batch_norm(g):
    scale, bias, mean = (g.weight(3) for _ in range(3))
    return g.BatchNormalization(g.input(2, 3, 4, 4), scale, bias, mean, [1.0, 2.0, 3.0])


def roi_align(g):
    boxes, images = g.input(values=[[1.0, 1, 4, 5]]), g.input(values=[0], dtype="int64")
    return g.RoiAlign(g.input(1, 2, 8, 8), boxes, images, output_height=2, output_width=2)


def gru(g, **option):
    x, w, r = g.input(3, 1, 5, low=-4, high=4), g.weight(1, 12, 5), g.weight(1, 12, 4)
    return g.GRU(x, w, r, hidden_size=4, **option)


MISREAD = {
    "Softmax": (11, lambda g: g.Softmax(g.input(2, 3, 4), axis=1)),
    "LogSoftmax": (11, lambda g: g.LogSoftmax(g.input(2, 3, 4))),
    "Hardmax": (11, lambda g: g.Hardmax(g.input(2, 3, 4), axis=1)),
    "BatchNormalization": (13, batch_norm),
    "ConvTranspose": (
        13,
        lambda g: g.ConvTranspose(g.input(1, 2, 4, 4), g.weight(2, 1, 2, 2), [1.0, 2.0], group=2),
    ),
    "RoiAlign": (10, roi_align),
    "Unsqueeze": (11, lambda g: g.Unsqueeze(g.input(2, 3), axes=[2, 0])),
    "clip": (14, lambda g: gru(g, clip=0.1)),
    "activations": (14, lambda g: gru(g, activations=["Sigmoid", "Relu"])),
}


@pytest.mark.parametrize(("opset", "build"), MISREAD.values(), ids=MISREAD)
def test_sharing_a_mistake_with_onnx_reference_is_no_excuse(runtime, opset, build):
    g = Graph(opset)
    sample = finish(g, build(g))
    assert verdict_on(runtime, sample, runtime.run("onnx.reference", sample)).status == "mismatch"


def test_what_cancellation_leaves_is_not_demanded_but_a_small_product_is(runtime):
    g = Graph(13)
    logarithm = finish(g, g.Log(g.Add(g.input(values=[1]), g.input(values=[1e-8]))))
    g = Graph(13)
    product = finish(g, g.Mul(g.input(values=[1]), g.input(values=[1e-8])))
    forgiven, blamed = (
        verdict_on(runtime, replace(sample, expected=(np.float32([1e-8]),)), [np.float32([0])])
        for sample in (logarithm, product)
    )
    assert forgiven.status == "pass"
    assert forgiven.unchecked
    assert blamed.difference == "values"


def test_a_real_disagreement_with_a_cases_own_outputs_stays_a_fault(runtime):
    g = Graph(13)
    sample = replace(finish(g, g.Abs(g.input(values=[1]))), expected=(np.float32([2]),))
    assert verdict_on(runtime, sample, [np.float32([1])]).difference == "values"


def test_values_that_fp16_cannot_hold_are_not_demanded_of_it(runtime):
    g = Graph(13)
    sample = finish(g, g.Exp(g.input(values=[-20])))
    assert verdict_on(runtime, sample, [np.float32([0])], "fp16").unchecked
    assert verdict_on(runtime, sample, [np.float32([0])], "fp32").difference == "values"
