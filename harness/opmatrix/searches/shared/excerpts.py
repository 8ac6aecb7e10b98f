"""Takes from a toolchain folder's Python files the definitions that a script needs."""

import ast
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Excerpt:
    text: str
    # The names that it binds at its top level, each with what it stands for, such as "os.path".
    names: dict[str, str]
    # The modules that it imports anywhere.
    imports: frozenset[str]


def defined_names(path: Path) -> set[str]:
    return {name for node in ast.parse(path.read_bytes()).body for name in _bound(node)}


def excerpt(path: Path, wanted: Collection[str] | None = None) -> Excerpt:
    """The statements that define `wanted`, and all that those use, as they are written. With no
    `wanted`, all of them. What only a type checker reads is left out."""
    source = path.read_text("utf-8-sig")
    body = [node for node in ast.parse(source).body if not _is_only_for_readers(node)]
    # A statement that binds nothing is there for what it does, as a call is.
    kept = [node for node in body if wanted is None or not _bound(node)]
    needed = {*(wanted or ()), *_used(kept)}
    while more := [node for node in body if node not in kept and _bound(node) & needed]:
        kept += more
        needed |= _used(more)
    kept.sort(key=lambda node: node.lineno)
    lines, text, previous = source.splitlines(), "", None
    for node in kept:
        start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
        while start and lines[start - 1].startswith("#"):
            start -= 1
        if previous and (isinstance(node, _DEFINITIONS) or isinstance(previous, _DEFINITIONS)):
            text += "\n\n"
        elif previous and "" in lines[previous.end_lineno : start]:
            text += "\n"
        text += "\n".join(lines[start : node.end_lineno]) + "\n"
        previous = node
    nodes = [each for node in kept for each in ast.walk(node)]
    imports = {each.module or "" for each in nodes if isinstance(each, ast.ImportFrom)}
    imports |= {name.name for each in nodes if isinstance(each, ast.Import) for name in each.names}
    names = {name: _meaning(name, node, path) for node in kept for name in _bound(node)}
    return Excerpt(text, names, frozenset(imports))


def _meaning(name: str, node: ast.stmt, path: Path) -> str:
    if isinstance(node, ast.Import):
        return name
    return f"{node.module if isinstance(node, ast.ImportFrom) else path.stem}.{name}"


def _is_only_for_readers(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test))


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).partition(".")[0] for each in node.names}
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        return {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return set()


def _used(nodes: Iterable[ast.stmt]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}
