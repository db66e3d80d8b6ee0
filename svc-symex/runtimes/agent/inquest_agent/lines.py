"""Records which of the project's lines run, and what kinds of value they compute."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from .project import Project, is_test

# Reading a frame's variables is slow, so it is limited in calls per function and in lines per call.
MAX_WATCHED_CALLS, MAX_WATCHED_LINES = 30, 200
CONTAINERS = (str, bytes, list, tuple, dict, set)
ABSENT = object()


class Function:
    """The coverage of one function."""

    def __init__(self) -> None:
        self.lines: set[int] = set()
        self.values: set[tuple[int, str]] = set()
        self.calls = 0

    def on_line(self, frame: FrameType, event: str, value: object) -> Callable[..., Any]:
        if event == "line":
            self.lines.add(frame.f_lineno)
        return self.on_line


class Call:
    """Traces one call, and attributes each variable's new value to the line that ran last."""

    def __init__(self, function: Function, frame: FrameType) -> None:
        self.function, self.variables = function, dict(frame.f_locals)
        self.line, self.steps = 0, 0

    def on_event(self, frame: FrameType, event: str, value: object) -> Callable[..., Any]:
        if event == "exception":
            self.line = 0
        elif self.line:
            variables = dict(frame.f_locals)
            changed = [name for name, it in variables.items() if self.variables.get(name, ABSENT) is not it]
            self.function.values.update((self.line, f"`{it}` is {sort_of(variables[it])}") for it in changed)
            if event == "return":
                self.function.values.add((self.line, f"the result is {sort_of(value)}"))
            self.variables = variables
        if event == "line":
            self.function.lines.add(frame.f_lineno)
            self.line, self.steps = frame.f_lineno, self.steps + 1
        return self.on_event if self.steps < MAX_WATCHED_LINES else self.function.on_line


def sort_of(value: Any) -> str:
    """Describe a value without revealing its content or running the project's code."""
    kind = type(value)
    if value is None or kind is bool:
        return str(value)
    if kind is int and value <= 0:
        return "negative" if value else "0"
    if any(kind is it for it in CONTAINERS) and not value:
        return f"an empty {kind.__name__}"
    return f"of type {kind.__name__}"


class LineTracer:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.functions: dict[tuple[str, str], Function] = collections.defaultdict(Function)
        # Equal code objects may come from different files, so they are keyed by identity and kept alive.
        self.known: dict[int, tuple[CodeType, Function | None]] = {}

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        threading.settrace(self.on_call)
        sys.settrace(self.on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def results(self) -> list[list[object]]:
        """Return each function's file, name, lines and values."""
        return [[*place, sorted(it.lines), sorted(it.values)] for place, it in self.functions.items()]

    def on_call(self, frame: FrameType, event: str, value: object) -> Callable[..., Any] | None:
        code = frame.f_code
        if id(code) not in self.known:
            self.known[id(code)] = code, self.function_of(frame)
        function = self.known[id(code)][1]
        if function is None:
            return None
        function.calls += 1
        return Call(function, frame).on_event if function.calls <= MAX_WATCHED_CALLS else function.on_line

    def function_of(self, frame: FrameType) -> Function | None:
        code = frame.f_code
        path = self.project.relative(code.co_filename)
        # Skip a module's top level: it runs once, and would be credited to the first test that imports it.
        is_import = code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        if not path or is_import or is_test(path):
            return None
        # A comprehension or a lambda belongs to the function around it.
        name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "").split(".<")[0]
        return self.functions[path, name]
