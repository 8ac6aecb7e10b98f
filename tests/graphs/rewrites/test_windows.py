"""Rewrites of pools, convolutions and Resize give the original's outputs."""

import math

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opmatrix.graphs.builder import Graph
from opmatrix.graphs.reading.nodes import attributes, tensor_types
from opmatrix.graphs.rewrites.layout import (
    pool_2d,
    window_2d,
)
from opmatrix.graphs.rewrites.operators.windows import (
    blocks_as_conv,
    conv_forms,
    conv_transpose_crop,
    conv_transpose_forms,
    lp_pool,
    max_pool_forms,
    pool_as_conv,
    resize_as_matmul,
)
from opmatrix.graphs.rewrites.size import conv_width, pieces, pool_by_axis, pool_chain
from support.rewriting import (
    OPSETS,
    built,
    flag,
    ints,
    nodes_of,
    operators,
    pick,
    rewritten,
    seeded,
)

POOLS = st.sampled_from(["AveragePool", "MaxPool"])


def windows(model):
    return [attributes(node)["kernel_shape"] for node in nodes_of(model, "Pool")]


def any_pool(data, g, operator, rank):
    x = g.input(*ints(data, 2, 1, 2), *ints(data, rank, 7, 12))
    if data.draw(st.integers(0, 4)) == 4:
        return getattr(g, f"Global{operator}")(x)
    window = ints(data, rank, 2, 4)
    more = {"strides": ints(data, rank, 1, 2)}
    if data.draw(st.booleans()):
        more["auto_pad"] = data.draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        more["pads"] = ints(data, 2 * rank, 0, 1)
        if g.opset >= 10:
            # With a last window that starts in the padding, the output's size is disputed.
            more["ceil_mode"] = data.draw(st.integers(0, min(window) > 2))
        if g.opset >= (10 if operator == "MaxPool" else 19):
            more["dilations"] = ints(data, rank, 1, 2)
    if operator == "AveragePool":
        more["count_include_pad"] = data.draw(st.integers(0, 1))
    return getattr(g, operator)(x, kernel_shape=window, **more)


@seeded
@given(st.data(), OPSETS, POOLS, st.integers(2, 3))
def test_a_pool_by_axis(data, opset, operator, rank):
    g = Graph(opset)
    (model,) = rewritten(pool_by_axis, g, any_pool(data, g, operator, rank))
    assert all(math.prod(window) == max(window) for window in windows(model))


@seeded
@given(st.data(), OPSETS, POOLS)
def test_a_3d_pool_as_2d_pools(data, opset, operator):
    g = Graph(opset)
    (model,) = rewritten(pool_2d, g, any_pool(data, g, operator, 3))
    assert [len(window) for window in windows(model)] == [2, 2]


@seeded
@given(
    OPSETS, POOLS, st.booleans(), st.integers(33, 400), st.lists(st.integers(1, 150), max_size=1)
)
def test_a_pool_of_any_whole_sides_becomes_small_pools(opset, operator, is_global, side, others):
    g = Graph(opset)
    # All below zero, so that a maximum padded with zeros would show.
    x = g.input(1, 2, *others, side, low=-9, high=-1)
    if is_global:
        y = getattr(g, f"Global{operator}")(x)
    else:
        y = getattr(g, operator)(x, kernel_shape=[*others, side])
    short, long = rewritten(pool_chain, g, y)
    assert max(map(max, windows(short))) <= 32
    assert max(map(max, windows(long))) <= 7


@seeded
@given(st.data(), OPSETS, POOLS, st.sampled_from([4, 5, 6]))
def test_a_sliding_pool_becomes_a_chain(data, opset, operator, tile):
    g = Graph(opset)
    window, strides = ([tile * n for n in ints(data, 2, low, 9)] for low in (2, 1))
    x = g.input(1, 2, *(side + data.draw(st.integers(1, 70)) for side in window))
    assert rewritten(pool_chain, g, getattr(g, operator)(x, kernel_shape=window, strides=strides))


