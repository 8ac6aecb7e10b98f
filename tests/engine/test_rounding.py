"""The judge gives each output and each part its own scale, and rounding its measured due."""

import numpy as np
import onnx
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.case import Sample
from support.judging import halved, in_fp16, verdict_on

RNG = np.random.default_rng(0)


def built(build, opset=13):
    g = Graph(opset)
    return finish(g, build(g))


def parsed(text, **inputs):
    header = '<ir_version: 8, opset_import: ["": 13, "local": 1]>'
    return Sample(onnx.parser.parse_model(f"{header} {text}").SerializeToString(), inputs)


def exact(runtime, sample):
    return [array.copy() for array in runtime.run("onnxruntime", sample)]


def by_fp16(runtime, sample):
    model = in_fp16(onnx.load_from_string(sample.model)).SerializeToString()
    return exact(runtime, Sample(model, {name: halved(x) for name, x in sample.inputs.items()}))


def on_one_grid(array):
    step = (array.max() - min(array.min(), 0)) / 255
    return np.round(array / step) * step


def tail(g):
    boxes = g.Mul(g.input(1, 4, 300, low=0, high=1), 320)
    return g.Concat(boxes, g.Sigmoid(g.input(1, 6, 300, low=-8, high=8)), axis=1)


def both_after(g, operator, factor):
    """The same operator ends both halves of the Concat."""
    first = getattr(g, operator)(g.input(1, 4, 300, low=0, high=320 if factor is None else 8))
    second = getattr(g, operator)(g.input(1, 6, 300, low=-1, high=1))
    return g.Concat(first if factor is None else g.Mul(first, factor), second, axis=1)


def conv(g):
    return g.Conv(g.input(1, 3, 64, 64), g.weight(8, 3, 3, 3), pads=[1, 1, 1, 1])


JOINED = {
    "concat": tail,
    "two sigmoids": lambda g: both_after(g, "Sigmoid", 320),
    "two elus": lambda g: both_after(g, "Elu", None),
    "transposed": lambda g: g.Transpose(tail(g), perm=[0, 2, 1]),
    "flattened": lambda g: g.Reshape(g.Transpose(tail(g), perm=[0, 2, 1]), [1, -1]),
    "by factors": lambda g: g.Mul(g.input(1, 6, low=0.5, high=1), [320.0] * 4 + [1.0] * 2),
    "by weights": lambda g: g.MatMul(
        g.input(50, 2, low=0.5, high=1), np.float32([[160, 160, 160, 0.5], [150, 99, 160, 0.4]])
    ),
}


@pytest.mark.parametrize("build", JOINED.values(), ids=JOINED)
def test_small_values_beside_large_ones_are_judged_at_their_own_scale(runtime, build):
    sample = built(build)
    assert verdict_on(runtime, sample, by_fp16(runtime, sample), "fp16").status == "pass"
    (right,) = exact(runtime, sample)
    wrong = verdict_on(runtime, sample, [np.where(right <= 1, right / 2, right)], "fp16")
    assert (wrong.status, wrong.cause) == ("mismatch", "toolchain")
    lost = verdict_on(runtime, sample, [on_one_grid(right)], "int8")
    assert (lost.status, lost.cause) == ("mismatch", "precision")


def test_a_part_is_named_by_its_slices(runtime):
    sample = built(JOINED["transposed"])
    (output,) = verdict_on(runtime, sample, exact(runtime, sample)).outputs
    assert [(part.span.axis, part.span.runs) for part in output.parts] == [
        (2, ((0, 3),)),
        (2, ((4, 9),)),
    ]


def test_an_absent_class_belongs_to_the_scores_beside_it(runtime):
    logits = RNG.normal(0, 2, (1, 6, 300)).astype("f4")
    logits[:, 3] -= 16
    sample = built(lambda g: g.Sigmoid(g.input(values=logits)))
    (right,) = exact(runtime, sample)
    assert verdict_on(runtime, sample, [on_one_grid(right)], "int8").status == "pass"
    assert verdict_on(runtime, sample, [right + np.float32(0.002)], "fp16").status == "pass"


def test_the_dark_rows_of_a_photo_are_no_loss(runtime):
    photo = RNG.uniform(0.3, 1, (1, 3, 32, 32)).astype("f4")
    photo[:, :, :8] *= 0.001
    sample = built(lambda g: g.Identity(g.input(values=photo)))
    assert verdict_on(runtime, sample, [on_one_grid(photo)], "int8").status == "pass"


@pytest.mark.parametrize(
    "build", [lambda g: g.ArgMax(conv(g), axis=1), lambda g: g.Greater(g.Sigmoid(conv(g)), 0.5)]
)
def test_near_ties_pass_and_a_wrong_row_does_not(runtime, build):
    sample = built(build)
    (rounded,), (right,) = by_fp16(runtime, sample), exact(runtime, sample)
    assert (rounded != right).any()
    assert verdict_on(runtime, sample, [rounded], "fp16").status == "pass"
    rounded[:, :, 5:7] = np.roll(rounded[:, :, 5:7], 1, axis=1 if right.shape[1] > 1 else -1)
    assert verdict_on(runtime, sample, [rounded], "fp16").cause == "toolchain"


