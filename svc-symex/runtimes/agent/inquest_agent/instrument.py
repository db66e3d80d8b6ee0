"""Rewrites the project's modules on import, so that they record which code runs and what it compares.

The inserted calls return before the original code continues, so tracebacks keep their frames and lines.
"""

from __future__ import annotations

import ast
import importlib.abc
import importlib.machinery
import marshal
import os
import sys
import tempfile
from collections.abc import Sequence
from types import CodeType, ModuleType

# The names under which `record` adds its functions to the builtins.
HIT, OPERAND, PROBE = "__inquest_hit__", "__inquest_operand__", "__inquest_probe__"
AFFIX_METHODS = ("startswith", "endswith")
LINE_BITS, TAG_BITS = 20, 12


def feature(file: int, line: int, tag: int = 0) -> int:
    """Encode a location. The tag is 0 for a statement, and comes from the column for a subexpression."""
    return (file << TAG_BITS | tag % (1 << TAG_BITS)) << LINE_BITS | line % (1 << LINE_BITS)


def place_of(number: int) -> tuple[int, int]:
    """Decode the file and line of a feature."""
    return number >> (LINE_BITS + TAG_BITS), number % (1 << LINE_BITS)


def call(name: str, at: ast.expr | ast.stmt, number: int, *operands: ast.expr) -> ast.expr:
    parts: list[ast.expr] = [ast.Name(name, ast.Load()), ast.Constant(number)]
    node = ast.Call(parts[0], [parts[1], *operands], [])
    for part in (node, *parts):
        part.lineno = part.end_lineno = at.lineno
        part.col_offset = part.end_col_offset = at.col_offset
    return node


class Instrumenter:
    def __init__(self, file: int, probed: set[int]) -> None:
        self.file, self.probed = file, probed

    def block(self, statements: list[ast.stmt], in_function: bool) -> list[ast.stmt]:
        """Instrument statements. Outside functions, only the statements of the report's frames get probes."""
        result: list[ast.stmt] = []
        for statement in statements:
            number = feature(self.file, statement.lineno)
            is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            is_declaration = isinstance(statement, (ast.Global, ast.Nonlocal))
            if (in_function or number in self.probed) and not is_text and not is_declaration:
                hit = call(PROBE if number in self.probed else HIT, statement, number)
                result.append(ast.copy_location(ast.Expr(hit), hit))
            self.statement(statement, in_function)
            result.append(statement)
        return result

    def statement(self, node: ast.AST, in_function: bool) -> None:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            node.body = self.block(node.body, not isinstance(node, ast.ClassDef))
            return
        for name, value in ast.iter_fields(node):
            if name in ("handlers", "cases"):
                for clause in value:
                    self.statement(clause, in_function)
            elif name in ("body", "orelse", "finalbody"):
                setattr(node, name, self.block(value, in_function))
            elif name in ("test", "value", "iter") and value is not None and in_function:
                self.expression(value)

    def expression(self, root: ast.expr) -> None:
        for node in list(ast.walk(root)):
            if isinstance(node, ast.BoolOp):
                node.values[1:] = map(self.marked, node.values[1:])
            elif isinstance(node, ast.IfExp):
                node.body, node.orelse = self.marked(node.body), self.marked(node.orelse)
            elif isinstance(node, (ast.ListComp, ast.SetComp, ast.GeneratorExp)):
                node.elt = node.elt if isinstance(node.elt, ast.Starred) else self.marked(node.elt)
            elif isinstance(node, ast.Compare) and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
                node.left, node.comparators[0] = self.compared(node.left, node.comparators[0])
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                is_plain = len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)
                if is_plain and node.func.attr in AFFIX_METHODS:
                    node.func.value, node.args[0] = self.compared(node.func.value, node.args[0])

    def marked(self, node: ast.expr) -> ast.expr:
        """Add a probe to an expression. A hit returns `None`, so `hit or node` has the node's value."""
        hit = call(HIT, node, feature(self.file, node.lineno, node.col_offset + 1))
        return ast.copy_location(ast.BoolOp(ast.Or(), [hit, node]), node)

    def compared(self, left: ast.expr, right: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Add probes to both operands. The right operand's site is the negative of the left operand's."""
        site = feature(self.file, left.lineno, left.col_offset + 1)
        return call(OPERAND, left, site, left), call(OPERAND, right, -site, right)


class Finder(importlib.abc.MetaPathFinder):
    """Imports the given files through the instrumenter, and caches their code on disk for later workers."""

    def __init__(self, files: dict[str, int], probed: set[int]) -> None:
        self.files, self.probed = files, probed
        self.cache = tempfile.mkdtemp(prefix="inquest-code-")

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(fullname, path, target)
        if spec and spec.origin in self.files:
            spec.loader = Loader(fullname, spec.origin, self)
        return spec

    def code_of(self, filename: str, source: bytes) -> CodeType:
        cached = os.path.join(self.cache, str(self.files[filename]))
        try:
            with open(cached, "rb") as file:
                code: CodeType = marshal.load(file)
                return code
        except (OSError, EOFError, ValueError):
            tree = ast.parse(source, filename)
        tree.body = Instrumenter(self.files[filename], self.probed).block(tree.body, False)
        code = compile(tree, filename, "exec", dont_inherit=True)
        with open(cached, "wb") as output:
            marshal.dump(code, output)
        return code


class Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, fullname: str, path: str, finder: Finder) -> None:
        super().__init__(fullname, path)
        self.finder = finder

    def get_code(self, fullname: str | None) -> CodeType:
        return self.finder.code_of(self.path, self.get_data(self.path))
