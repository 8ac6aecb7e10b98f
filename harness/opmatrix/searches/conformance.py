"""What every toolchain folder must do. `opmatrix toolchains conform` runs these checks."""

import ast
import difflib
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import get_args

from opmatrix.catalog.toolchains.finding import Toolchain
from opmatrix.catalog.toolchains.manifests import Converter, Extra, Version
from opmatrix.catalog.toolchains.rules import Rules
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.contract import Driver
from opmatrix.executors.installs.conda import conda_pins
from opmatrix.graphs.builder import Graph, Value, finish
from opmatrix.graphs.editing.steps import editable_copy
from opmatrix.records.case import Case, Cell, Sample
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput, Unavailable
from opmatrix.records.observation import Ending, Observation, Reading
from opmatrix.records.result import Result, Status
from opmatrix.searches.shared.driver_calls import driver_calls

_PIN = re.compile(r"[\w.-]+==\S+( *;[^#]*?)?( +--hash=sha256:\w{64})+ *")
_PARAMETERS = {
    name: list(inspect.signature(function).parameters)[1:]
    for name, function in vars(Driver).items()
    if not name.startswith("_")
}
_ODD_LOGS = ("", "\n\n", "Traceback", "E: (", "\x00 [] {} %s \\", ": " * 1000)


@dataclass(frozen=True)
class CheckOutcome:
    subject: str
    check: str
    # Empty if it holds.
    problem: str = ""
    # It could not be tried here, and `problem` says why.
    skipped: bool = False


def check_folder(toolchain: Toolchain) -> Iterator[CheckOutcome]:
    checks: dict[str, Callable[[Toolchain], str]] = {
        "its locks are hashed and hold no address": _locks,
        "it imports only opmatrix's public names": _imports,
        "its driver's functions have the right names and parameters": _functions,
        "its known limits can be read": _limits,
        "its adapter reads any log": _adapter,
        "a bundle's script can be made of its driver": _script,
    }
    for name, check in checks.items():
        try:
            problem = check(toolchain)
        except (BadInput, SyntaxError) as error:
            problem = str(error)
        yield CheckOutcome(toolchain.name, name, problem)


def check_column(evaluator: Evaluator, column: Column) -> Iterator[CheckOutcome]:
    checks: dict[str, tuple[Callable[[], Sample], Callable[[Result], bool]]] = {
        "a convolution passes": (partial(_built, _convolution), _passes),
        "two inputs and two outputs keep their order": (partial(_built, _two_by_two), _passes),
        "an unknown operator is the toolchain's refusal": (_unknown_operator, _is_refusal),
    }
    for name, (make, holds) in checks.items():
        result = evaluator.examine(Cell(Case.of("conformance", make()), column)).result
        problem = "" if holds(result) else f"{result.status}: {result.message}"
        if result.depth == "compiled":
            name += " (compiled only)"
        yield CheckOutcome(column.id, name, problem, result.status is Status.UNAVAILABLE)


def try_known_good(evaluator: Evaluator, column: Column) -> Result:
    """`opmatrix toolchains doctor`: a model that every toolchain takes."""
    return evaluator.examine(Cell(Case.of("doctor", _built(_convolution)), column)).result


def _locks(toolchain: Toolchain) -> str:
    manifest = toolchain.manifest
    sources: list[Version | Extra | Converter] = [*toolchain.versions.values()]
    sources += [*manifest.extras.values(), *filter(None, [manifest.converter])]
    for name in filter(None, (each.conda_lock for each in sources)):
        conda_pins(toolchain.folder / name)
    for lock in (toolchain.folder / each.lock for each in sources if each.lock):
        first, *lines = lock.read_text("utf-8-sig").replace("\\\n", "").splitlines() or [""]
        if not first.startswith("# python: 3."):
            return f"{lock} doesn't start with its Python version"
        for line in (each for each in lines if each.partition("#")[0].strip()):
            if not _PIN.fullmatch(line):
                return f"{lock} has a line that is no hashed pin: {line[:80]}"
    return ""


def _imports(toolchain: Toolchain) -> str:
    for path in (each for each in toolchain.files if each.suffix == ".py"):
        if re.search(rb"^\s*(from|import) opmatrix\.", path.read_bytes(), re.MULTILINE):
            return f"{path} imports a submodule, and every submodule is private"
    return ""


def _functions(toolchain: Toolchain) -> str:
    driver = toolchain.folder / "driver.py"
    body = ast.parse(driver.read_bytes()).body if driver.is_file() else []
    defined = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    absent = [name for name in _PARAMETERS if name not in defined]
    for name, arguments in defined.items():
        if name not in _PARAMETERS:
            meant = difflib.get_close_matches(name, absent, n=1, cutoff=0.75)
            if meant and not name.startswith("_"):
                return f"{name} is no stage's function; did you mean {meant[0]}?"
        elif len(arguments.args) != len(_PARAMETERS[name]) and not arguments.vararg:
            return f"write {name}({', '.join(_PARAMETERS[name])})"
    return "restore needs save" if "restore" in defined and "save" not in defined else ""


def _limits(toolchain: Toolchain) -> str:
    if toolchain.limits.is_file():
        Rules(toolchain)
    return ""


def _adapter(toolchain: Toolchain) -> str:
    read = getattr(toolchain.adapter, "read", None)
    model = _built(_convolution).proto
    for ending, log in ((each, log) for each in get_args(Ending) for log in _ODD_LOGS if read):
        try:
            seen = Observation(ending=ending, stage="compile", message=log, log=log)
            if read and not isinstance(read(seen, model), Reading):
                return f"read returns no Reading for the ending {ending!r}"
        except Unavailable:
            pass
        except Exception as error:
            return f"read raises {error!r} for the ending {ending!r} and the log {log[:20]!r}"
    return ""


def _script(toolchain: Toolchain) -> str:
    if not toolchain.driver_files:
        return ""
    calls = driver_calls(toolchain, ["save", "execute"])
    if "build" not in calls.functions:
        return "driver.py defines no build(job, loaded)"
    for part in (calls.own, *calls.siblings.values()):
        if any(module.partition(".")[0] == "opmatrix" for module in part.imports):
            return "a driver imports opmatrix, which the toolchain's Python doesn't have"
    return ""


def _built(build: Callable[[Graph], Value | tuple[Value, ...]]) -> Sample:
    g = Graph(opset=11)
    return finish(g, build(g))


def _convolution(g: Graph) -> Value:
    """With the attributes that exporters write, which some importers can't do without."""
    window = {"kernel_shape": [3, 3], "strides": [1, 1], "pads": [1, 1, 1, 1]}
    return g.Relu(g.Conv(g.input(1, 4, 8, 8), g.weight(8, 4, 3, 3), **window))


def _two_by_two(g: Graph) -> tuple[Value, Value]:
    wide, narrow = g.input(1, 8, 6, 6), g.input(1, 4, 6, 6)
    pooled = g.MaxPool(narrow, kernel_shape=[2, 2], strides=[2, 2])
    return g.Conv(wide, g.weight(4, 8, 1, 1), kernel_shape=[1, 1]), pooled


def _unknown_operator() -> Sample:
    sample = _built(_convolution)
    model = editable_copy(sample)
    model.graph.node[-1].op_type, model.graph.node[-1].domain = "Unheard", "example"
    model.opset_import.add(domain="example", version=1)
    return Sample(model.SerializeToString(), sample.inputs)


def _passes(result: Result) -> bool:
    return result.status is Status.PASS


def _is_refusal(result: Result) -> bool:
    """A toolchain may also leave what it doesn't know to the CPU, or crash on it."""
    return result.status.is_fault
