"""An Einsum as Transposes, sums and one MatMul for each pair of operands."""

import math
from collections import Counter

import numpy as np

from opmatrix.graphs.rewrites.contract import Patch, Site, Value, Variants

# A tensor, with the letter of each of its axes.
_Term = tuple[Value, str]
# Stand for the axes of an ellipsis. An equation's own letters are never digits.
_SPARE = "0123456789"


def variants(site: Site) -> Variants:
    shapes = [site.shape(name) for name in site.node.input] if site.operator == "Einsum" else [None]
    if None in shapes:
        return
    left, arrow, wanted = site.attributes["equation"].replace(" ", "").partition("->")
    spelled, widest = [], 0
    for letters, shape in zip(left.split(","), shapes, strict=True):
        count = len(shape or ()) - len(letters.replace("...", ""))
        spelled.append(letters.replace("...", _SPARE[len(_SPARE) - count :]))
        widest = max(widest, count)
    if not arrow:
        once = Counter(filter(str.isalpha, left))
        wanted = "..." + "".join(sorted(letter for letter in once if once[letter] == 1))
    wanted = wanted.replace("...", _SPARE[len(_SPARE) - widest :])
    sizes = {
        pair
        for each, shape in zip(spelled, shapes, strict=True)
        for pair in zip(each, shape or (), strict=True)
    }
    if len(sizes) > len(dict(sizes)):
        return  # An axis is broadcast.

    def build(g: Patch) -> Value:
        terms = [_off_diagonals(g, term) for term in zip(g.operands(), spelled, strict=True)]
        while len(terms) > 1:
            needed = wanted + "".join(letters for _, letters in terms[2:])
            terms[:2] = [_product(g, terms[0], terms[1], needed)]
        return _arranged(g, _summed(g, terms[0], wanted), wanted)

    has_diagonal = any(len(set(each)) < len(each) for each in spelled)
    yield site.replaced("Transposes, sums and MatMuls", build, needs_finite=has_diagonal)


def _off_diagonals(g: Patch, term: _Term) -> _Term:
    x, letters = term
    for axis in reversed(range(len(letters))):
        if (first := letters.index(letters[axis])) < axis:
            shape = [size if each in (first, axis) else 1 for each, size in enumerate(x.shape)]
            mask = g.like(x, np.eye(x.shape[axis]).reshape(shape))
            x = g.ReduceSum(g.Mul(x, mask), axes=[axis], keepdims=0)
            letters = letters[:axis] + letters[axis + 1 :]
    return x, letters


def _summed(g: Patch, term: _Term, needed: str) -> _Term:
    x, letters = term
    if axes := [axis for axis, letter in enumerate(letters) if letter not in needed]:
        x = g.ReduceSum(x, axes=axes, keepdims=0)
    return x, "".join(letter for letter in letters if letter in needed)


def _arranged(g: Patch, term: _Term, order: str) -> Value:
    return g.transposed(term[0], [term[1].index(letter) for letter in order])


def _product(g: Patch, a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed(g, a, needed + b[1]), _summed(g, b, needed + a[1])
    sizes = dict(zip(a[1] + b[1], a[0].shape + b[0].shape, strict=True))
    batch = "".join(letter for letter in a[1] if letter in b[1] and letter in needed)
    inner = "".join(letter for letter in a[1] if letter not in needed)
    rows, columns = (
        "".join(c for c in own if c not in other) for own, other in ((a[1], b[1]), (b[1], a[1]))
    )

    def matrices(term: _Term, *groups: str) -> Value:
        shape = [math.prod(sizes[letter] for letter in group) for group in ("", batch, *groups)]
        return g.reshaped(_arranged(g, term, batch + "".join(groups)), shape)

    product = g["MatMul" if inner else "Mul"](matrices(a, rows, inner), matrices(b, inner, columns))
    letters = batch + rows + columns
    return g.reshaped(product, [sizes[letter] for letter in letters]), letters
