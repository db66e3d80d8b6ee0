"""Reads a report's variables, which an SDK sends as JSON with `repr` strings as leaves."""

from __future__ import annotations

import ast
import json
import re
from dataclasses import dataclass
from typing import Any

from .project import parse

# The scrubber's placeholders, each with a harmless value of the same kind.
STAND_INS = {"[email]": "user@example.com", "[ip]": "192.0.2.1", "[card]": "4242424242424242"}
# Matches those replacement values and the other placeholders that scrubbers leave.
MARKS = re.compile("|".join([r"\[(secret|personal|Filtered)]|/USER\b", *map(re.escape, STAND_INS.values())]))


@dataclass(frozen=True)
class Unknown:
    """A `repr` string that is not a plain literal."""

    text: str


def load(text: str) -> Any:
    """Parse the JSON of a variable or a request body."""
    try:
        return json.loads(restore(text))
    except (ValueError, RecursionError):
        return None


def restore(text: str) -> str:
    for mark, stand_in in STAND_INS.items():
        text = text.replace(mark, stand_in)
    return text


def is_scrubbed(text: str) -> bool:
    return bool(MARKS.search(restore(text)))


def decode(text: str) -> object:
    """Return a variable's plain value. Nothing is evaluated: each leaf is a literal or `Unknown`."""
    return decoded(load(text))


def decoded(value: Any) -> object:
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if isinstance(value, dict):
        return {key: decoded(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    node = expression(value)
    try:
        return ast.literal_eval(node) if node else Unknown(value)
    except (ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        return Unknown(value)


def expression(text: str) -> ast.expr | None:
    tree = parse(text.strip())
    only = tree.body[0] if tree and len(tree.body) == 1 else None
    return only.value if isinstance(only, ast.Expr) else None


def resembles(value: Any, expected: Any) -> bool:
    """Whether a variable matches its reported value. None of the value's own methods is called."""
    if isinstance(expected, Unknown):
        return not isinstance(value, (str, int)) and type(value).__name__ in expected.text
    if isinstance(expected, dict):
        return type(value) is dict and [key for key in value if type(key) is str] == list(expected)
    if isinstance(expected, list):
        is_alike = type(value) in (list, tuple) and len(value) == len(expected)
        return is_alike and all(map(resembles, value, expected))
    return type(value) is type(expected) and bool(value == expected)
