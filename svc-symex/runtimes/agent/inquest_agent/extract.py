"""Converts each of the project's tests to a script, with its fixtures, set-up and parameters inlined."""

from __future__ import annotations

import ast
import os
import re
import textwrap
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .index import FUNCTIONS, Function, Index, last_name, own_nodes
from .plain import RECEIVERS, Plain, without_receiver
from .project import parse
from .scopes import Piece, Scope, assign, with_definitions

SET_UP = ("setUpClass", "setup_class", "setUpTestData", "setUp", "asyncSetUp", "setup_method", "setup")
# Marks where a fixture yields, so that the test runs inside the fixture's `with` blocks.
REST = "__rest__"
TEMPORARY = "pathlib.Path(tempfile.mkdtemp())"
MAX_CASES = 16
# What Flask-Testing's `TestCase` does before a test, configured so that requests raise exceptions.
FLASK_TESTING_START = f"""\
self.app = self.create_app()
self.app.config.update(TESTING=True, PRESERVE_CONTEXT_ON_EXCEPTION=False)
self.client = self.app.test_client()
with self.app.test_request_context():
    {REST}
"""


@dataclass
class Test:
    node: Function
    scope: Scope
    # The test's class and its base classes in the same file.
    classes: list[ast.ClassDef]


class Extractor:
    """Extracts scripts from tests. `evaluate` runs a script and returns its variables."""

    def __init__(
        self, index: Index, keeps_operators: bool, evaluate: Callable[[str], dict[str, Any]]
    ) -> None:
        self.index, self.keeps_operators, self.evaluate = index, keeps_operators, evaluate
        self.scopes: dict[str, Scope] = {}
        # Expressions for the fixtures that frameworks provide.
        self.offered = {"tmp_path": TEMPORARY, "tmpdir": TEMPORARY, "anyio_backend_options": "{}"}
        self.offered.update(dict.fromkeys(("anyio_backend", "anyio_backend_name"), "'asyncio'"))
        self.parameters: dict[Function, list[str]] = {}
        self.autouse: dict[Scope, list[str]] = {}
        self.foreign_classes: dict[ast.ClassDef, Scope] = {}
        self.flask_starts: dict[Scope, ast.Module] = {}
        project = index.project
        self.paths = {
            project.module_of(it): it for it in project.paths if it.endswith(".py") and "test" in it
        }
        found = (re.findall(r"def (assert\w*)\(self", project.read(path)) for path in self.paths.values())
        self.own_assertions = {name for names in found for name in names} - set(dir(unittest.TestCase))

    def scope(self, path: str, text: str | None = None) -> Scope:
        if path not in self.scopes or text is not None:
            text = self.index.project.read(path) if text is None else text
            tree = parse(text) or ast.Module([], [])
            taken = set(re.findall(r"(?m)^(?:from \S+ )?import .*|^\w+(?= =)|^ {4}\w+,$", text))
            plain = Plain(set(re.findall(r"\w+", " ".join(taken))), self.keeps_operators, self.own_assertions)
            self.scopes[path] = Scope(self.index, path, tree.body, plain, None)
        return self.scopes[path]

    def tests(self, scope: Scope) -> Iterator[Test]:
        for node in [it for nodes in scope.definitions.values() for it in nodes]:
            if is_test_function(node) and isinstance(node, FUNCTIONS):
                yield Test(node, scope, [])
            elif isinstance(node, ast.ClassDef) and any(map(is_test_function, node.body)):
                classes = lineage(node, scope)
                inner = class_scope(classes, scope)
                inner.bases = self.foreign_bases(classes, scope)
                inner.definitions["self"] = [stand_in_for_test(inner)]
                methods = (it for it in node.body if isinstance(it, FUNCTIONS) and is_test_function(it))
                yield from (Test(method, inner, classes) for method in methods)

    def foreign_bases(self, classes: list[ast.ClassDef], scope: Scope) -> list[Scope]:
        """Return the base classes of `classes` that are defined in other test files."""
        bases: list[Scope] = []
        for name in (last_name(it) for node in classes for it in node.bases):
            module, attribute = scope.imports.get(name, ("", None))
            home = self.scope(self.paths[module]) if module in self.paths else None
            node = home.definitions.get(attribute or name, [None])[-1] if home else None
            if not home or not isinstance(node, ast.ClassDef):
                continue
            if node not in self.foreign_classes:
                base = self.foreign_classes[node] = class_scope(lineage(node, home), home)
                base.bases = self.foreign_bases(lineage(node, home), home)
            bases += [self.foreign_classes[node], *self.foreign_classes[node].bases]
        return list(dict.fromkeys(bases))

    def scripts(self, test: Test) -> list[str]:
        """Return the test's script, or one script for each sampled case of a parametrised test."""
        cases = self.cases(test)
        pieces = self.flask_testing_start(test.scope) if test.classes else []
        for name in SET_UP if test.classes else ():
            for scope in (*reversed(test.scope.bases), test.scope):
                members = (it for it in scope.definitions.get(name, []) if isinstance(it, FUNCTIONS))
                pieces += [scope.piece(member, member.body) for member in members]
        given = set(cases[0][0])
        for name in [*self.automatic(test), *self.needs(test.node)]:
            self.add_fixture(name, test.scope, pieces, given)
        body = test.scope.piece(test.node, test.node.body, set(self.needs(test.node)))
        start = self.start_of(test)
        return [start + assemble([*values, *pieces, body]) for _, values in cases]

    def flask_testing_start(self, own: Scope) -> list[Piece]:
        for scope in (own, *own.bases):
            if ("flask_testing", "TestCase") in scope.imports.values():
                tree = self.flask_starts.setdefault(scope, ast.parse(FLASK_TESTING_START))
                return [scope.piece(tree, tree.body)]
        return []

    def start_of(self, test: Test) -> str:
        """Return the code that Django's `TestCase` runs before a test."""
        if "client" not in self.offered or not test.classes:
            return ""
        lists = [it.value for it in test.scope.definitions.get("fixtures", []) if isinstance(it, ast.Assign)]
        load = self.index.imports.attribute("django.core.management", "call_command")
        loading = [f"{load}('loaddata', *{ast.unparse(it)}, verbosity=0)\n" for it in lists[:1]]
        return "".join(loading) + f"client = {self.offered['client']}\n"

    def needs(self, function: Function) -> list[str]:
        if function not in self.parameters:
            names = (it.arg for it in function.args.args + function.args.kwonlyargs)
            self.parameters[function] = [name for name in names if name not in RECEIVERS]
        return self.parameters[function]

    def holders(self, scope: Scope) -> list[Scope]:
        """Return the scopes that may define a test's fixtures, nearest first."""
        directories = scope.path.split("/")[:-1]
        above = ("/".join([*directories[:depth], "conftest.py"]) for depth in range(len(directories), -1, -1))
        return list(filter(None, (scope, scope.outer, *map(self.scope, above))))

    def automatic(self, test: Test) -> list[str]:
        """Return the fixtures that apply to a test without being its parameters."""
        if test.scope not in self.autouse:
            nodes = (
                it
                for holder in reversed(self.holders(test.scope))
                for its in holder.definitions.values()
                for it in its
            )
            self.autouse[test.scope] = [
                it.name for it in nodes if isinstance(it, FUNCTIONS) and is_automatic(it)
            ]
        marks = (it for holder in (*test.classes[:1], test.node) for it in holder.decorator_list)
        named = (it for mark in marks if last_name(mark) == "usefixtures" for it in getattr(mark, "args", []))
        return self.autouse[test.scope] + [str(it.value) for it in named if isinstance(it, ast.Constant)]

    def find_fixture(self, name: str, scope: Scope) -> tuple[Function, Scope] | None:
        for holder in self.holders(scope):
            for node in holder.definitions.get(name, []):
                if isinstance(node, FUNCTIONS) and "fixture" in map(last_name, node.decorator_list):
                    return node, holder
        return None

    def add_fixture(self, name: str, scope: Scope, pieces: list[Piece], given: set[str]) -> None:
        if name in given:
            return
        given.add(name)
        if found := self.find_fixture(name, scope):
            node, holder = found
            for needed in self.needs(node):
                self.add_fixture(needed, scope, pieces, given)
            statements = [] if node in holder.pieces else inlined(node)
            pieces.append(holder.piece(node, statements, set(self.needs(node))))
        elif name in self.offered:
            pieces.append(Piece(f"{name} = {self.offered[name]}\n", [], scope))

    def cases(self, test: Test) -> list[tuple[list[str], list[Piece]]]:
        """Return each case's parameter names and assignments. Several decorators advance in step."""
        names: list[str] = []
        columns: list[list[Piece]] = []
        for mark in (it for holder in (test.node, *test.classes[:1]) for it in holder.decorator_list):
            if isinstance(mark, ast.Call) and last_name(mark) == "parametrize" and len(mark.args) > 1:
                own = re.findall(r"\w+", ast.unparse(mark.args[0]))
                rows = [assignments(own, row) for row in self.rows(mark.args[1], test.scope)]
                columns.append([test.scope.piece(row[0], row, set()) for row in rows if row])
                names += own
        count = max(map(len, columns), default=1) or 1
        return [(names, [column[at % len(column)] for column in columns if column]) for at in range(count)]

    def rows(self, values: ast.expr, scope: Scope) -> list[ast.expr]:
        if not isinstance(values, (ast.List, ast.Tuple)):
            # The cases are computed or read from files. Evaluate them and use those that print as literals.
            piece = scope.piece(values, [ast.Assign([ast.Name("cases", ast.Store())], values)])
            script = assemble([piece]) + "cases = [getattr(it, 'values', it) for it in cases]\n"
            found = self.evaluate(self.index.imports.needed_by(script) + script).get("cases", [])
            trees = (parse(repr(it)) for it in spread(found))
            return [it.body[0].value for it in trees if it and it.body and isinstance(it.body[0], ast.Expr)]
        # A class's decorator applies to all its tests, so each test gets a copy.
        copies = (parse(f"({ast.unparse(it)})") for it in spread(values.elts))
        return [it.body[0].value for it in copies if it and isinstance(it.body[0], ast.Expr)]


