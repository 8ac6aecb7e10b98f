"""The names that a family, a toolchain folder or a task may import. Every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opmatrix.catalog.families import family
    from opmatrix.executors.guest.job import Job
    from opmatrix.graphs.builder import Graph, Value
    from opmatrix.graphs.nodes import node_label
    from opmatrix.graphs.sources import node_finder
    from opmatrix.records.errors import Unavailable
    from opmatrix.records.observation import CpuNode, Observation, Reading
    from opmatrix.tasks.boxes import nms

__all__ = [
    "CpuNode",
    "Graph",
    "Job",
    "Observation",
    "Reading",
    "Unavailable",
    "Value",
    "family",
    "nms",
    "node_finder",
    "node_label",
]

# Imported on first use: every pytest run on the machine imports this package for its plugin.
_HOMES = {
    "CpuNode": "records.observation",
    "Graph": "graphs.builder",
    "Job": "executors.guest.job",
    "Observation": "records.observation",
    "Reading": "records.observation",
    "Unavailable": "records.errors",
    "Value": "graphs.builder",
    "family": "catalog.families",
    "nms": "tasks.boxes",
    "node_finder": "graphs.sources",
    "node_label": "graphs.nodes",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'opmatrix' has no attribute {name!r}")
    return getattr(import_module(f"opmatrix.{_HOMES[name]}"), name)
