"""Indexes the functions and classes in the project's source."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Union

from .imports import Imports
from .project import Project

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
PROPERTIES = ("property", "cached_property", "cachedproperty", "getter")


@dataclass
class Parameter:
    name: str
    # The position among a call's arguments, not counting `self`. `None` if keyword-only.
    position: int | None
    annotation: ast.expr | None
    default: ast.expr | None


@dataclass(eq=False)
class Definition:
    """A top-level function, a class or a method."""

    name: str
    path: str
    node: Function | ast.ClassDef
    owner: Definition | None
    members: dict[str, Definition] = field(default_factory=dict)

    @property
    def decorators(self) -> list[str]:
        return [last_name(it) for it in self.node.decorator_list]

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def is_property(self) -> bool:
        return any(name in PROPERTIES for name in self.decorators)

    @property
    def use(self) -> str:
        """The code that uses a call, written as `{}`, so that the function's body runs."""
        is_async = isinstance(self.node, ast.AsyncFunctionDef)
        if self.is_class or not any(
            isinstance(it, (ast.Yield, ast.YieldFrom)) for it in own_nodes(self.node)
        ):
            return "await {}" if is_async else "{}"
        if any(name.endswith("contextmanager") for name in self.decorators):
            return ("async " if is_async else "") + "with {}:\n    pass"
        return "[item async for item in {}]" if is_async else "list({})"


