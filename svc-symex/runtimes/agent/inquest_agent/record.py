"""Records what instrumented code does during one run."""

from __future__ import annotations

import ast
import builtins
import math
import os
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .instrument import HIT, OPERAND, PROBE, Finder, feature, place_of
from .project import Project, is_product
from .reprs import Unknown, decode, resembles

# Inspecting the stack is slow, so only the innermost frames and the entry point are probed, and only on their
# first executions.
PROBED_FRAMES, MAX_PROBES = 4, 10
MAX_PAIRS, MAX_PAIRS_A_SITE, MAX_MEMBERS, MAX_TEXT = 400, 8, 6, 200
# This bit marks features that describe a value instead of a location.
SHAPE = 1 << 52
COLLECTIONS = (tuple, list, set, frozenset, dict)


@dataclass
class Target:
    """The statement of one of the report's frames."""

    lines: range
    function: range
    names: set[str]
    expected: dict[str, object] = field(default_factory=dict)


class Recorder:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.hits: set[int] = set()
        self.targets: dict[int, Target] = {}
        # The file and the statement of each reported frame, innermost first.
        self.stack: list[tuple[str, range]] = []
        self.reset(False)

    def reset(self, wants_pairs: bool) -> None:
        self.hits.clear()
        self.depth, self.wants_pairs = 0, wants_pairs
        self.passes: dict[int, int] = {}
        self.agreements: dict[int, int] = {}
        self.left: dict[int, object] = {}
        self.pairs: dict[tuple[object, object], bool] = {}
        # For each numeric comparison in the report's functions, the smallest difference between its operands.
        self.gaps: dict[int, float] = {}
        # An empty dictionary's `get` returns its second argument, and is faster than a Python function.
        identity: dict[int, object] = {}
        setattr(builtins, OPERAND, self.operand if wants_pairs else identity.get)

    def aim(self, frames: list[dict[str, Any]]) -> list[list[int]]:
        """Start instrumenting. For each frame, return the statements up to and including the frame's own."""
        named = {frame["path"] for frame in frames}
        paths = [path for path in self.project.paths if is_product(path) or path in named]
        approaches, innermost = [], [frame for frame in frames if frame["is_last"]]
        probed = innermost[:PROBED_FRAMES] + innermost[-1:]
        for frame in frames:
            tree = self.project.tree(frame["path"])
            steps, function = approach(tree, frame) if tree and frame["path"] in paths else ([], range(0))
            approaches.append([feature(paths.index(frame["path"]), step.lineno) for step in steps])
            if steps and frame["is_last"]:
                self.stack.append((os.path.join(self.project.root, frame["path"]), own_lines(steps[-1])))
            if steps and frame in probed:
                names = {it.id for it in ast.walk(steps[-1]) if isinstance(it, ast.Name)}
                expected = {name: decode(value) for name, value in frame["variables"].items()}
                target = Target(own_lines(steps[-1]), function, names, expected)
                self.targets.setdefault(approaches[-1][-1], target)
        setattr(builtins, HIT, self.hits.add)
        setattr(builtins, PROBE, self.probe)
        files = {os.path.join(self.project.root, path): index for index, path in enumerate(paths)}
        Finder(files, set(self.targets)).install()
        return approaches

    def probe(self, number: int) -> None:
        self.hits.add(number)
        passes = self.passes[number] = self.passes.get(number, 0) + 1
        if passes > MAX_PROBES:
            return
        frame, target = sys._getframe(1), self.targets[number]
        self.depth = max(self.depth, self.matching_frames(frame))
        agreement = 0
        for name, value in list(frame.f_locals.items())[:40]:
            if name in target.names:
                shape = f"{number} {name} {type(value).__name__} {is_empty(value)}"
                self.hits.add(SHAPE | zlib.crc32(shape.encode(errors="replace")))
            expected = target.expected.get(name, Unknown(""))
            if resembles(value, expected):
                agreement += 1
            elif self.wants_pairs:
                for have, want in differences(value, expected):
                    self.pairs[have, want] = True
        self.agreements[number] = max(agreement, self.agreements.get(number, 0))

    def matching_frames(self, frame: FrameType | None) -> int:
        """Count the report's frames that are on the current stack in the same order."""
        count = position = 0
        while frame and position < len(self.stack):
            filename = frame.f_code.co_filename
            for index in range(position, min(position + 8 if count else len(self.stack), len(self.stack))):
                if self.stack[index][0] == filename and frame.f_lineno in self.stack[index][1]:
                    count, position = count + 1, index + 1
                    break
            frame = frame.f_back
        return count

    def operand(self, site: int, value: object) -> object:
        if site > 0:
            self.left[site] = value
            return value
        passes = self.passes[site] = self.passes.get(site, 0) + 1
        if passes <= MAX_PAIRS_A_SITE and is_plain(left := self.left.get(-site)):
            is_near = self.is_near(-site)
            if (
                is_near
                and is_plain(value)
                and isinstance(left, (int, float))
                and isinstance(value, (int, float))
            ):
                self.gaps[-site] = min(left - value, self.gaps.get(-site, math.inf), key=abs)
            if is_near or len(self.pairs) < MAX_PAIRS:
                for member in members(value):
                    if member != left and isinstance(member, str) == isinstance(left, str):
                        self.pairs[left, member] = is_near or self.pairs.get((left, member), False)
        return value

    def is_near(self, site: int) -> bool:
        file, line = place_of(site)
        return any(place_of(at)[0] == file and line in it.function for at, it in self.targets.items())

    def results(self) -> dict[str, Any]:
        return {
            "features": list(self.hits),
            "depth": self.depth,
            "agreement": sum(self.agreements.values()),
            "gaps": list(self.gaps.items()),
            "comparisons": [[left, right, is_near] for (left, right), is_near in self.pairs.items()],
        }


