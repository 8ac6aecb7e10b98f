"""An operator on quantised integers, as the float arithmetic that it stands for."""

import math

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

_INTEGER_LAYERS = {"ConvInteger": "Conv", "MatMulInteger": "MatMul"}
_LINEAR_LAYERS = {"QLinearConv": "Conv", "QLinearMatMul": "MatMul"}
# Up to here float32 holds every sum of products of two bytes.
_LONGEST_EXACT_SUM = 2**24 // 255**2


def variants(site: Site) -> Variants:
    operator, given, shape = site.operator, site.attributes, site.shape(site.input(0))
    wanted = site.dtype(site.output)
    if shape is None or given.get("block_size"):
        return

    def along(g: Patch, position: int, rank: int, axis: int) -> Value:
        """A scale or a zero point as floats, lined up with that axis."""
        x = g.operand(position)
        size = math.prod(x.shape)
        lined_up = (size, *[1] * (rank - 1 - axis % rank)) if size > 1 else ()
        if (known := site.constant(site.input(position))) is not None:
            return g.const(known.reshape(lined_up), "float32")
        return g.reshaped(g.cast(x, "float32"), lined_up)

    def centred(g: Patch, position: int, zero: int, axis: int) -> Value:
        x = g.tensor_as(site.input(position), "float32")
        return g.Sub(x, along(g, zero, len(x.shape), axis)) if site.input(zero) else x

    def rounded(g: Patch, x: Value, scale: int, axis: int) -> Value:
        x = g.Round(g.Div(x, along(g, scale, len(x.shape), axis)))
        x = g.Add(x, along(g, scale + 1, len(x.shape), axis)) if site.input(scale + 1) else x
        return g.cast(g.Clip(x, min=np.iinfo(wanted).min, max=np.iinfo(wanted).max), wanted)

    def layer(g: Patch, kind: str, weights: int, zeros: tuple[int, int]) -> Value:
        axes = (1, 0) if kind == "Conv" else (-2, -1)
        return g.call(
            kind, centred(g, 0, zeros[0], axes[0]), centred(g, weights, zeros[1], axes[1]), **given
        )

    def linear(g: Patch) -> Value:
        x = layer(g, _LINEAR_LAYERS[operator], 3, (2, 5))
        rank, axis = len(x.shape), 1 if operator == "QLinearConv" else -1
        x = g.Add(x, along(g, 8, rank, 1)) if site.input(8) else x
        return rounded(g, g.Mul(x, g.Mul(along(g, 1, rank, -2), along(g, 4, rank, axis))), 6, -2)

    axis, text = given.get("axis", 1), "the same arithmetic in floats"
    is_byte = [site.dtype(name).name in ("int8", "uint8") for name in (site.input(0), site.output)]
    if operator == "DequantizeLinear" and is_byte[0] and wanted == "float32":
        yield site.replaced(
            text, lambda g: g.Mul(centred(g, 0, 2, axis), along(g, 1, len(shape), axis))
        )
    elif operator == "QuantizeLinear" and is_byte[1] and site.dtype(site.input(0)) == "float32":
        yield site.replaced(text, lambda g: rounded(g, g.operand(0), 1, axis), least_opset=11)
    elif operator in _LINEAR_LAYERS:
        yield site.replaced(text, linear, least_opset=11)
    elif operator in _INTEGER_LAYERS and (weights := site.shape(site.input(1))):
        terms = math.prod(weights[1:]) if operator == "ConvInteger" else shape[-1]
        if terms <= _LONGEST_EXACT_SUM:
            yield site.replaced(
                text,
                lambda g: g.cast(layer(g, _INTEGER_LAYERS[operator], 1, (2, 3)), wanted),
                condition=f"each sum has at most {_LONGEST_EXACT_SUM} terms",
            )
