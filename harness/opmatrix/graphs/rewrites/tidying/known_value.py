"""An output that the shapes alone decide, as a constant."""

import math
from collections.abc import Iterator

import numpy as np

from opmatrix.graphs.rewrites.contract import Site, Variant
from opmatrix.records.case import Array

_OF_NOTHING = {"ReduceSum": 0, "ReduceL1": 0, "ReduceL2": 0, "ReduceProd": 1, "MatMul": 0}


def variants(site: Site) -> Iterator[Variant]:
    source, result = (site.view.types.get(name) for name in (site.input(0), site.output))
    if source is None or result is None or source.shape is None or result.shape is None:
        return
    if None in (*source.shape, *result.shape) or len(site.node.output) > 1 or not site.operator:
        return
    shape, size = [n or 0 for n in result.shape], math.prod(n or 0 for n in source.shape)
    value: Array
    if site.operator == "Size":
        value = np.array(size)
    elif site.operator == "Shape":
        value = np.array(source.shape[site.attributes.get("start") : site.attributes.get("end")])
    elif site.operator == "EyeLike":
        value = np.eye(shape[0], shape[1], site.attributes.get("k", 0))
    elif 0 in shape and site.operator != "Identity":
        value = np.zeros(shape)
    elif not size and site.operator in _OF_NOTHING:
        value = np.full(shape, _OF_NOTHING[site.operator])
    else:
        return
    yield site.replaced("a constant", lambda g: g.const(value, site.dtype(site.output)))