def test_rounding_excuses_no_wrong_rule_for_exact_ties(runtime):
    sample = built(lambda g: g.Round(g.input(values=[0.5, 1.5, 2.5])))
    assert verdict_on(runtime, sample, [np.float32([1, 2, 3])], "fp16").cause == "toolchain"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_zero_by_cancellation_is_no_fault_and_no_loss(runtime, precision):
    sample = built(
        lambda g: g.GlobalAveragePool(
            g.InstanceNormalization(g.input(1, 4, 16, 16), [1.0] * 4, [0.0] * 4)
        )
    )
    noise = by_fp16(runtime, sample) if precision == "fp16" else [np.zeros((1, 4, 1, 1), "f4")]
    assert verdict_on(runtime, sample, noise, precision).status == "pass"
    assert verdict_on(runtime, sample, [noise[0] + np.float32(0.1)], precision).cause == "toolchain"


def test_an_overflow_is_the_precisions_and_excuses_no_other_output(runtime):
    sample = parsed(
        """g (float[64] x) => (float[64] y, float[64] z) <float k = {30}> {
        a = Mul(x, k)  huge = Exp(a)  y = Log(huge)  z = Neg(x) }""",
        x=RNG.uniform(0, 1, 64).astype("f4"),
    )
    y, z = by_fp16(runtime, sample)
    assert verdict_on(runtime, sample, [y, z], "fp16").cause == "precision"
    both = verdict_on(runtime, sample, [y, -z], "fp16")
    assert [both.cause, *(each.cause for each in both.outputs)] == [
        *("toolchain", "precision", "toolchain")
    ]


def test_a_random_output_turns_off_no_other(runtime):
    sample = parsed(
        """g (float[4] x) => (float[4] y, float[4] z) { y = local.Jitter(x)  z = Neg(x) }
        <domain: "local", opset_import: ["": 13]>
        Jitter (a) => (b) { n = RandomNormalLike(a)  b = Add(a, n) }""",
        x=np.float32([1, 2, 3, 4]),
    )
    x = sample.inputs["x"]
    right = verdict_on(runtime, sample, [9 * x, -x])
    assert (right.status, [each.compared for each in right.outputs]) == ("pass", [False, True])
    assert verdict_on(runtime, sample, [x, x]).status == "mismatch"


def test_a_missing_output_is_named_and_the_rest_are_judged(runtime):
    x = np.float32([1, 2])
    sample = parsed("g (float[2] x) => (float[2] y, float[2] z) { y = Abs(x)  z = Neg(x) }", x=x)
    verdict = verdict_on(runtime, sample, [None, -x])
    assert (verdict.difference, verdict.outputs[1].error) == ("count", 0)
    assert "'y' is missing" in verdict.message
    assert verdict_on(runtime, sample, [None, x]).difference == "values"


def test_the_users_tolerance_is_the_whole_limit(runtime):
    sample = built(conv)
    rounded, (right,) = by_fp16(runtime, sample), exact(runtime, sample)
    name = onnx.load_from_string(sample.model).graph.output[0].name
    strict = verdict_on(runtime, sample, rounded, "fp16", tolerances={"": 1e-6})
    assert (strict.cause, strict.outputs[0].limit) == ("precision", 1e-6)
    lenient = {name: 0.5, "": 1e-6}
    assert verdict_on(runtime, sample, [right * 1.2], "fp16", tolerances=lenient).status == "pass"
    assert (
        verdict_on(runtime, sample, [right * 1.6], "fp16", tolerances=lenient).cause == "toolchain"
    )


@pytest.mark.parametrize(("size", "channels"), [(1e-8, 10), (1e-3, 1)])
def test_dead_channels_are_no_loss(runtime, size, channels):
    weights = RNG.normal(0, 1, (8, 100)).astype("f4")
    weights[:, :channels] *= size
    sample = built(lambda g: g.MatMul(g.input(50, 8), weights))
    rounded = [on_one_grid(exact(runtime, sample)[0])]
    assert verdict_on(runtime, sample, rounded, "int8").status == "pass"


@pytest.mark.parametrize("operator", ["ReduceL2", "ReduceSumSquare"])
def test_a_square_too_small_for_fp16_is_not_the_toolchains_fault(runtime, operator):
    x = halved(np.tile(np.append(np.linspace(0.5, 1, 99), 0.00057), (64, 1)).T.astype("f4"))

    def unit_length(g):
        fed = g.input(values=x)
        summed = g[operator](fed, axes=[1], keepdims=1)
        return g.Div(fed, summed if operator == "ReduceL2" else g.Sqrt(summed))

    sample = built(unit_length)
    on_the_chip = x / halved(np.sqrt(halved(x * x).sum(axis=1, keepdims=True)))
    assert on_the_chip.max() > 1.04 / 8
    assert verdict_on(runtime, sample, [on_the_chip], "fp16").status == "pass"
    assert verdict_on(runtime, sample, [on_the_chip * 0.9], "fp16").cause == "toolchain"
