"""The blocks of transformers."""

import numpy as np

from opmatrix import Graph, Value, family


def linear(g: Graph, x: Value, width: int) -> Value:
    return g.Add(g.MatMul(x, g.weight(x.shape[-1], width)), g.weight(width))


@family(tokens=[8, 49, 197], heads=[1, 3], mask=[None, "added", "infinite", "where"], pairs=True)
def attention(g: Graph, tokens: int, heads: int, mask: str | None) -> Value:
    """Scaled dot-product attention, with each way that exporters write a causal mask."""
    q, k, v = (g.input(1, heads, tokens, 8, low=-2, high=2) for _ in range(3))
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 8**-0.5)
    seen = np.tri(tokens, dtype=bool)
    # A fill of -16 hides a score, and still leaves int8 enough steps for the others.
    if mask == "where":
        scores = g.Where(seen, scores, -16)
    elif mask == "added":
        scores = g.Add(scores, np.where(seen, 0, -16))
    elif mask == "infinite":
        # An input, so that the judge sees the infinity and asks nothing of int8.
        scores = g.Add(scores, g.input(values=np.where(seen, 0, -np.inf)))
    return g.MatMul(g.Softmax(scores, axis=-1), v)


@family(batch=[1, 2], opset=[11, 13, 17])
def self_attention(g: Graph, batch: int) -> Value:
    """A vision transformer's attention: one projection, cut into heads at rank 5."""
    x = g.input(batch, 10, 16, low=-2, high=2)
    packed = g.Transpose(g.Reshape(linear(g, x, 48), [batch, 10, 3, 2, 8]), perm=[2, 0, 3, 1, 4])
    q, k, v = (g.Gather(packed, index) for index in range(3))
    scores = g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 8**0.5)
    mixed = g.Transpose(g.MatMul(g.Softmax(scores, axis=3), v), perm=[0, 2, 1, 3])
    return linear(g, g.Reshape(mixed, x.shape), 16)


@family(gated=[False, True], opset=[17, 20])
def feed_forward(g: Graph, gated: bool) -> Value:
    """Layer norm, two dense layers and a shortcut, with tanh GELU or a SwiGLU gate."""
    x = g.input(1, 6, 16)
    normed = g.LayerNormalization(x, g.rng.uniform(0.5, 1.5, 16), g.weight(16))
    y = linear(g, normed, 32)
    if gated:
        y = g.Mul(g.Mul(y, g.Sigmoid(y)), linear(g, normed, 32))
    else:
        inner = g.Mul(g.Add(y, g.Mul(g.Pow(y, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
        y = g.Mul(g.Mul(y, 0.5), g.Add(g.Tanh(inner), 1))
    return g.Add(x, linear(g, y, 16))


@family(patch=[4, 14, 16, 32])
def patch_embedding(g: Graph, patch: int) -> Value:
    """An image cut into tokens by one convolution, with a class token and positions."""
    patches = g.Conv(g.input(1, 3, 224, 224), g.weight(8, 3, patch, patch), strides=[patch] * 2)
    tokens = g.Transpose(g.Reshape(patches, [1, 8, -1]), perm=[0, 2, 1])
    tokens = g.Concat(g.weight(1, 1, 8), tokens, axis=1)
    return g.Add(tokens, g.rng.uniform(-0.5, 0.5, tokens.shape))


@family(tokens=[1, 7])
def rotary_embedding(g: Graph, tokens: int) -> Value:
    """Rotating each half of a head against the other by an angle for its position."""
    x = g.input(1, 2, tokens, 8)
    angles = np.tile(np.outer(np.arange(tokens) + 1, [1, 0.5, 0.25, 0.125]), 2)
    turned = g.Concat(g.Neg(g.Slice(x, [4], [8], [3])), g.Slice(x, [0], [4], [3]), axis=3)
    return g.Add(g.Mul(x, np.cos(angles)), g.Mul(turned, np.sin(angles)))


@family(past=[1, 31])
def key_value_cache(g: Graph, past: int) -> list[Value]:
    """One step of decoding, in which two query heads share each cached key."""
    keys = g.Concat(g.input(1, 2, past, 8), g.input(1, 2, 1, 8), axis=2)
    shared = g.Expand(g.Unsqueeze(keys, axes=[2]), [1, 2, 2, past + 1, 8])
    columns = g.Transpose(g.Reshape(shared, [1, 4, past + 1, 8]), perm=[0, 1, 3, 2])
    return [g.MatMul(g.input(1, 4, 1, 8), columns), keys]


@family(shift=[0, 2])
def shifted_windows(g: Graph, shift: int) -> Value:
    """Swin's roll and partition into windows, which goes through rank 6."""
    x = g.input(1, 8, 8, 4)
    if shift:
        x = g.Concat(g.Slice(x, [shift], [8], [1]), g.Slice(x, [0], [shift], [1]), axis=1)
    windows = g.Transpose(g.Reshape(x, [1, 2, 4, 2, 4, 4]), perm=[0, 1, 3, 2, 4, 5])
    return linear(g, g.Reshape(windows, [4, 16, 4]), 4)


@family()
def rotate_half(g: Graph) -> Value:
    """A rotary embedding's swap of two parts, at an odd width and with no product after it."""
    x = g.input(1, 16, 4, 5)
    first, second = g.Slice(x, [0], [2], [-1]), g.Slice(x, [2], [5], [-1])
    return g.Concat(g.Neg(second), first, axis=-1)
