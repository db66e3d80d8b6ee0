"""Records the values and output of a test's statements, so that two builds can be compared."""

from __future__ import annotations

import ast
import io
import re
import sys
from typing import Any

RECORDER = "__inquest_outputs__"
ADDRESS = re.compile(r"0x[0-9a-f]{6,}|\b\d{14,15}\b")
MAX_TEXT = 20_000


class Outputs:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.printed = io.TextIOWrapper(io.BytesIO(), errors="replace", write_through=True)

    def recording(self, source: str, variables: dict[str, Any]) -> ast.Module:
        """Rewrite a test to record its values in this object. The caller must restore `sys.stdout`."""
        variables[RECORDER], sys.stdout = self, self.printed
        module = ast.parse(source)
        function = module.body[-1]
        if isinstance(function, ast.FunctionDef):
            # An asynchronous test has its statements in the nested function `scenario`.
            first = function.body[0]
            body = (
                first.body
                if isinstance(first, ast.AsyncFunctionDef) and first.name == "scenario"
                else function.body
            )
            record_values(body)
            body.append(ast.Expr(call("variables", ast.Call(ast.Name("locals", ast.Load()), [], []))))
        return ast.fix_missing_locations(module)

    def value(self, value: object) -> None:
        self.lines.append(shown(value))

    def variables(self, variables: dict[str, object]) -> None:
        self.lines.extend(shown(value) for _, value in sorted(variables.items()))
        self.lines.append("the test ran to its end")

    def text(self) -> str:
        printed = b"" if self.printed.closed else self.printed.buffer.getvalue()
        return "\n".join([*self.lines, shown(printed.decode(errors="replace"))])


def call(method: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(RECORDER, ast.Load()), method, ast.Load()), [argument], [])


def record_values(body: list[ast.stmt]) -> None:
    for statement in body:
        if isinstance(statement, ast.Expr):
            statement.value = ast.copy_location(call("value", statement.value), statement.value)
        elif isinstance(statement, (ast.With, ast.AsyncWith, ast.For, ast.If, ast.Try)):
            record_values(statement.body)


def shown(value: object) -> str:
    """Format a value as one line, without addresses or set order, which differ between runs."""
    try:
        text = repr(sorted(map(repr, value)) if isinstance(value, (set, frozenset)) else value)
    except Exception as error:
        text = f"its repr raises {type(error).__name__}"
    return ADDRESS.sub("ADDRESS", text[:MAX_TEXT]).replace("\n", "\\n")
