"""Makes the task that the user asks for, or the one that is plain from the model."""

import ast
import re
from collections.abc import Sequence

import onnx

from opmatrix.graphs.inputs.images import input_size
from opmatrix.records.case import Array, Sample
from opmatrix.records.errors import BadInput
from opmatrix.records.task import TASK_NAMES, TaskRequest
from opmatrix.records.text_files import read_text
from opmatrix.tasks.box_labels import CLASS_LIST
from opmatrix.tasks.classify import Classify, as_rows, is_row
from opmatrix.tasks.detect import Detect
from opmatrix.tasks.embed import Embed
from opmatrix.tasks.kind import Setting
from opmatrix.tasks.own import of_function
from opmatrix.tasks.segment import Segment
from opmatrix.tasks.task import Task
from opmatrix.tasks.text import Text

_MAKERS = {kind.name: kind.of_outputs for kind in (Classify, Detect, Segment, Text, Embed)}
_MOVING = {"Cast", "Flatten", "Identity", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze"}


def choose_task(sample: Sample, model: onnx.ModelProto, outputs: Sequence[Array]) -> Task | None:
    """`outputs` are the reference's on the first input. Labels are read and checked now."""
    request = sample.task
    assert request
    endings = _last_operators(model.graph)
    is_guessed = not (request.name or request.function)
    if is_guessed and not _ends_in_one_softmax(list(endings.values()), outputs):
        if request.labels or request.max_drop is not None:
            raise BadInput(
                f"labels and max_drop need a task: give --task {', '.join(TASK_NAMES)} or "
                "FILE.py:NAME"
            )
        return None
    setting = Setting(
        request,
        dict(zip(request.outputs, outputs, strict=True)),
        frozenset(name for name, last in endings.items() if last in ("Sigmoid", "Softmax")),
        _class_names(request, model),
        input_size(sample.inputs),
        sample.images,
    )
    name = request.name or Classify.name
    kind, decide, read = (of_function if request.function else _MAKERS[name])(setting)
    return Task(name, kind, decide, frozenset(read), is_guessed)


def _last_operators(graph: onnx.GraphProto) -> dict[str, str]:
    """By output, the operator that computed its values."""
    last: dict[str, str] = {}
    for node in graph.node:
        operator = last.get(node.input[0], "") if node.op_type in _MOVING else node.op_type
        last |= dict.fromkeys(node.output, operator)
    return {value.name: last.get(value.name, "") for value in graph.output}


def _ends_in_one_softmax(operators: list[str], outputs: Sequence[Array]) -> bool:
    if operators != ["Softmax"] or not (outputs[0].size and is_row(outputs[0])):
        return False
    rows = as_rows(outputs[0])
    return rows.shape[1] > 1 and bool((abs(rows.sum(1, float) - 1) < 0.01).all())


def _class_names(request: TaskRequest, model: onnx.ModelProto) -> list[str]:
    """Ultralytics and PaddleOCR's exporters keep them in the model."""
    stored = {each.key: each.value for each in model.metadata_props}
    if request.classes:
        if not (listed := _lines(read_text(request.classes))):
            raise BadInput(f"{request.classes} lists no class")
        return listed
    if "character" in stored:
        return _lines(stored["character"])
    try:
        names = ast.literal_eval(stored.get("names", ""))
        return [str(names[number]) for number in range(len(names))]
    except (SyntaxError, ValueError, TypeError, LookupError, MemoryError, RecursionError):
        beside = request.labels and request.labels / CLASS_LIST
        return _lines(read_text(beside)) if beside and beside.is_file() else []


def _lines(text: str) -> list[str]:
    """A line of one space names the space. Other blank lines at the end name nothing."""
    lines = re.split(r"\r\n?|\n", text)
    while lines and lines[-1] != " " and not lines[-1].strip(" \t"):
        lines.pop()
    return [line.strip() or line for line in lines]
