"""`-k` expressions, as pytest reads them. Cells are filtered before pytest makes any item."""

import re
from collections.abc import Callable

from opmatrix.records.errors import BadInput

Matcher = Callable[[str], bool]
_WORD = r"[\w:+\-.\[\]\\/]+"
_OPERATORS = ("and", "or", "not")
_MAX_DEPTH = 50


def words(expression: str) -> list[str]:
    return [word for word in re.findall(_WORD, expression) if word not in _OPERATORS]


def matcher(expression: str) -> Matcher:
    """A word matches any part of a name, in any case."""
    tokens = re.findall(rf"{_WORD}|\S", expression)[::-1]
    if not tokens:
        return lambda name: True

    def syntax_error() -> BadInput:
        place = f"at {tokens[-1]!r}" if tokens else "where it ends"
        return BadInput(f"-k {expression!r} is wrong {place}; join words with and, or, not, ( )")

    def take(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def joined(operator: str, read: Callable[[], Matcher]) -> Matcher:
        parts = [read()]
        while take(operator):
            parts.append(read())
        combine = any if operator == "or" else all
        return parts[0] if len(parts) == 1 else lambda name: combine(part(name) for part in parts)

    def any_of(depth: int) -> Matcher:
        return joined("or", lambda: joined("and", lambda: operand(depth)))

    def operand(depth: int) -> Matcher:
        if depth > _MAX_DEPTH:
            raise syntax_error()
        if take("not"):
            negated = operand(depth + 1)
            return lambda name: not negated(name)
        if take("("):
            inner = any_of(depth + 1)
            if take(")"):
                return inner
        elif tokens and words(tokens[-1]):
            word = tokens.pop().lower()
            return lambda name: word in name
        raise syntax_error()

    whole = any_of(0)
    if tokens:
        raise syntax_error()
    return lambda name: whole(name.lower())
