"""Writes sample expressions for a parameter, based on its annotation and default value."""

from __future__ import annotations

import ast

from .index import Definition, Index, Parameter, last_name
from .reprs import expression

NAIVE = "datetime.datetime(2024, 2, 29, 12, 30)"
AWARE = "datetime.datetime(2024, 2, 29, 12, 30, tzinfo=datetime.timezone.utc)"
# Samples by type name, simplest first.
BY_TYPE = {
    "str": ["'a'", "''", "'a b'", "'1'", "'é'", "'a\\nb'"],
    "int": ["1", "0", "-1", "3", "100"],
    "float": ["1.5", "0.0", "-1.0", "1e+30", "float('nan')", "float('inf')"],
    "bool": ["True", "False"],
    "bytes": ["b'a'", "b''", "b'\\xff'"],
    "datetime": [NAIVE, AWARE],
    "date": ["datetime.date(2024, 2, 29)"],
    "time": ["datetime.time(12, 30)"],
    "timedelta": ["datetime.timedelta(hours=3)", "datetime.timedelta(0)", "datetime.timedelta(days=-400)"],
    "tzinfo": ["datetime.timezone.utc"],
    "decimal": ["decimal.Decimal('1.5')", "decimal.Decimal('0')"],
    "path": ["pathlib.Path('a.txt')"],
    "uuid": ["uuid.UUID(int=1)"],
    "callable": ["lambda *args, **kwargs: None", "lambda value: value", "str"],
    "textio": ["io.StringIO('a')"],
    "binaryio": ["io.BytesIO(b'a')"],
    "type": ["int", "str"],
}
CONTAINERS = ["[1, 2, 3]", "[]", "['a', 'b']", "[[]]", "[None]", "()", "(1, 2)", "{}", "{'a': 1}", "{1, 2}"]
OTHERS = ["None", "iter([])", "iter([1, 2])", "range(3)", "object()", "[{'a': 1}, {'b': None}]"]
# Values that mutations may substitute for any other value.
STOCK = [value for values in BY_TYPE.values() for value in values] + CONTAINERS + OTHERS
SEQUENCES = ("list", "sequence", "iterable", "collection", "mutablesequence")
MAPPINGS = ("dict", "mapping", "mutablemapping", "ordereddict")
MAX_DEPTH, MAX_SAMPLES = 3, 16


class Sampler:
    def __init__(self, index: Index) -> None:
        self.index = index

    def of_parameter(self, parameter: Parameter, depth: int = 0) -> list[str]:
        samples = self.of_annotation(parameter.annotation, depth) if parameter.annotation else []
        if not samples and isinstance(parameter.default, ast.Constant):
            samples = BY_TYPE.get(type(parameter.default.value).__name__, [])
        default = ast.unparse(parameter.default) if parameter.default else None
        return [it for it in dict.fromkeys(samples) if it != default][:MAX_SAMPLES]

    def first(self, parameter: Parameter, depth: int = 0) -> str:
        return next(iter(self.of_parameter(parameter, depth)), "'a'")

    def construction(self, definition: Definition, depth: int = 0) -> str:
        """Write a call of a function or class, with simple values for its required parameters."""
        required = [it for it in self.index.parameters(definition) if not it.default]
        arguments = [
            ("" if it.position is not None else f"{it.name}=") + self.first(it, depth) for it in required
        ]
        return f"{self.index.reference(definition)}({', '.join(arguments)})"

    def of_annotation(self, node: ast.expr, depth: int) -> list[str]:
        if depth > MAX_DEPTH:
            return []
        if isinstance(node, ast.Constant):
            quoted = expression(node.value) if isinstance(node.value, str) else None
            return self.of_annotation(quoted, depth) if quoted else ["None"]
        if isinstance(node, ast.BinOp):
            return interleaved([self.of_annotation(it, depth) for it in (node.left, node.right)])
        name = last_name(node)
        inside = node.slice if isinstance(node, ast.Subscript) else None
        arguments = list(inside.elts) if isinstance(inside, ast.Tuple) else [inside] if inside else []
        if name == "Literal":
            return [ast.unparse(it) for it in arguments if isinstance(it, ast.Constant)]
        if name in ("Union", "Optional", "Annotated"):
            choices = [
                self.of_annotation(it, depth) for it in arguments[: 1 if name == "Annotated" else None]
            ]
            return interleaved(choices + [["None"]] * (name == "Optional"))
        if (definition := self.index.top_level(name)) and definition.is_class:
            return self.of_class(definition, depth + 1)
        if name.lower() in BY_TYPE:
            return BY_TYPE[name.lower()]
        if name in self.index.assignments and not arguments:
            return self.of_annotation(self.index.assignments[name][1], depth + 1)
        return of_container(name.lower(), [self.of_annotation(it, depth + 1) or ["1"] for it in arguments])

    def of_class(self, definition: Definition, depth: int) -> list[str]:
        if any(last_name(base).endswith(("Enum", "Flag")) for base in getattr(definition.node, "bases", [])):
            members = [it.targets[0] for it in definition.node.body if isinstance(it, ast.Assign)]
            return [f"{self.index.reference(definition)}.{last_name(it)}" for it in members]
        return [self.construction(definition, depth)]


def of_container(name: str, members: list[list[str]]) -> list[str]:
    firsts, lasts = (members or [["1", "'a'"]])[0], (members or [["1", "'a'"]])[-1]
    if name in SEQUENCES or name == "iterator":
        lists = [f"[{firsts[0]}]", "[]", f"[{', '.join(firsts[:3])}]"]
        return [f"iter({it})" for it in lists] if name == "iterator" else lists
    if name in MAPPINGS:
        key = firsts[0] if members else "'a'"
        return [f"{{{key}: {value}}}" for value in lasts[:3]] + ["{}"]
    if name == "tuple":
        return [f"({''.join(it[0] + ', ' for it in members if it != ['None']) or '1, '})", "()"]
    return [f"{{{firsts[0]}}}", "set()"] if name in ("set", "frozenset") else []


def interleaved(lists: list[list[str]]) -> list[str]:
    return [it[at] for at in range(max(map(len, lists), default=0)) for it in lists if at < len(it)]
