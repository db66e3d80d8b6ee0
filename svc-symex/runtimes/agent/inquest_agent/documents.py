"""Extracts scripts from doctests, code blocks in documentation, and example programs."""

from __future__ import annotations

import ast
import contextlib
import doctest
import re
import textwrap
from collections.abc import Iterator

from .extract import Extractor, assemble
from .index import FUNCTIONS
from .project import parse
from .scopes import Scope

FENCED = re.compile(r"(?ms)^ *```+ *\{?(?:py|python|python3|pycon|code-block\} python)? *\n(.*?)^ *```")
DIRECTIVE = re.compile(r"(?m)(?:::|:: (?:python|pycon)\w*) *\n(?: +:.*\n)*\n((?:(?: {2,}.*)?\n)+)")


def scripts_of(extractor: Extractor, path: str, is_example: bool) -> Iterator[str]:
    text = extractor.index.project.read(path)
    if not path.endswith(".py"):
        blocks = [textwrap.dedent(it) for it in FENCED.findall(text) + DIRECTIVE.findall(text)]
        blocks = [it for it in blocks if ">>>" not in it] + [
            prompted(it) for it in re.split(r"\n\s*\n(?=\S)", text)
        ]
    elif is_example:
        blocks = [text]
    else:
        tree = extractor.index.project.tree(path) if ">>>" in text else None
        holders = (it for it in ast.walk(tree) if isinstance(it, (*FUNCTIONS, ast.ClassDef))) if tree else ()
        blocks = [prompted(ast.get_docstring(it) or "") for it in (tree, *holders) if it]
    bodies = [unguarded(tree.body) for tree in map(parse, blocks) if tree]
    # A later block of a document may use what an earlier block imported or defined.
    plain = extractor.scope(path, "").plain
    scope = Scope(extractor.index, path, [it for body in reversed(bodies) for it in body], plain, None)
    scope.definitions = {name: nodes[-1:] for name, nodes in scope.definitions.items()}
    for body in bodies:
        if any(isinstance(it, ast.Call) for statement in body for it in ast.walk(statement)):
            # Definitions are rewritten in place when a later block needs them, so work on a copy.
            copy = parse(ast.unparse(ast.fix_missing_locations(ast.Module(body, []))))
            if copy:
                yield assemble([scope.piece(copy, copy.body)])


def prompted(text: str) -> str:
    """Return the code after each `>>>` prompt."""
    with contextlib.suppress(ValueError):
        examples = doctest.DocTestParser().get_examples(text) if ">>>" in text else []
        return "".join(example.source for example in examples if parse(example.source))
    return ""


def unguarded(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Replace each `if __name__ == "__main__"` statement with its body."""
    bodies = (
        it.body if isinstance(it, ast.If) and "__main__" in ast.unparse(it.test) else [it]
        for it in statements
    )
    return [statement for body in bodies for statement in body]
