"""Rewrites a test as plain statements that need no test framework and assert nothing."""

from __future__ import annotations

import ast

from .index import FUNCTIONS, last_name

# Context managers that expect a failure or a warning, or that only name a subtest.
EXPECTING = ("raises", "warns", "deprecated_call", "assertRaises", "assertWarns", "assertLogs", "subTest")
RECEIVERS = ("self", "cls")


class Plain(ast.NodeTransformer):
    """Removes a test framework's constructs, and turns attributes of `self` into variables.

    `taken` holds the names that those variables must not use. `own_assertions` holds the project's custom
    assertion methods, which are kept because they call the project's code.
    """

    def __init__(self, taken: set[str], keeps_operators: bool, own_assertions: set[str]) -> None:
        self.taken, self.keeps_operators, self.own_assertions = taken, keeps_operators, own_assertions
        self.has_own_self = False
        # The variables that replace the test's attributes: all that the last block uses, and those that it
        # assigns.
        self.attributes: set[str] = set()
        self.assigned: set[str] = set()

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        module, self.attributes, self.assigned = ast.Module(statements, []), set(), set()
        self.generic_visit(module)
        return module.body

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, (ast.stmt, ast.ExceptHandler)) and getattr(node, "body", None) == []:
            vars(node)["body"] = [ast.Pass()]
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            node.finalbody = [ast.Pass()]
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        before, self.has_own_self = self.has_own_self, True
        self.generic_visit(node)
        self.has_own_self = before
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if self.is_test(node.value):
            name = self.local_name(node.attr)
            self.attributes.add(name)
            self.assigned.update([name] if isinstance(node.ctx, ast.Store) else [])
            return ast.Name(name, node.ctx)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.attributes.update([node.id] if self.is_test(node) else [])
        return node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return self.evaluated(self.visit(node.test))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # Click's runner swallows exceptions by default.
        is_runner = isinstance(node.func, ast.Attribute) and "runner" in last_name(node.func.value).lower()
        if is_runner and last_name(node) == "invoke":
            node.keywords = [it for it in node.keywords if it.arg != "catch_exceptions"]
            node.keywords.append(ast.keyword("catch_exceptions", ast.Constant(False)))
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        value = node.value
        if isinstance(value, ast.Constant):
            return []
        if not isinstance(value, ast.Call) or not isinstance(value.func, ast.Attribute):
            return self.generic_visit(node)
        name, arguments = value.func.attr, value.args
        if last_name(value.func.value) == "super" and not self.has_own_self:
            return []
        if name in self.own_assertions:
            return self.generic_visit(node)
        if name.startswith(EXPECTING) and len(arguments) > 1 + ("Regex" in name):
            function, *rest = arguments[1 + ("Regex" in name) :]
            if isinstance(function, ast.Lambda) and not rest:
                return ast.Expr(self.visit(function.body))
            return ast.Expr(self.visit(ast.Call(function, rest, value.keywords)))
        if self.is_test(value.func.value) and name.startswith(("assert", "fail", "skip", "addCleanup")):
            return [it for argument in arguments for it in self.evaluated(self.visit(argument))]
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        node.items = [it for it in node.items if not last_name(it.context_expr).startswith(EXPECTING)]
        self.generic_visit(node)
        return node if node.items else node.body

    def is_test(self, node: ast.expr) -> bool:
        return not self.has_own_self and isinstance(node, ast.Name) and node.id in RECEIVERS

    def local_name(self, attribute: str) -> str:
        return f"{attribute}_" if attribute in self.taken else attribute

    def evaluated(self, node: ast.expr) -> list[ast.stmt]:
        """Return the parts of a condition that may run the project's code, as statements."""
        if isinstance(node, ast.Compare) and not self.keeps_operators:
            parts = [node.left, *node.comparators]
        elif isinstance(node, ast.BoolOp):
            parts = node.values
        elif isinstance(node, ast.UnaryOp):
            parts = [node.operand]
        elif isinstance(node, ast.Call) and last_name(node) == "isinstance":
            parts = node.args[:1]
        else:
            doing = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.Compare, ast.Await)
            is_idle = isinstance(node, ast.Starred) or not any(isinstance(it, doing) for it in ast.walk(node))
            return [] if is_idle else [ast.Expr(node)]
        return [statement for part in parts for statement in self.evaluated(part)]


def without_receiver(node: ast.stmt) -> ast.stmt:
    """Convert a method of a test class to a function."""
    if isinstance(node, FUNCTIONS):
        node.args.args = [it for it in node.args.args if it.arg not in RECEIVERS]
        node.decorator_list = [it for it in node.decorator_list if not last_name(it).endswith("method")]
    return node
