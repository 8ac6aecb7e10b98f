"""What `--task`, or `task` in a MODEL.toml, may name."""

import re
from pathlib import Path

from opmatrix.catalog.settings.flags import ModelSettings
from opmatrix.records.errors import BadInput
from opmatrix.records.task import TASK_NAMES, TaskRequest


def function_of(text: str) -> tuple[Path, str] | None:
    """The file and the name in FILE.py:NAME."""
    parts = re.fullmatch(r"(.+\.py):(\w+)", text)
    return (Path(parts[1]).absolute(), parts[2]) if parts else None


def task_request(settings: ModelSettings) -> TaskRequest:
    name = settings.task
    function = function_of(settings.named_tasks.get(name, name)) if name else None
    if name and not function and (name := name.lower()) not in TASK_NAMES:
        known = ", ".join([*TASK_NAMES, *settings.named_tasks])
        raise BadInput(f"no task is named {settings.task!r}; choose from {known} or FILE.py:NAME")
    if function and name not in settings.named_tasks:
        name = f"{function[0].name}:{function[1]}"
    labels, classes = (Path(each) if each else None for each in (settings.labels, settings.classes))
    for path in filter(None, [labels, classes]):
        if not path.exists():
            raise BadInput(f"{path}: No such file or directory")
    return TaskRequest(name, function, labels, classes, settings.max_drop)
