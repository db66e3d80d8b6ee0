"""Turns a report's variables and source lines into expressions that are safe to put in a script.

Anyone who can send a report controls this text, so it is never evaluated or copied. It is parsed and then
rebuilt from literals, a few standard value types, and names that the project defines.
"""

from __future__ import annotations

import ast
import builtins
import datetime
import keyword
import re
import textwrap
from typing import Any

from .imports import STANDARD
from .index import Index, last_name
from .project import parse
from .reprs import expression, is_scrubbed
from .samples import Sampler

# The standard library's value types, by the names under which they are printed or imported.
VALUE_TYPES = {
    **{name: f"datetime.{name}" for name in ("date", "datetime", "time", "timedelta", "timezone")},
    **{name: f"collections.{name}" for name in ("Counter", "OrderedDict", "defaultdict", "deque")},
    **dict.fromkeys(("Path", "PosixPath", "PurePosixPath"), "pathlib.Path"),
    **{name: f"io.{name}" for name in ("BytesIO", "StringIO")},
    "Decimal": "decimal.Decimal",
    "Fraction": "fractions.Fraction",
    "UUID": "uuid.UUID",
    "inf": "float('inf')",
    "nan": "float('nan')",
    "utc": "datetime.timezone.utc",
}
VALUE_MODULES = ("collections", "datetime", "decimal", "dt", "fractions", "io", "pathlib", "timezone", "uuid")
BUILTINS = {
    *("bool", "bytearray", "bytes", "complex", "dict", "float", "frozenset", "int", "list", "object"),
    *("range", "set", "slice", "str", "tuple", "all", "any", "enumerate", "iter", "len", "max", "min"),
    *("next", "print", "repr", "reversed", "sorted", "sum", "zip"),
}
METHODS = {name for kind in (str, bytes, list, dict, set, datetime.datetime) for name in dir(kind)}
METHODS -= {"format", "format_map"}
# These methods are forbidden, because on a path they change files.
FILE_METHODS = re.compile(
    r"replace|rename|unlink|open|touch|write_.*|(mk|rm)dir|l?chmod|.*link_to|(copy|move)(_into)?"
)
STRUCTURE = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Starred, ast.keyword, ast.Subscript)
OPERATIONS = (ast.Slice, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Await, ast.Call)
SIGNS = (ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context)
STYLES = 4


class Unsafe(Exception):
    """The text contains a construct that is not allowed."""


