"""Works out the shapes and constants that the rewrites of a faulty place would need."""

from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.tidying.constants import TIDYING
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.places import NodeRewrite


def run(focus: Focus) -> None:
    if _is_untidy(focus) and focus.search.is_new(TIDYING.text):
        focus.offer_rewrites([NodeRewrite.of_model(TIDYING)], prepares=True)


def _is_untidy(focus: Focus) -> bool:
    wiring, graph = focus.cutter.wiring, focus.cutter.model.graph
    for index in {index for place in focus.places for index in focus.around(place)}:
        site = Site(focus.view, graph.node[index])
        static = (
            each for each in wiring.reads[index] if wiring.producer.get(each) in wiring.static
        )
        if site.shape(site.output) is None or any(site.constant(each) is None for each in static):
            return True
    return bool(focus.cutter.model.functions)
