"""Changes the model as a whole, as by another opset."""

from opmatrix.graphs.rewrites import listing
from opmatrix.graphs.rewrites.contract import Site
from opmatrix.graphs.rewrites.patch import DoesNotApply
from opmatrix.records.result import Result
from opmatrix.searches.fix.equivalence import EquivalenceCheck
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.input_range import RangeFinding
from opmatrix.searches.fix.places import NodeRewrite, rewritten


def run(focus: Focus) -> None:
    for place, part, before in focus.faulty_parts():
        equivalence = EquivalenceCheck(part, focus.trials)
        ranges = focus.range_check(part, is_for_the_model=True)
        sites = [Site(focus.view, focus.cutter.model.graph.node[index]) for index in place]
        kind = {site.operator: site for site in sites}
        for variant in (v for each in listing.OF_THE_MODEL for s in kind.values() for v in each(s)):
            if not focus.search.is_new(focus.result.column.id, variant.text, *kind):
                continue
            edit = NodeRewrite.of_model(variant)
            focus.search.budget.go_on(f"trying the model with {variant.text}")
            outcome: Result | str
            try:
                changed = rewritten(part, [edit])
                problem = equivalence.difference(changed).problem
                finding = RangeFinding(problem) if problem else ranges.of(changed)
                edit = edit.within_users_data() if finding.needs_users_data else edit
                outcome = finding.problem or focus.trials.evaluate(changed)
            except DoesNotApply as error:
                outcome = str(error)
            helps = focus.helps_part([edit.change], place, before, outcome)
            if helps and focus.offer_rewrites([edit]):
                return
