"""Reads the variables of a report, which an SDK sends as JSON with Python's printed forms at the leaves."""

from __future__ import annotations

import ast
import json
import re
from dataclasses import dataclass
from typing import Any

from .project import parse

# What the scrubber leaves in a string, and a harmless value of the same kind.
STAND_INS = {"[email]": "user@example.com", "[ip]": "192.0.2.1", "[card]": "4242424242424242"}
# These, and what else a scrubber leaves in the place of a value.
MARKS = re.compile("|".join([r"\[(secret|personal|Filtered)]|/USER\b", *map(re.escape, STAND_INS.values())]))


@dataclass(frozen=True)
class Unknown:
    """A printed form that is no plain literal."""

    text: str


def load(text: str) -> Any:
    """The JSON of a variable or a body."""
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
    """The plain value of a variable. Nothing is evaluated: a leaf is a literal, or it stays unknown."""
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
    """Whether a variable looks as the report shows it. None of the value's own methods is run."""
    if isinstance(expected, Unknown):
        return not isinstance(value, (str, int)) and type(value).__name__ in expected.text
    if isinstance(expected, dict):
        return type(value) is dict and [key for key in value if type(key) is str] == list(expected)
    if isinstance(expected, list):
        is_alike = type(value) in (list, tuple) and len(value) == len(expected)
        return is_alike and all(map(resembles, value, expected))
    return type(value) is type(expected) and bool(value == expected)
