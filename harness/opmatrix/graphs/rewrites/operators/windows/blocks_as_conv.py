"""SpaceToDepth as a Conv, and DepthToSpace and Col2Im as a ConvTranspose, of ones and zeros."""

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

_MOST_CHANNELS = 1024


def variants(site: Site) -> Variants:
    source, result = site.shape(site.input(0)), site.shape(site.output)
    if site.operator not in ("SpaceToDepth", "DepthToSpace", "Col2Im") or not site.is_float:
        return
    if not (source and result) or max(source[1], result[1]) > _MOST_CHANNELS:
        return
    given = site.attributes
    block = site.setting("block_shape") if site.operator == "Col2Im" else [given["blocksize"]] * 2
    if block is None:
        return
    deep, flat = max(source[1], result[1]), min(source[1], result[1])
    # For each of the many channels, the channel and the place in the block that it stands for.
    weights = np.eye(deep).reshape(deep, flat, *block)
    if site.operator != "Col2Im" and given.get("mode", "DCR") == "DCR":
        weights = np.moveaxis(np.eye(deep).reshape(deep, *block, flat), -1, 1)

    def by_blocks(g: Patch) -> Value:
        operator = "Conv" if site.operator == "SpaceToDepth" else "ConvTranspose"
        x = g.operand(0)
        return g.call(operator, x, g.like(x, weights), kernel_shape=block, strides=block)

    def by_columns(g: Patch) -> Value:
        ones = np.ones(len(block), int)
        strides, dilations = (np.array(given.get(key, ones)) for key in ("strides", "dilations"))
        pads = np.array(given.get("pads", [0, 0] * len(block)))
        room = result[2:] + pads.reshape(2, -1).sum(axis=0) - (block - ones) * dilations - 1
        x = g.reshaped(g.operand(0), (*source[:2], *(room // strides + 1).tolist()))
        window = {"kernel_shape": block, "output_padding": (room % strides).tolist()} | given
        return g.call("ConvTranspose", x, g.like(x, weights), **window)

    text = "a Conv" if site.operator == "SpaceToDepth" else "a ConvTranspose"
    yield site.replaced(
        text, by_columns if site.operator == "Col2Im" else by_blocks, needs_finite=True
    )
