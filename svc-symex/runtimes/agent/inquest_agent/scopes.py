"""Turns code from a test file or document into script pieces, with the definitions that they need."""

from __future__ import annotations

import ast
import builtins
import os
from dataclasses import dataclass

from .index import FUNCTIONS, Index, bound_names, flattened
from .plain import Plain
from .reprs import expression


@dataclass(eq=False)
class Piece:
    text: str
    # The names that the piece uses without binding or importing them.
    free: list[str]
    scope: Scope


class Scope:
    """A file or a test class. The syntax tree is changed in place, so each node is converted only once."""

    def __init__(
        self, index: Index, path: str, statements: list[ast.stmt], plain: Plain, outer: Scope | None
    ):
        self.index, self.path, self.plain, self.outer = index, path, plain, outer
        self.imports: dict[str, tuple[str, str | None]] = dict(outer.imports) if outer else {}
        self.definitions: dict[str, list[ast.stmt]] = {}
        self.pieces: dict[ast.AST, Piece] = {}
        # For a test class, its base classes in other files, nearest first.
        self.bases: list[Scope] = []
        for node in flattened(statements):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self.add_import(node)
            elif isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Assign, ast.AnnAssign)):
                for name in bound_names(node):
                    self.definitions.setdefault(name, []).append(node)

    def add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                self.imports[alias.asname or alias.name] = (
                    self.absolute(node.module, node.level),
                    alias.name,
                )
            elif alias.asname or "." not in alias.name:
                self.imports[alias.asname or alias.name] = (self.absolute(alias.name, 0), None)
            else:
                package = self.index.imports.module(alias.name).split(".")[0]
                self.imports[alias.name.split(".")[0]] = (package, None)

    def absolute(self, module: str | None, level: int) -> str:
        """Return a module's absolute name. Pytest lets a test import files in its directory by bare name."""
        project, directory = self.index.project, os.path.dirname(self.path)
        is_neighbour = os.path.exists(os.path.join(project.root, directory, f"{module}.py"))
        if not level and not (is_neighbour and directory and self.path not in self.index.modules):
            return module or ""
        package = project.module_of(os.path.join(directory, "__init__.py")).split(".")
        return ".".join([*package[: len(package) + 1 - max(level, 1)], *filter(None, [module])])

    def piece(self, key: ast.AST, statements: list[ast.stmt], bound: set[str] | None = None) -> Piece:
        if key not in self.pieces:
            module = ast.Module(self.plain.block(statements), [])
            shared = share_attributes(key, self.plain.assigned) if statements == [key] else []
            unset = (assign(name, None) for name in shared if not self.has(name))
            module.body[:0] = unset
            renamer = Renamer(self, module, bound or set())
            text = ast.unparse(ast.fix_missing_locations(renamer.visit(module)))
            lines = "".join(f"{line}\n" for line in text.split("\n") if line.strip())
            self.pieces[key] = Piece(lines, [*renamer.free, *shared], self)
        return self.pieces[key]

    def owner_of(self, name: str) -> Scope | None:
        """Return this scope or the base class that defines a name."""
        return next((it for it in (self, *self.bases) if name in it.definitions), None)

    def defining(self, name: str) -> list[Piece]:
        if owner := self.owner_of(name):
            return [owner.piece(node, [node]) for node in owner.definitions[name]]
        return self.outer.defining(name) if self.outer else []

    def has(self, name: str) -> bool:
        return bool(self.owner_of(name) or (self.outer and self.outer.has(name)))


def assign(name: str, value: ast.expr | None) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value or ast.Constant(None))


def share_attributes(helper: ast.AST, assigned: set[str]) -> list[str]:
    """Declare the test's attribute variables `nonlocal` in a helper method, and return their names."""
    if not isinstance(helper, FUNCTIONS):
        return []
    names = sorted(assigned - {it.arg for it in ast.walk(helper) if isinstance(it, ast.arg)})
    helper.body[:0] = [ast.Nonlocal(names)] if names else []
    return names


class Renamer(ast.NodeTransformer):
    """Rewrites imported names to their spelling in the shared table of imports."""

    def __init__(self, scope: Scope, root: ast.AST, bound: set[str]) -> None:
        self.scope, self.bound = scope, set(bound)
        self.free: dict[str, None] = {}
        for node in ast.walk(root):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                scope.add_import(node)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self.bound.add(node.id)
            elif isinstance(node, ast.arg):
                self.bound.add(node.arg)
        # Only top-level definitions count, since a method's name shadows nothing outside its class.
        self.bound.update(it.name for it in getattr(root, "body", []) if hasattr(it, "name"))

    def visit_Import(self, node: ast.stmt) -> ast.AST:
        return ast.Pass()

    visit_ImportFrom = visit_Global = visit_Import

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name, index = node.id, self.scope.index
        if name in self.bound:
            return node
        if name == "__file__":
            return ast.Constant(self.scope.path)
        if self.scope.has(name) or (self.scope.outer and name in self.scope.plain.attributes):
            self.free[name] = None
            return node
        if name in self.scope.imports:
            module, attribute = self.scope.imports[name]
            text = index.imports.attribute(module, attribute) if attribute else index.imports.module(module)
        elif hasattr(builtins, name) or name in index.imports.statements:
            return node
        else:
            text = index.resolve(name) or name
        return node if text == name else expression(text) or node


def with_definitions(pieces: list[Piece]) -> str:
    """Return the definitions that the pieces need from their files, in dependency order."""
    ordered: list[Piece] = []
    seen, own = set(pieces), pieces[-1].scope

    def add_needs(piece: Piece) -> None:
        # A base class's method sees the overrides of the test's own class.
        scopes = (
            (name, own if piece.scope.outer and own.owner_of(name) else piece.scope) for name in piece.free
        )
        for needed in (it for name, scope in scopes for it in scope.defining(name)):
            if needed not in seen:
                seen.add(needed)
                add_needs(needed)
                ordered.append(needed)

    for piece in pieces:
        add_needs(piece)
    return "".join(piece.text for piece in ordered)
