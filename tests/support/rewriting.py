"""What the property tests of the rewrites share."""

import functools

import numpy as np
import onnx
import onnxruntime
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from opmatrix.graphs.builder import finish
from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import without_aliases
from opmatrix.graphs.rewrites.view import ModelView

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
OPSETS = st.integers(9, 21)


def ints(data, count, low, high):
    return [data.draw(st.integers(low, high)) for _ in range(count)]


def pick(data, *choices):
    return data.draw(st.sampled_from(choices))


def flag(data):
    return data.draw(st.booleans())


@functools.lru_cache(maxsize=3)
def _session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def run(model, inputs):
    return _session(model.SerializeToString()).run(None, inputs)


def reference(sample):
    """As the searches' own, but in this process."""
    try:
        return tuple(_session(sample.model).run(None, dict(sample.inputs)))
    except Exception:
        return None


def offered(rewrite, model, index=-1):
    return list(listing.variants(rewrite.variants, Site(ModelView(model), model.graph.node[index])))


def built(g, outputs):
    return onnx.load_model_from_string(finish(g, outputs).model)


def assert_same(changed, model, inputs):
    onnx.checker.check_model(changed, full_check=True)
    assert changed.graph.input == model.graph.input
    assert changed.graph.output == model.graph.output
    for actual, expected in zip(run(changed, inputs), run(model, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=5e-5, strict=True)


def rewritten(rewrite, g, outputs):
    """The variants of the last node, each checked against the original."""
    model = built(g, outputs)
    models = [without_aliases(variant.apply(model)) for variant in offered(rewrite, model)]
    assert model == built(g, outputs)
    for changed in models:
        assert_same(changed, model, finish(g, outputs).inputs)
    return models


def nodes_of(model, operator):
    return [node for node in model.graph.node if node.op_type.endswith(operator)]


def operators(model):
    return [node.op_type for node in model.graph.node]