class Index:
    def __init__(self, project: Project, imports: Imports, paths: list[str]) -> None:
        self.project, self.imports = project, imports
        self.by_name: dict[str, list[Definition]] = {}
        # Each name assigned at a module's top level, with the module's path and the value.
        self.assignments: dict[str, tuple[str, ast.expr]] = {}
        # For a stateless class, the constant that holds its singleton, as in `DEFAULT = Default()`.
        self.markers: dict[str, str] = {}
        self.modules = {path: project.module_of(path) for path in paths}
        self.expressions: dict[tuple[str, str], str] = {}
        for path in paths:
            tree = project.tree(path)
            self.add(tree.body if tree else [], path, None)
        for name, (_, value) in self.assignments.items():
            made = self.top_level(last_name(value)) if isinstance(value, ast.Call) else None
            if made and made.is_class and name.isupper() and not self.parameters(made):
                self.markers.setdefault(made.name, name)

    def add(self, statements: list[ast.stmt], path: str, owner: Definition | None) -> None:
        for node in flattened(statements):
            if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                definition = Definition(node.name, path, node, owner)
                if "overload" not in definition.decorators and "setter" not in definition.decorators:
                    self.by_name.setdefault(node.name, []).append(definition)
                    if owner:
                        owner.members[node.name] = definition
                if isinstance(node, ast.ClassDef):
                    self.add(node.body, path, definition)
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                for name in bound_names(node):
                    if owner:
                        self.add_alias(name, node.value, owner)
                    else:
                        self.assignments.setdefault(name, (path, node.value))

    def add_alias(self, name: str, value: ast.expr, owner: Definition) -> None:
        """Index a method's alias, defined as `old = new` or `old = deprecated(new)`."""
        parts = value.args if isinstance(value, ast.Call) else [value]
        method = next(filter(None, (owner.members.get(getattr(it, "id", "")) for it in parts)), None)
        if method and not method.is_class and last_name(value) not in PROPERTIES and name != method.name:
            self.by_name.setdefault(name, []).append(Definition(name, method.path, method.node, owner))

    def all(self) -> Iterator[Definition]:
        return (it for definitions in self.by_name.values() for it in definitions)

    def top_level(self, name: str) -> Definition | None:
        return next((it for it in self.by_name.get(name, []) if not it.owner), None)

    def at(self, path: str, function: str, line: int) -> Definition | None:
        named = [it for it in self.by_name.get(function, []) if it.path == path]
        holding = (it for it in named if not line or it.node.lineno <= line <= (it.node.end_lineno or 0))
        return next(holding, None)

    def lineage(self, definition: Definition) -> list[Definition]:
        """Return a class and its base classes that the project defines."""
        lineage = [definition]
        for known in lineage:
            bases = (self.top_level(last_name(base)) for base in getattr(known.node, "bases", []))
            lineage += [base for base in bases if base and base.is_class and base not in lineage]
        return lineage

    def function_of(self, definition: Definition) -> Function | None:
        """Return the function that calling the definition runs. For a class, that is its initialiser."""
        if not isinstance(definition.node, ast.ClassDef):
            return definition.node
        members = (
            it.members.get(name) for it in self.lineage(definition) for name in ("__init__", "__new__")
        )
        return next((it.node for it in members if it and isinstance(it.node, FUNCTIONS)), None)

    def parameters(self, definition: Definition) -> list[Parameter]:
        function = self.function_of(definition)
        if not function:
            # The fields of a dataclass, a named tuple or a model.
            fields = [it for base in reversed(self.lineage(definition)) for it in base.node.body]
            annotated = [it for it in fields if isinstance(it, ast.AnnAssign)]
            return [Parameter(last_name(it.target), None, it.annotation, it.value) for it in annotated]
        arguments = function.args
        positional = arguments.posonlyargs + arguments.args
        defaults = [None] * (len(positional) - len(arguments.defaults)) + list(arguments.defaults)
        is_bound = definition.is_class or (definition.owner and "staticmethod" not in definition.decorators)
        pairs = list(zip(positional, defaults))[1 if is_bound else 0 :]
        found = [Parameter(it.arg, at, it.annotation, default) for at, (it, default) in enumerate(pairs)]
        keywords = zip(arguments.kwonlyargs, arguments.kw_defaults)
        return found + [Parameter(it.arg, None, it.annotation, default) for it, default in keywords]

    def expression(self, path: str, name: str) -> str:
        """Return the expression for a module's attribute, through the outermost package that exports it.

        That path is the most likely to work at other commits.
        """
        if (path, name) not in self.expressions:
            module = self.modules[path]
            parts = module.split(".")
            packages = (".".join(parts[:length]) for length in range(1, len(parts)))
            own = lookup(module, name)
            offering = next((it for it in packages if own is not None and lookup(it, name) is own), module)
            # A package's function reads best under the package's name, as in `json.loads`.
            is_qualified = name.islower() and offering != module and "." not in offering
            qualified = f"{self.imports.module(offering)}.{name}" if is_qualified else None
            self.expressions[path, name] = qualified or self.imports.attribute(offering, name)
        return self.expressions[path, name]

    def reference(self, definition: Definition) -> str:
        if definition.owner:
            return f"{self.reference(definition.owner)}.{definition.name}"
        return self.expression(definition.path, definition.name)

    def resolve(self, name: str) -> str | None:
        """Return the expression for a bare name from a document or report, if the project defines it."""
        if definition := self.top_level(name):
            return self.reference(definition)
        return self.expression(self.assignments[name][0], name) if name in self.assignments else None


def lookup(module: str, name: str) -> object:
    try:
        # Never import `__main__`, which would run the program.
        return None if module.endswith("__main__") else getattr(importlib.import_module(module), name)
    except (Exception, SystemExit):
        return None


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c`, `a.b.c()` and `a.b.c[0]`."""
    while isinstance(node, (ast.Call, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def flattened(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of a module or class, including those inside `if` and `try`."""
    for node in statements:
        if isinstance(node, (ast.If, ast.Try)):
            yield from flattened(node.body + node.orelse)
        else:
            yield node


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a function, without descending into nested functions and classes."""
    for node in ast.iter_child_nodes(root):
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.Lambda, ast.ClassDef)):
            yield from own_nodes(node)


def bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return [node.name]
    return [it.id for it in own_nodes(node) if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)]
