"""Searches for a build that keeps the values which a number format loses, the cheapest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from opmatrix.catalog.vendor_options import with_options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.cut import Cutter
from opmatrix.graphs.division import Division, after, divide, light_tail
from opmatrix.records.case import Case
from opmatrix.records.column import Column
from opmatrix.records.result import Result
from opmatrix.searches.fix.budget import Budget, BudgetSpent
from opmatrix.searches.fix.builds import Build, Builder, BuildPlan, is_right
from opmatrix.searches.fix.checks import EquivalenceCheck
from opmatrix.searches.shared.layers import Layer, NoLayers, measure_layers
from opmatrix.searches.shared.loss_causes import Loss
from opmatrix.searches.shared.narrow import bisect
from opmatrix.searches.shared.precision_loss import find_loss
from opmatrix.searches.shared.trials import on_worst_input

# Of all multiplications: the most that a tail may take to the host, and that a light one has.
_MOST_HOST_WORK = 0.1
_LIGHT_WORK = 0.01
# A change that lowers the noise by less is not worth what it costs.
_WORTH_KEEPING = 0.9
_MOST_UNJOINED = 4


@dataclass(frozen=True)
class Tuning:
    original: Build
    # In the order of trying.
    tried: tuple[Build, ...]
    # None if nothing beat the original. `confirmed` is its part for the chip, built anew.
    best: Build | None
    confirmed: Result | None
    is_reached: bool
    # The numbers of the sets of inputs. They overlap if the search could hold none out.
    choosing: tuple[int, ...]
    reporting: tuple[int, ...]
    # A tail on the host is possible, and was not allowed.
    split_may_help: bool
    interrupted: bool
    is_out_of_time: bool


def tune(
    evaluator: Evaluator,
    case: Case,
    column: Column,
    result: Result,
    split: bool,
    budget: Budget,
) -> Tuning:
    """`result` is a mismatch whose cause is the precision."""
    return _PrecisionSearch(evaluator, case, column, result, budget).run(split)


class _PrecisionSearch:
    def __init__(
        self, evaluator: Evaluator, case: Case, column: Column, result: Result, budget: Budget
    ) -> None:
        self._evaluator, self._column, self._result = evaluator, column, result
        self._budget, self._progress = budget, budget.go_on
        self._toolchain = evaluator.toolchains[column.toolchain]
        self._builder = Builder(evaluator, case, column, result.task)
        self._worst_case = on_worst_input(case, result)
        self._all = range(len(self._builder.sets))
        self._choosing: Sequence[int] = self._builder.choosing
        self._tried: list[Build] = []
        self._losses: dict[bytes, tuple[Loss | None, Cutter]] = {}
        budget.tell("building the model as it is")
        self._original = self._best = self._builder.build(BuildPlan(self._worst_case.load()))
        if not self._choosing or is_right(self._original, self._choosing):
            self._choosing = self._all  # These alone don't show the loss.

    def run(self, split: bool) -> Tuning:
        steps = [
            self._try_options,
            self._try_unjoining,
            *[self._try_tails] * split,
            self._try_precise,
        ]
        interrupted = is_out_of_time = False
        try:
            for step in steps:
                if not self._is_done():
                    step()
        except KeyboardInterrupt:
            interrupted = True
        except BudgetSpent:
            is_out_of_time = True
        best = None if self._best is self._original else self._best
        self._budget.tell("checking the result in a new worker")
        confirmed = self._builder.confirm(best) if best else None
        is_reached = self._is_done() and bool(best)
        is_dearer = not is_reached or bool(self._best.plan.precise_nodes)
        return Tuning(
            self._original,
            tuple(self._tried),
            best,
            confirmed,
            is_reached,
            tuple(self._choosing),
            tuple(self._builder.reporting),
            split_may_help=not (split or interrupted) and is_dearer and any(self._divisions()),
            interrupted=interrupted,
            is_out_of_time=is_out_of_time,
        )

    def _is_done(self) -> bool:
        if not is_right(self._best, self._choosing):
            return False
        if self._is_right_everywhere(self._best):
            return True
        self._choosing = self._all  # The search goes on because of them, so they are not held out.
        return False

    def _is_right_everywhere(self, build: Build) -> bool:
        return is_right(build, [*self._choosing, *self._builder.reporting])

    def _try(self, plans: Sequence[BuildPlan], what: str) -> None:
        """The first that is right becomes the best, or else the one with the least noise."""
        self._progress(f"trying {what}")
        builds = self._evaluator.in_parallel(self._builder.build, plans)
        self._tried += builds
        for build in builds:
            if self._is_done():
                return
            new, old = (each.score(self._choosing) for each in (build, self._best))
            is_quieter = new and (not old or new.noise < _WORTH_KEEPING * old.noise)
            if is_right(build, self._choosing) or (
                is_quieter and build.result.cause != "toolchain"
            ):
                self._best = build

    def _try_options(self) -> None:
        tuning, plans = self._toolchain.manifest.tuning, []
        for options in tuning.candidates if self._column.precision == "int8" else ():
            column = with_options(self._column, self._toolchain, options)
            # The user's own options stand, and a version may lack one.
            if not column.obstacle and self._column.options.keys().isdisjoint(options):
                plans.append(replace(self._best.plan, options=options))
        # No calibration helps where the output itself has one scale for parts far apart.
        loss, cutter = self._loss(self._best.plan)
        if loss and loss.kind == "joined" and not cutter.wiring.after(loss.node):
            return
        for start in range(0, len(plans), self._evaluator.cores):
            if not self._is_done():
                self._try(plans[start : start + self._evaluator.cores], "the toolchain's options")

    def _try_unjoining(self) -> None:
        from opmatrix.graphs.unjoin import unjoined  # Its imports take half a second.

        plan, trials = self._best.plan, self._builder.trials
        for _ in range(_MOST_UNJOINED):
            loss, cutter = self._loss(plan)
            node = cutter.model.graph.node[loss.node] if loss and loss.kind == "joined" else None
            model = (
                unjoined(plan.sample, node.output[0]) if node and node.op_type == "Concat" else None
            )
            if not (loss and model) or self._is_done():
                return
            changed = replace(plan.sample, model=model)
            if EquivalenceCheck(plan.sample, trials, more_inputs=2).difference(changed).problem:
                return
            plan = replace(
                plan, sample=changed, unjoined=(*plan.unjoined, cutter.labels[loss.node])
            )
            self._try([plan], f"the model without {plan.unjoined[-1]}")

    def _try_tails(self) -> None:
        plans = [replace(self._best.plan, division=each) for each in self._divisions()]
        if plans:
            self._try(plans, "a tail on the host")

    def _divisions(self) -> Iterator[Division]:
        """The shortest tail that holds the loss, then all that follows the model's real layers."""
        loss, cutter = self._loss(self._best.plan)
        shortest = after(cutter, [loss.node] if loss else [])
        light = light_tail(cutter, _LIGHT_WORK)
        for nodes in dict.fromkeys(map(frozenset, (shortest, shortest | light, light))):
            division = divide(cutter, nodes)
            if division and division.work_share <= _MOST_HOST_WORK:
                yield division

    def _try_precise(self) -> None:
        """The layers that harm the outputs most: more each time, then as few as will do."""
        option, base = self._toolchain.manifest.tuning.precise_tensors, self._best
        if not option or self._column.precision != "int8" or option in self._column.options:
            return
        try:
            case = self._worst_case.with_sample(base.plan.for_chip)
            layers = measure_layers(self._evaluator, case, base.result, self._progress).layers
        except NoLayers:
            return

        def is_enough(count: int) -> bool:
            plan = _with_precise(base.plan, option, layers[:count])
            self._progress(f"trying {count} of {len(layers)} layers in higher precision")
            self._tried.append(build := self._builder.build(plan))
            new, old = (each.score(self._choosing) for each in (build, self._best))
            if self._is_right_everywhere(build):
                self._best = build
            elif is_right(build, self._choosing):
                self._choosing = self._all
            elif not self._is_done() and new and old and new.noise < _WORTH_KEEPING * old.noise:
                self._best = build
            return self._best is build and self._is_right_everywhere(build)

        _fewest(is_enough, len(layers))

    def _loss(self, plan: BuildPlan) -> tuple[Loss | None, Cutter]:
        if plan.sample.model not in self._losses:
            trials = self._builder.trials
            cutter = Cutter(plan.sample, trials.reference)
            loss = find_loss(trials.references(plan.sample), cutter, self._result)
            self._losses[plan.sample.model] = loss, cutter
        return self._losses[plan.sample.model]


def _with_precise(plan: BuildPlan, option: str, layers: Sequence[Layer]) -> BuildPlan:
    ordered = sorted(layers, key=lambda layer: layer.node)
    tensors = (name for layer in ordered for name in (*layer.fused_tensors, layer.tensor))
    options = {**plan.options, option: list(dict.fromkeys(tensors))}
    return replace(plan, options=options, precise_nodes=tuple(layer.label for layer in ordered))


def _fewest(is_enough: Callable[[int], bool], most: int) -> None:
    """Each try is a build, so it ends within an eighth of the fewest."""
    too_few, count = 0, 1
    while not is_enough(count):
        if count >= most:
            return
        too_few, count = count, min(count * (4 if count < 16 else 2), most)
    step = max(count // 8, 1)
    bisect(too_few // step, -(-count // step), lambda steps: is_enough(steps * step))
