"""The names that a script, a family or a toolchain folder may import. Submodules are private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opmatrix.api.check import CheckReport, check
    from opmatrix.api.fix import FixedModel, fix
    from opmatrix.api.reduce import ReducedModel, reduce
    from opmatrix.catalog.cases.families import family
    from opmatrix.executors.guest.job import Job
    from opmatrix.graphs.builder import Graph, Value
    from opmatrix.graphs.reading.nodes import node_label
    from opmatrix.graphs.reading.sources import node_finder
    from opmatrix.records.errors import BadInput, Unavailable
    from opmatrix.records.observation import CpuNode, Observation, Reading
    from opmatrix.records.result import Result, Status
    from opmatrix.tasks.boxes import nms

__all__ = [
    "BadInput",
    "CheckReport",
    "CpuNode",
    "FixedModel",
    "Graph",
    "Job",
    "Observation",
    "Reading",
    "ReducedModel",
    "Result",
    "Status",
    "Unavailable",
    "Value",
    "check",
    "family",
    "fix",
    "nms",
    "node_finder",
    "node_label",
    "reduce",
]

# Imported on first use: every pytest run on the machine imports this package for its plugin.
_HOMES = {
    "BadInput": "records.errors",
    "CheckReport": "api.check",
    "CpuNode": "records.observation",
    "FixedModel": "api.fix",
    "Graph": "graphs.builder",
    "Job": "executors.guest.job",
    "Observation": "records.observation",
    "Reading": "records.observation",
    "ReducedModel": "api.reduce",
    "Result": "records.result",
    "Status": "records.result",
    "Unavailable": "records.errors",
    "Value": "graphs.builder",
    "check": "api.check",
    "family": "catalog.cases.families",
    "fix": "api.fix",
    "nms": "tasks.boxes",
    "node_finder": "graphs.reading.sources",
    "node_label": "graphs.reading.nodes",
    "reduce": "api.reduce",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'opmatrix' has no attribute {name!r}")
    return getattr(import_module(f"opmatrix.{_HOMES[name]}"), name)
