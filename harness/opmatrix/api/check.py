"""`opmatrix.check`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from opmatrix.api.call import opened
from opmatrix.api.loading import Data, Labels, Model, PathName, TaskFunction, UserModel
from opmatrix.catalog.toolchains.finding import digest
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.installs.environments import Progress
from opmatrix.history import runs
from opmatrix.history.baselines import known_faults
from opmatrix.records.errors import Exit
from opmatrix.records.result import Result, Status
from opmatrix.records.run import Run, RunInfo, start_time
from opmatrix.reports.model.model_page import render_model_page
from opmatrix.searches.check import search
from opmatrix.searches.shared.choice import most_telling
from opmatrix.searches.shared.layers import LayerErrors, NoLayers, measure_layers
from opmatrix.writing.destination import Destination


@dataclass(frozen=True, kw_only=True)
class CheckReport(search.Diagnosis):
    layers: LayerErrors | None
    # Why there are no `layers`, where they were asked for.
    no_layers: str
    user: UserModel = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.exit is Exit.OK

    @property
    def notices(self) -> tuple[str, ...]:
        return self.user.case.load().notices

    def save(
        self,
        folder: PathName | None = None,
        *,
        plot: PathName | None = None,
        force: bool = False,
        next_steps: Sequence[str] = (),
    ) -> None:
        """The folder is a run's too, so `diff` and `report` take it."""
        # Neither folder changes until the files of both are whole.
        with ExitStack() as held:
            if folder:
                held.enter_context(runs.claim_folder(Path(folder)))
                batch = held.enter_context(runs.run_folder(Path(folder), force).writing())
                batch.remove(*runs.files_of_run(Path(folder)))
                info = RunInfo(
                    opmatrix=version("opmatrix"),
                    started=start_time(),
                    plan=digest(*(result.id for result in self.results))[:16],
                    planned=len(self.results),
                    finished=True,
                )
                page = render_model_page(self, self.user.case.load(), self.layers, next_steps, info)
                batch.path(runs.PAGE).write_bytes(page.encode())
                runs.stage_run(Run(info, tuple(map(runs.with_short_log, self.results))), batch)
                for result in self.results:
                    runs.stage_log(result, batch)
            if self.layers and plot:
                from opmatrix.reports.model.layers_plot import (
                    save_plot,  # matplotlib is slow to import.
                )

                batch = held.enter_context(Destination(Path(plot).parent, force).writing())
                save_plot(self.layers, batch.path(Path(plot).name))


def check(
    model: Model,
    *,
    inputs: Data | None = None,
    calibration: Data | None = None,
    labels: Labels | None = None,
    task: str | TaskFunction | None = None,
    locate: bool = True,
    layers: bool = False,
    budget: float = search.SECONDS_FOR_MORE_PLACES,
    progress: Progress = lambda text: None,
    **settings: object,
) -> CheckReport:
    """Tries a model on every version, and names the nodes at fault. `settings` are the keys of
    opmatrix.toml and of MODEL.toml."""
    data = {"inputs": inputs, "calibration": calibration, "labels": labels, "task": task}
    with opened(model, settings | data) as (evaluator, user):
        return check_model(evaluator, user, locate, layers, budget, progress)


def check_model(
    evaluator: Evaluator,
    user: UserModel,
    locate: bool,
    measures_layers: bool,
    budget: float,
    progress: Progress,
) -> CheckReport:
    known = list(known_faults())
    diagnosis = search.check(
        evaluator, user.case, known, search=locate, seconds_for_more=budget, progress=progress
    )
    layers, no_layers = None, ""
    if measures_layers and not diagnosis.interrupted:
        try:
            layers = measure_layers(evaluator, user.case, _least_exact(diagnosis.results), progress)
        except NoLayers as error:
            no_layers = str(error)
    return CheckReport(**vars(diagnosis), layers=layers, no_layers=no_layers, user=user)


def _least_exact(results: Sequence[Result]) -> Result:
    """The newest with wrong numbers, or else the one with the largest error."""
    ran = [each for each in results if each.depth != "compiled"]
    if not (compared := [each for each in ran if any(o.compared for o in each.outputs)]):
        raise NoLayers("no column gave values to compare")
    wrong = [each for each in compared if each.status is Status.MISMATCH]
    return most_telling(wrong) if wrong else max(compared[::-1], key=lambda each: each.error or 0)