class Rewriter(ast.NodeTransformer):
    """Rebuilds reported values and code from allowed constructs.

    `style` selects one interpretation of what a report leaves open, such as whether a list was a tuple.
    """

    def __init__(self, index: Index, sampler: Sampler, style: int) -> None:
        self.index, self.sampler, self.style = index, sampler, style
        self.packages = {module.split(".")[0] for module in index.modules.values()}
        self.submodules = {part for module in index.modules.values() for part in module.split(".")}
        # Definitions for the application's record types, which the project does not have.
        self.classes: dict[str, str] = {}
        # The free variables of the line of code being rewritten. It is `None` for a value, which may have no
        # variables.
        self.free: dict[str, None] | None = None
        # The original name of each variable that the script renames.
        self.reported_names: dict[str, str] = {}
        # Whether anything was guessed or omitted since this flag was last cleared.
        self.is_guessed = False

    def value(self, value: Any, depth: int = 0) -> str | None:
        """Return the expression for a variable. Members that cannot be rebuilt are omitted."""
        if isinstance(value, list):
            items = [it for it in (self.value(item, depth + 1) for item in value) if it]
            is_tuple = self.style == 3 or (self.style == 1 and depth > 0)
            return f"({''.join(it + ', ' for it in items).rstrip()})" if is_tuple else f"[{', '.join(items)}]"
        if isinstance(value, dict):
            pairs = ((self.key(key), self.value(item, depth + 1)) for key, item in value.items())
            return "{" + ", ".join(f"{key}: {item}" for key, item in pairs if item) + "}"
        if not isinstance(value, str):
            return repr(value)
        self.free = None
        rebuilt = self.rewritten(expression(value)) or self.described(value)
        self.is_guessed |= not rebuilt or is_scrubbed(value)
        return rebuilt

    def key(self, key: str) -> str:
        """Return the expression for a dictionary key, which JSON has converted to a string."""
        return key if self.style >= 2 and re.fullmatch(r"0|-?[1-9][0-9]*|None", key) else repr(key)

    def described(self, text: str) -> str | None:
        """Rebuild a value printed as `<class 'int'>`, `<Colour.RED: 1>` or `<shop.Cart object at 0x1>`."""
        found = re.match(r"<(class '|function )?(?:\w+\.)*(\w+)", text)
        member = re.match(r"<(\w+)\.(\w+): ", text)
        name = member[1] if member else found[2] if found else ""
        if found and found[1] and name in (*BUILTINS, *VALUE_TYPES):
            return VALUE_TYPES.get(name, name)
        if not found or not (definition := self.index.top_level(name)):
            return None
        if member:
            return f"{self.index.reference(definition)}.{member[2]}" if is_public(member[2]) else None
        if not found[1] and (marker := self.index.markers.get(name)):
            return self.index.resolve(marker)
        self.is_guessed |= not found[1]
        return self.index.reference(definition) if found[1] else self.sampler.construction(definition)

    def code(self, node: ast.expr) -> tuple[str, list[str]] | None:
        """Rewrite an expression of the application, and list the variables that it uses."""
        free = self.free = {}
        text = self.rewritten(expression(f"({ast.unparse(node)})"))
        return (text, list(free)) if text else None

    def rewritten(self, node: ast.expr | None) -> str | None:
        try:
            return ast.unparse(self.visit(node)) if node else None
        except (Unsafe, RecursionError):
            return None

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, (*STRUCTURE, *OPERATIONS, *SIGNS)) or getattr(node, "value", None) is ...:
            raise Unsafe
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name and (definition := self.index.top_level(name)):
            # Check functions first, since a function may have the same name as its package.
            function = parsed(self.index.reference(definition))
        elif name and self.free is None and name not in (*BUILTINS, *VALUE_TYPES):
            function = self.record_type(name, node)
        else:
            function = self.visit(node.func)
        return ast.Call(function, list(map(self.visit, node.args)), list(map(self.visit, node.keywords)))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id
        if name in BUILTINS or name in self.packages:
            return node
        if name in VALUE_TYPES and (self.free is None or name not in ("date", "time")):
            return parsed(VALUE_TYPES[name])
        if name[0].isupper() and (known := self.index.resolve(name)):
            return parsed(known)
        if name in STANDARD.split():
            raise Unsafe
        return self.variable(name)

    def variable(self, name: str) -> ast.expr:
        if self.free is None or not is_public(name):
            raise Unsafe
        own = self.own_name(name)
        self.free[own], self.reported_names[own] = None, name
        return ast.Name(own, ast.Load())

    def own_name(self, name: str) -> str:
        """Return a name that is neither a builtin nor an import.

        Shrinking may remove the variable's definition, and the name must then be undefined.
        """
        while hasattr(builtins, name) or name in self.index.imports.statements:
            name += "_"
        return name

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name, index = node.attr, self.index
        if name in VALUE_TYPES and last_name(node.value) in VALUE_MODULES:
            return parsed(VALUE_TYPES[name])
        if self.free is not None and last_name(node.value) == "self":
            return self.variable(name)
        is_known = name in index.by_name or name in index.assignments or name in self.submodules
        is_allowed = (is_known or name in METHODS) and not FILE_METHODS.fullmatch(name)
        if not is_public(name) or not is_allowed or self.free is None:
            raise Unsafe
        return ast.Attribute(self.visit(node.value), name, ast.Load())

    def record_type(self, name: str, call: ast.Call) -> ast.expr:
        """Define a class for a value that prints as `Point(x=1, y=2)`."""
        fields = [it.arg or "" for it in call.keywords]
        if call.args or not name[0].isupper() or not all(map(is_public, fields)):
            raise Unsafe
        name = self.own_name(name)
        body = "".join(f"    {it}: object\n" for it in fields) or "    pass\n"
        has_attrs = "attr" in self.packages or "attr" in self.index.imports.statements
        data_class = f"@dataclasses.dataclass\nclass {name}:\n{body}"
        named_tuple = f"{name} = collections.namedtuple({name!r}, {fields!r})\n"
        attrs_class = f"@attr.s(auto_attribs=True)\nclass {name}:\n{body}" if has_attrs else None
        # The last style uses a class for the outer value and named tuples inside it.
        mixed = named_tuple if self.classes else attrs_class or data_class
        forms = [data_class, named_tuple, attrs_class or f"{name} = types.SimpleNamespace\n", mixed]
        self.classes.setdefault(name, forms[self.style])
        return ast.Name(name, ast.Load())


def is_public(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")


def parsed(text: str) -> ast.expr:
    node = expression(text)
    if not node:
        raise Unsafe
    return node


def statements_in(lines: list[str]) -> list[ast.stmt]:
    """Parse the statements in some lines, which may start or end inside a larger statement."""
    statements: list[ast.stmt] = []
    start = 0
    while start < len(lines):
        for end in range(start + 1, len(lines) + 1):
            text = re.sub(r"^(el(?=if\b)|@)", "", textwrap.dedent("\n".join(lines[start:end])).strip())
            endings = ("", " pass", ")", "))", "])", "})") if end == len(lines) else ("", " pass")
            if tree := next(filter(None, (parse(text + ending) for ending in endings)), None):
                statements += [it for it in ast.walk(tree) if isinstance(it, ast.stmt)]
                start = end - 1
                break
        start += 1
    return statements


def expression_of(statement: ast.stmt) -> ast.expr | None:
    """Return the expression that a statement evaluates. For a loop, it consumes the whole iterable."""
    if isinstance(statement, ast.For):
        return ast.Call(ast.Name("list", ast.Load()), [statement.iter], [])
    if isinstance(statement, ast.With):
        return statement.items[0].context_expr
    found = getattr(statement, "value", None) or getattr(statement, "test", None)
    return found if isinstance(found, ast.expr) else None