@seeded
@given(st.data(), OPSETS, st.integers(1, 3), st.sampled_from([None, "SAME_UPPER", "SAME_LOWER"]))
def test_a_convolution_at_a_round_width(data, opset, rank, auto_pad):
    g = Graph(opset)
    group = data.draw(st.integers(1, 2))
    y = g.Conv(
        g.input(1, 2, *ints(data, rank, 7, 23)),
        g.weight(4, 2 // group, *ints(data, rank, 1, 4)),
        g.weight(4) if data.draw(st.booleans()) else None,
        group=group,
        strides=ints(data, rank, 1, 2 if auto_pad else 3),
        auto_pad=auto_pad,
        pads=None if auto_pad else ints(data, 2 * rank, 0, 2),
        dilations=None if auto_pad else ints(data, rank, 1, 2),
    )
    widths = [
        tensor_types(model)[nodes_of(model, "Conv")[0].output[0]].shape[-1]
        for model in rewritten(conv_width, g, y)
    ]
    assert set(widths) == {math.ceil(y.shape[-1] / m) * m for m in (4, 8, 16)} - {y.shape[-1]}


@seeded
@given(st.data(), OPSETS, st.integers(1, 2), st.integers(1, 3))
def test_the_pads_of_a_transposed_convolution_as_a_slice(data, opset, rank, stride):
    g = Graph(opset)
    pads = ints(data, 2 * rank, 0, 4)
    assume(any(pads))
    y = g.ConvTranspose(
        g.input(1, 4, *ints(data, rank, 9, 12)),
        g.weight(4, 2, *ints(data, rank, 1, 4)),
        group=data.draw(st.integers(1, 2)),
        strides=[stride] * rank,
        dilations=ints(data, rank, 1, 2),
        output_padding=ints(data, rank, 0, stride - 1),
        pads=pads,
    )
    (model,) = rewritten(conv_transpose_crop, g, y)
    assert "pads" not in attributes(nodes_of(model, "ConvTranspose")[0])


def any_conv(data, g, rank, is_fed=False):
    group, auto_pad = pick(data, 1, 2), pick(data, None, None, "SAME_UPPER", "SAME_LOWER")
    make = g.input if is_fed else g.weight
    return g.Conv(
        g.input(pick(data, 1, 2), 4, *ints(data, rank, 6, 9)),
        make(6, 4 // group, *ints(data, rank, 2, 3)),
        make(6) if flag(data) else None,
        group=group,
        strides=ints(data, rank, 1, 2),
        auto_pad=auto_pad,
        pads=None if auto_pad else ints(data, 2 * rank, 0, 1),
        dilations=None if auto_pad else ints(data, rank, 1, 2),
    )


@seeded
@given(st.data(), st.integers(10, 21), st.integers(1, 2), st.booleans())
def test_the_plain_forms_of_a_convolution(data, opset, rank, is_fed):
    g = Graph(opset)
    y = any_conv(data, g, rank, is_fed)
    assume(rewritten(conv_forms, g, y) or is_fed)


@seeded
@given(st.data(), OPSETS, st.sampled_from(["Conv1", "Conv3", "AveragePool", "MaxPool"]))
def test_windows_of_one_and_three_axes_in_two(data, opset, kind):
    g = Graph(opset)
    y = any_conv(data, g, int(kind[-1])) if "Conv" in kind else any_pool(data, g, kind, 1)
    assume(not operators(built(g, y))[0].startswith("Global"))
    (model,) = rewritten(window_2d, g, y)
    windowed = nodes_of(model, "Conv") + nodes_of(model, "Pool")
    assert {len(attributes(node)["kernel_shape"]) for node in windowed} == {2}


@seeded
@given(st.data(), st.integers(11, 21), st.integers(1, 3), st.booleans())
def test_the_plain_forms_of_a_transposed_convolution(data, opset, rank, is_fed):
    g, group, stride = Graph(opset), pick(data, 1, 2), pick(data, 1, 2, 3)
    sides, more = ints(data, rank, 4, 6), {}
    match pick(data, "pads", "auto", "shape"):
        case "pads":
            more = {"pads": ints(data, 2 * rank, 0, 2), "dilations": ints(data, rank, 1, 2)}
            more["output_padding"] = ints(data, rank, 0, stride - 1)
        case "auto":
            more["auto_pad"] = pick(data, "SAME_UPPER", "SAME_LOWER")
        case "shape":
            more["output_shape"] = [(side - 1) * stride + pick(data, 1, 2, 3) for side in sides]
    weights = (g.input if is_fed else g.weight)(4, 3, *[3] * rank)
    bias = g.weight(3 * group) if flag(data) else None
    y = g.ConvTranspose(
        g.input(1, 4, *sides), weights, bias, group=group, strides=[stride] * rank, **more
    )
    assert "ConvTranspose" not in operators(rewritten(conv_transpose_forms, g, y)[-1])


@seeded
@given(st.data(), st.integers(10, 21), POOLS, st.integers(1, 2))
def test_a_pool_by_other_layers(data, opset, operator, rank):
    g = Graph(opset)
    y = any_pool(data, g, operator, rank)
    assume(operators(built(g, y)) == [operator])
    models = rewritten(max_pool_forms if operator == "MaxPool" else pool_as_conv, g, y)
    assert any(operator not in operators(model) for model in models)


@seeded
@given(st.data(), st.integers(11, 21), st.integers(1, 3))
def test_an_lp_pool(data, opset, power):
    g = Graph(opset)
    x = g.input(1, 2, *ints(data, 2, 5, 8))
    window = {"kernel_shape": ints(data, 2, 2, 3), "pads": ints(data, 4, 0, 1)}
    y = g.GlobalLpPool(x, p=power) if flag(data) else g.LpPool(x, p=power, **window)
    assert rewritten(lp_pool, g, y)


@seeded
@given(st.data(), st.integers(18, 21), st.sampled_from(["DCR", "CRD", "to depth", "columns"]))
def test_blocks_as_convolutions(data, opset, kind):
    g, block, channels = Graph(opset), pick(data, 2, 3), pick(data, 1, 3)
    if kind == "to depth":
        y = g.SpaceToDepth(g.input(1, channels, 6, 12), blocksize=block)
    elif kind == "columns":
        stride = pick(data, 1, 2)
        places = ((6 - block) // stride + 1) * ((7 - block) // stride + 1)
        y = g.Col2Im(
            g.input(1, channels * block**2, places), [6, 7], [block] * 2, strides=[stride] * 2
        )
    else:
        y = g.DepthToSpace(g.input(1, channels * block**2, 2, 3), blocksize=block, mode=kind)
    assert rewritten(blocks_as_conv, g, y)


@seeded
@given(
    st.data(), st.integers(11, 21), st.sampled_from(["Conv", "pool", "Add", "MatMul", "Softmax"])
)
def test_an_operator_in_pieces(data, opset, kind):
    g, long = Graph(opset), data.draw(st.integers(260, 300))
    if kind == "Conv":
        channels, height, width = data.draw(st.permutations([long, 5, 6]))
        weights = g.weight(channels, 2, 3, 3), g.weight(channels)
        y = g.Conv(
            g.input(1, 2, height, width),
            *weights,
            strides=ints(data, 2, 1, 2),
            pads=ints(data, 4, 0, 1),
        )
    elif kind == "pool":
        x = g.input(*data.draw(st.permutations([long, 3, 4, 5])))
        y = g[pick(data, "MaxPool", "AveragePool")](
            x, kernel_shape=[3, 3], pads=ints(data, 4, 0, 1)
        )
    elif kind == "MatMul":
        batch, rows, depth, columns = data.draw(st.permutations([long, 2, 3, 4]))
        y = g.MatMul(g.input(batch, rows, depth), g.weight(depth, columns))
    elif kind == "Add":
        y = g.Add(g.input(2, long, 3), pick(data, g.weight, g.input)(pick(data, 1, long), 3))
    else:
        y = g.Softmax(g.input(long, 5), axis=1)
    assert len(rewritten(pieces, g, y)) == 3


@settings(seeded, max_examples=200)
@given(st.data(), st.integers(10, 21), st.sampled_from(list(resize_as_matmul.COORDINATES)))
def test_a_resize_as_matmuls(data, opset, coordinates):
    assume(coordinates != "half_pixel_symmetric" or opset >= 19)
    g, mode = Graph(opset), pick(data, "linear", "nearest", "cubic")
    x = g.input(1, 2, *ints(data, 2, 4, 9))
    scales = [1, 1, *(pick(data, 0.3, 0.5, 1, 1.5, 2, 2.7) for _ in "hw")]
    more = {"scales": scales, "mode": mode}
    # At a tie between two nearest elements, float32 and float64 round apart.
    assume(mode != "nearest" or (set(scales) <= {1, 2} and coordinates != "align_corners"))
    assume(mode != "cubic" or opset > 10)
    if opset > 10:
        more |= {"coordinate_transformation_mode": coordinates, "roi": np.zeros(0, "float32")}
        if mode != "nearest" and flag(data):
            empty = np.zeros(0, "float32") if opset < 13 else None
            more |= {"scales": empty, "sizes": [1, 2, *ints(data, 2, 1, 14)]}
        elif opset >= 18:
            more |= {"axes": [3, 2], "scales": scales[2:]}
        if mode == "cubic":
            more |= {"cubic_coeff_a": pick(data, -0.5, None), "exclude_outside": pick(data, 0, 1)}
    assert "Resize" not in operators(rewritten(resize_as_matmul, g, g.Resize(x, **more))[-1])
