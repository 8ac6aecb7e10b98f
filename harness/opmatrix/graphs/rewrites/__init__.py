"""Rewrites that keep a model's meaning, one to a file. `contract.py` says what one is."""

from collections.abc import Iterator

from opmatrix.graphs.rewrites import (
    conv_transpose_crop,
    conv_width,
    elementwise_4d,
    ir_version,
    opset,
    pool_2d,
    pool_by_axis,
    pool_chain,
    pow_as_exp,
    recurrent_bias,
    resize_as_matmul,
)
from opmatrix.graphs.rewrites.contract import Rewrite, Site, Variant

# In the order of trying. A change of opset touches every node, so it comes last.
REWRITES: tuple[Rewrite, ...] = (
    pool_2d.variants,
    pool_chain.variants,
    pool_by_axis.variants,
    conv_width.variants,
    conv_transpose_crop.variants,
    pow_as_exp.variants,
    recurrent_bias.variants,
    elementwise_4d.variants,
    resize_as_matmul.variants,
    ir_version.variants,
    opset.variants,
)


def variants(site: Site) -> Iterator[Variant]:
    for rewrite in REWRITES:
        yield from rewrite(site)
