"""An output that the shapes alone decide, as a constant."""

import math

import numpy as np

from opmatrix.graphs.reading.nodes import fixed_shape
from opmatrix.graphs.rewrites.contract import Array, Site, Variants

_OF_NOTHING = {"ReduceSum": 0, "ReduceL1": 0, "ReduceL2": 0, "ReduceProd": 1, "MatMul": 0}


def variants(site: Site) -> Variants:
    source, shape = (fixed_shape(site.view.types.get(n)) for n in (site.input(0), site.output))
    if source is None or shape is None or len(site.node.output) > 1 or not site.operator:
        return
    size = math.prod(source)
    value: Array
    if site.operator == "Size":
        value = np.array(size)
    elif site.operator == "Shape":
        value = np.array(source[site.attributes.get("start") : site.attributes.get("end")])
    elif site.operator == "EyeLike":
        value = np.eye(shape[0], shape[1], site.attributes.get("k", 0))
    elif 0 in shape and site.operator != "Identity":
        value = np.zeros(shape)
    elif not size and site.operator in _OF_NOTHING:
        value = np.full(shape, _OF_NOTHING[site.operator])
    else:
        return
    yield site.replaced("a constant", lambda g: g.const(value, site.dtype(site.output)))