def spread(items: list[Any]) -> list[Any]:
    """Return up to `MAX_CASES` items, evenly spaced through the list."""
    return items[:: -(-len(items) // MAX_CASES) or 1]


def is_test_function(node: ast.stmt) -> bool:
    is_named = isinstance(node, FUNCTIONS) and node.name.startswith("test")
    return is_named and "fixture" not in map(last_name, getattr(node, "decorator_list", []))


def class_scope(classes: list[ast.ClassDef], file: Scope) -> Scope:
    members = [without_receiver(it) for base in reversed(classes) for it in base.body]
    # A member becomes a variable, which must not shadow an import with the same name.
    for member in members:
        if isinstance(member, FUNCTIONS):
            member.name = file.plain.local_name(member.name)
        for target in (it for it in getattr(member, "targets", []) if isinstance(it, ast.Name)):
            target.id = file.plain.local_name(target.id)
    scope = Scope(file.index, file.path, members, file.plain, file)
    # A base class's set-up is shared by its subclasses, and can be rewritten only once.
    scope.pieces = file.pieces
    return scope


def stand_in_for_test(scope: Scope) -> ast.stmt:
    """Define `self` with the class's constants, for a test that passes itself as a configuration object."""
    members = ((name, its[0]) for it in (scope, *scope.bases) for name, its in it.definitions.items())
    names = dict.fromkeys(name for name, node in members if isinstance(node, ast.Assign) and name.isupper())
    return ast.parse(f"self = types.SimpleNamespace({', '.join(f'{it}=self.{it}' for it in names)})").body[0]


def is_automatic(function: Function) -> bool:
    return any("autouse=True" in ast.unparse(mark) for mark in function.decorator_list)


def lineage(node: ast.ClassDef, scope: Scope) -> list[ast.ClassDef]:
    classes = [node]
    for known in classes:
        bases = (it for base in known.bases for it in scope.definitions.get(last_name(base), []))
        classes += [it for it in bases if isinstance(it, ast.ClassDef) and it not in classes]
    return classes


def assignments(names: list[str], row: ast.expr) -> list[ast.stmt]:
    if isinstance(row, ast.Call) and last_name(row) == "param":
        values = row.args
    else:
        values = row.elts if len(names) > 1 and isinstance(row, (ast.Tuple, ast.List)) else [row]
    return list(map(assign, names, values)) if len(values) == len(names) else []


def inlined(fixture: Function) -> list[ast.stmt]:
    """Return a fixture's statements up to its result, which is assigned to the fixture's name."""
    choices = [it.value for mark in fixture.decorator_list for it in getattr(mark, "keywords", [])]
    first = next((it.elts[0] for it in choices if isinstance(it, (ast.List, ast.Tuple)) and it.elts), None)
    for node in own_nodes(fixture):
        for name, value in ast.iter_fields(node):
            is_parameter = isinstance(value, ast.Attribute) and ast.unparse(value) == "request.param"
            setattr(node, name, first if is_parameter and first else value)

    def until_value(statements: list[ast.stmt]) -> list[ast.stmt] | None:
        for at, node in enumerate(statements):
            giving = node.value if isinstance(node, ast.Expr) else node
            if isinstance(giving, (ast.Return, ast.Yield)):
                is_same = isinstance(giving.value, ast.Name) and giving.value.id == fixture.name
                value = [] if is_same or not giving.value else [assign(fixture.name, giving.value)]
                return [*statements[:at], *value, ast.Expr(ast.Name(REST, ast.Load()))]
            if isinstance(node, (ast.With, ast.AsyncWith, ast.Try)) and (inner := until_value(node.body)):
                node.body = inner
                return [*statements[:at], *(inner if isinstance(node, ast.Try) else [node])]
        return None

    return until_value(fixture.body) or fixture.body


def assemble(pieces: list[Piece]) -> str:
    text = ""
    for piece in reversed(pieces):
        before, mark, _ = piece.text.partition(REST)
        indentation = before[len(before.rstrip(" ")) :] if mark else ""
        text = before.removesuffix(indentation) + textwrap.indent(text or "pass\n" * bool(mark), indentation)
    return with_definitions(pieces) + text


def is_test_file(path: str) -> bool:
    return path.endswith(".py") and "test" in os.path.basename(path) and not path.endswith("conftest.py")