def approach(tree: ast.Module, frame: dict[str, Any]) -> tuple[list[ast.stmt], range]:
    """Return the statements that lead to a frame's line, and the lines of the frame's function."""
    functions = (ast.FunctionDef, ast.AsyncFunctionDef)
    if not frame["line"]:
        named = [it for it in ast.walk(tree) if isinstance(it, functions) and it.name == frame["function"]]
        return ([named[0].body[-1]], span(named[0])) if named else ([], range(0))
    steps: list[ast.stmt] = []
    blocks, function = [tree.body], range(0)
    while holder := next((it for block in blocks for it in block if frame["line"] in span(it)), None):
        block = next(block for block in blocks if holder in block)
        steps += [it for it in block[: block.index(holder)] if function and not is_text(it)] + [holder]
        clauses = [holder, *getattr(holder, "handlers", []), *getattr(holder, "cases", [])]
        blocks = [getattr(it, name, []) for it in clauses for name in ("body", "orelse", "finalbody")]
        if isinstance(holder, functions) and frame["line"] >= holder.body[0].lineno:
            steps, function = [], span(holder)
    return steps, function


def span(node: ast.stmt) -> range:
    first = min(it.lineno for it in [node, *getattr(node, "decorator_list", [])])
    return range(first, (node.end_lineno or node.lineno) + 1)


def own_lines(node: ast.stmt) -> range:
    """Return the lines of a statement, excluding its body."""
    body = getattr(node, "body", None)
    return range(span(node).start, max(body[0].lineno, node.lineno + 1)) if body else span(node)


def is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_empty(value: Any) -> bool:
    """Whether a value is empty. Only built-in types are tested, so that no project code runs."""
    return type(value) in (*COLLECTIONS, str, bytes, int, float, bool) and not value


def is_plain(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_TEXT
    return (type(value) is int or (type(value) is float and math.isfinite(value))) and abs(value) < 1 << 53


def members(value: Any) -> Iterator[object]:
    """Yield the value itself, or a few members if it is a collection that is being searched."""
    values = [it for it, _ in zip(value, range(MAX_MEMBERS))] if type(value) in COLLECTIONS else [value]
    return filter(is_plain, values)


def differences(value: Any, expected: Any) -> Iterator[tuple[object, object]]:
    """Yield the strings and numbers of a variable that differ from their reported values."""
    if type(value) in (list, tuple, dict) and type(expected) in (list, dict):
        for have, want, _ in zip(value, expected, range(MAX_MEMBERS)):
            yield from differences(have, want) if is_plain(have) else ()
    elif is_plain(value) and is_plain(expected) and isinstance(value, str) == isinstance(expected, str):
        yield from [(value, expected)] if value != expected else []
