"""What the reports say of a task: its score, how sure that is, and which decisions changed."""

from collections.abc import Iterator, Sequence

from opmatrix.records.result import Result
from opmatrix.records.task import ENOUGH_INPUTS, ChangedDecision, TaskScore
from opmatrix.records.words import first_few, task_words
from opmatrix.reports.console import one_line

_NAMED_INPUTS = 5
_DOUBTS = {
    "few": f"the task was guessed, so on fewer than {ENOUGH_INPUTS} inputs it excuses no error",
    "chance": "the reference's own score is too low to excuse any error, so check the labels, the "
    "preprocessing, and that a score is in points of 100",
    "empty": "the reference finds nothing on these inputs, so the task excuses no error",
}


def scored_results(results: Sequence[Result]) -> list[Result]:
    """Those with a task, the nearest to its limit or the farthest past it first."""
    scored = [(result.task.limit - result.task.drop, result) for result in results if result.task]
    return [result for _, result in sorted(scored, key=lambda pair: (pair[0], pair[1].id))]


def task_remarks(result: Result) -> list[str]:
    """All that a report of many results says of one's task. Empty if it has none."""
    if not (task := result.task):
        return []
    whose = ", of the converted model on the CPU" if result.depth == "compiled" else ""
    score = f"{task.name}{' (guessed)' if task.guessed else ''}{whose}: {task_words(task)}"
    changed = [f"the decision changed on {first_few(task.changed, 3)}"] if task.changed else []
    return [score, _drop_words(task), *_cautions(task), *calibration_words(result), *changed]


def score_words(task: TaskScore) -> str:
    """For a table."""
    return f"{task.measure} {task.score:.1f} (reference {task.reference:.1f})"


def _drop_words(task: TaskScore) -> str:
    low, high = task.interval
    drop = f"the drop is {task.drop:g} points (95% interval {low:.1f} to {high:.1f})"
    return f"{drop}, {'within' if task.is_kept else 'past'} the limit of {task.limit:g}"


def _cautions(task: TaskScore) -> Iterator[str]:
    if not task.is_certain:
        yield "these inputs are too few to tell on which side of the limit the true drop lies"
    if task.doubt:
        yield _DOUBTS[task.doubt]


def calibration_words(result: Result) -> Iterator[str]:
    """Nothing where the calibration and the judged inputs were given apart."""
    shared, judged = result.judged_calibration_sets, result.input_sets
    if result.held_out:
        yield (
            f"int8 was calibrated on {result.calibration_sets:,} of your inputs, and judged on "
            f"{judged:,} others that were held out"
        )
    elif shared >= judged:
        yield "int8 was judged on its own calibration, so other inputs may do worse"
    elif shared:
        yield f"{shared:,} of the {judged:,} judged inputs also calibrated int8"


def task_lines(results: Sequence[Result]) -> Iterator[str]:
    """Versions that gave the same score share their lines."""
    shared: dict[tuple[object, TaskScore], list[Result]] = {}
    for result in results:
        if result.task:
            shared.setdefault((result.column.line, result.task), []).append(result)
    for (_, task), same in shared.items():
        first, versions = same[0], ", ".join(result.version for result in same)
        whose = ", of the converted model on the CPU" if first.depth == "compiled" else ""
        yield one_line(f"Task {task.name} on {first.column.title(versions)}{whose}:")
        yield f"  {task_words(task)}."
        yield from (f"  {sentence(words)}" for words in (_drop_words(task), *_cautions(task)))
        if task.changed:
            yield f"  The decision changed on {len(task.changed):,} of {task.count:,}:"
            yield from (f"    {one_line(_change(each))}" for each in task.examples[:_NAMED_INPUTS])
        if (more := len(task.changed) - _NAMED_INPUTS) > 0:
            yield f"    and {more:,} more, which --json lists; --out shows them as pictures"
    if any(task.guessed for _, task in shared):
        yield "The model ends in a Softmax, so it is taken to classify. --task gives another task."


def sentence(words: str) -> str:
    return f"{words if words.startswith('int8') else words[0].upper() + words[1:]}."


def _change(change: ChangedDecision) -> str:
    if change.extent:
        return f"{change.input}: {change.extent}"
    label = "" if change.label is None else f" (the label: {change.label})"
    answers = (each.words or "nothing" for each in (change.reference, change.toolchain))
    return f"{change.input}: {' -> '.join(answers)}{label}"
