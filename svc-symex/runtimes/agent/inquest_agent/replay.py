"""Rebuilds the reported call from the report's variables and the application's source lines."""

from __future__ import annotations

import ast
import builtins
from typing import Any

from .commands import command_lines, with_arguments, with_input
from .evidence import STYLES, Rewriter, expression_of, is_public, statements_in
from .index import Definition, Index, Parameter, last_name
from .reprs import is_scrubbed, load
from .samples import Sampler

# Calls are rebuilt for this many of the outermost frames that a script can name.
MAX_ENTRIES = 3
# The limit on the application's frames that are read, starting from the call into the project.
MAX_CALLERS = 4
OPERATORS = {"__call__": "{}({})", "__getitem__": "{}[{}]", "__str__": "str({}{})", "__repr__": "repr({}{})"}


class Replayer:
    """Writes scripts from a report. `frames` is outermost first, and the project's frames have a path."""

    def __init__(self, index: Index, sampler: Sampler, frames: list[dict[str, Any]], argv: Any) -> None:
        self.index, self.sampler, self.frames = index, sampler, frames
        is_command = isinstance(argv, list) and argv and all(isinstance(it, str) for it in argv)
        self.command_line: list[str] | None = argv[1:] if is_command else None
        # Scripts that use only reported values, and scripts that contain a guess.
        self.replays: list[str] = []
        self.guesses: list[str] = []
        self.hints: list[dict[str, Any]] = []
        self.templates: list[dict[str, Any]] = []
        self.values: list[dict[str, str]] = []
        self.is_guessed = False

    def rebuild(self) -> None:
        own = [frame for frame in self.frames if frame["path"]]
        outside = self.frames[: self.frames.index(own[0])]
        callers = [frame for frame in outside if not frame["is_library"]][-MAX_CALLERS:]
        callbacks = [it for it in self.frames[len(outside) :] if not it["path"] and not it["is_library"]]
        for style in range(STYLES):
            rewriter = Rewriter(self.index, self.sampler, style)
            for frame in reversed(callers):
                self.add_caller(frame, rewriter)
            definitions = [(it, self.index.at(it["path"], it["function"], it["line"])) for it in own]
            named = [(frame, definition) for frame, definition in definitions if definition]
            for frame, definition in named[:MAX_ENTRIES]:
                self.add_call(frame, definition, rewriter)
            if style < 2:
                for frame, definition in named[:8] + named[8:][-4:]:
                    self.add_hints(frame, definition, rewriter)
                self.add_values(callers + own[:4] + own[4:][-4:] + callbacks[:2] + outside[-6:], rewriter)
        if own[0]["function"] == "<module>":
            self.add_program(self.index.project.module_of(own[0]["path"]))

    def add(self, script: str, rewriter: Rewriter) -> None:
        used = [text for name, text in rewriter.classes.items() if f"{name}(" in script]
        is_guessed = self.is_guessed or rewriter.is_guessed
        (self.guesses if is_guessed else self.replays).append("".join(used) + script + "\n")

    def variable(self, frame: dict[str, Any], name: str, rewriter: Rewriter) -> str | None:
        return rewriter.value(load(frame["variables"][name])) if name in frame["variables"] else None

    def guess(self, value: str) -> str:
        self.is_guessed = True
        return value

    def add_program(self, module: str) -> None:
        self.guesses.append(f"import {module}\n")
        self.add_command(f"runpy.run_module({module!r}, run_name='__main__')", module)

    def add_command(self, call: str, module: str) -> None:
        project, reported = self.index.project, [self.command_line] if self.command_line is not None else []
        scripts = self.guesses if is_scrubbed(str(reported)) else self.replays
        scripts += [with_arguments(call, it) + "\n" for it in reported]
        self.guesses += [
            with_input(project, call, it) + "\n" for it in reported or command_lines(project, module)
        ]

    def add_call(self, frame: dict[str, Any], definition: Definition, rewriter: Rewriter) -> None:
        self.is_guessed, rewriter.is_guessed, owner = False, False, definition.owner
        if definition.is_class or (owner and owner.owner):
            return
        is_initialiser = owner is not None and definition.name in ("__init__", "__new__")
        arguments = self.arguments(frame, definition, rewriter)
        is_static = bool({"staticmethod", "classmethod"}.intersection(definition.decorators))
        start = ""
        if owner and is_initialiser:
            call = f"{self.index.reference(owner)}({arguments})"
        elif not owner or is_static:
            call = f"{self.index.reference(definition)}({arguments})"
        else:
            name = variable_name(owner.name, self.index)
            receiver = self.variable(frame, "self", rewriter)
            # If the object's printed form does not show its state, its arguments are a guess.
            is_printed = receiver and not str(load(frame["variables"]["self"])).startswith("<")
            receiver = receiver or self.sampler.construction(owner)
            start = f"{name} = {receiver if is_printed else self.guess(receiver)}\n"
            form = OPERATORS.get(definition.name, "{}." + definition.name + "({})")
            call = f"{name}.{definition.name}" if definition.is_property else form.format(name, arguments)
            self.templates.append(
                {
                    "text": definition.use.format(call) + "\n",
                    "free": [name],
                    "receiver": name,
                    "owners": [owner.name],
                }
            )
        self.add(start + definition.use.format(call), rewriter)
        is_command = not arguments or {"command", "group"}.intersection(definition.decorators)
        if not owner and is_command and rewriter.style == 0:
            self.add_command(f"{self.index.reference(definition)}()", self.index.modules[definition.path])

    def arguments(self, frame: dict[str, Any], definition: Definition, rewriter: Rewriter) -> str:
        function = self.index.function_of(definition)
        rest, keywords = (function.args.vararg, function.args.kwarg) if function else (None, None)
        more = load(frame["variables"].get(rest.arg, "null")) if rest else None
        positional, named = [], []
        for parameter in self.index.parameters(definition):
            value = self.variable(frame, parameter.name, rewriter)
            if parameter.position is not None and (more or not parameter.default):
                positional.append(value or self.guess(self.sampler.first(parameter)))
            elif not parameter.default:
                named.append(f"{parameter.name}={value or self.guess(self.sampler.first(parameter))}")
            elif value and not is_default(value, parameter):
                named.append(f"{parameter.name}={value}")
        if isinstance(more, list):
            positional += [rewriter.value(it, 1) or self.guess("None") for it in more]
        elif rest:
            positional.append(self.guess("'a'"))
        for name, value in self.keywords(frame, keywords, rewriter).items():
            named.append(f"{name}={value}")
        # The report shows a parameter's value at the failure, and the function may have reassigned it.
        names = (
            it for it in ast.walk(definition.node) if isinstance(it, ast.Name) and it.lineno < frame["line"]
        )
        assigned = {it.id for it in names if isinstance(it.ctx, ast.Store)}
        is_changed = any(it.name in assigned for it in self.index.parameters(definition))
        is_missing = any(it.name not in frame["variables"] for it in self.index.parameters(definition))
        self.is_guessed |= is_changed or is_missing or not frame["variables"]
        return ", ".join(positional + named)

    def keywords(
        self, frame: dict[str, Any], parameter: ast.arg | None, rewriter: Rewriter
    ) -> dict[str, str]:
        given = load(frame["variables"].get(parameter.arg, "null")) if parameter else None
        values = ((name, rewriter.value(it)) for name, it in given.items()) if isinstance(given, dict) else ()
        return {name: value for name, value in values if value and is_public(name)}

    def add_hints(self, frame: dict[str, Any], definition: Definition, rewriter: Rewriter) -> None:
        function = self.index.function_of(definition)
        is_initialiser = definition.owner and definition.name in ("__init__", "__new__")
        name = definition.owner.name if definition.owner and is_initialiser else definition.name
        parameters = self.index.parameters(definition)
        found = [(it.name, it.position, self.variable(frame, it.name, rewriter)) for it in parameters]
        keywords = self.keywords(frame, function.args.kwarg if function else None, rewriter)
        by_name = {it.name: it for it in parameters}
        for keyword, position, value in found + [(key, None, value) for key, value in keywords.items()]:
            if value and not any(f"{it}(" in value for it in rewriter.classes):
                hint = {"function": name, "keyword": keyword, "position": position, "value": value}
                self.hints.append({**hint, "is_default": is_default(value, by_name.get(keyword))})

    def add_values(self, frames: list[dict[str, Any]], rewriter: Rewriter) -> None:
        for frame in frames:
            for name in frame["variables"]:
                value = None if name.startswith("__") else self.variable(frame, name, rewriter)
                if value and not any(f"{it}(" in value for it in rewriter.classes):
                    self.values.append({"name": name, "value": value})

    def add_caller(self, frame: dict[str, Any], rewriter: Rewriter) -> None:
        """Add a script with the application's statement and the earlier assignments that it needs."""
        self.is_guessed = rewriter.is_guessed = False
        last = statements_in(frame["source"].split("\n") + frame["after"][: 4 * is_open(frame["source"])])
        bound: dict[str, tuple[str, list[str]]] = {}
        for statement in statements_in(frame["before"]):
            code = rewriter.code(statement.value) if isinstance(statement, ast.Assign) else None
            if code and isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                bound[rewriter.own_name(statement.targets[0].id)] = code
        for node in filter(None, map(expression_of, last)):
            constants = (it for it in ast.walk(node) if isinstance(it, ast.Constant) and it.value is not ...)
            self.values += [{"name": "", "value": ast.unparse(it)} for it in constants]
            calls = [it for it in ast.walk(node) if isinstance(it, ast.Call) and self.is_own(it)]
            # If the whole expression is not allowed, a call of the project inside it may be.
            code = next(filter(None, map(rewriter.code, [node, *calls] if calls else [])), None)
            if not code:
                continue
            for call in calls:
                self.add_hints_of_call(call, rewriter)
            lines: dict[str, str] = {}
            self.bind(code[1], frame, bound, lines, calls, rewriter)
            self.add("".join(lines.values()) + code[0], rewriter)
            receiver = next(
                (it for it in code[1] if code[0].removeprefix("list(").startswith(it + ".")), None
            )
            methods = (it for call in calls for it in self.index.by_name.get(last_name(call.func), []))
            owners = [it.owner.name for it in methods if it.owner and receiver]
            self.templates.append(
                {"text": code[0] + "\n", "free": code[1], "receiver": receiver, "owners": owners}
            )

    def is_own(self, call: ast.Call) -> bool:
        return last_name(call.func) in self.index.by_name or last_name(call.func) in self.index.assignments

    def bind(
        self,
        names: list[str],
        frame: dict[str, Any],
        bound: dict[str, tuple[str, list[str]]],
        lines: dict[str, str],
        calls: list[ast.Call],
        rewriter: Rewriter,
    ) -> None:
        """Assign each variable its reported value, or else the application's expression, or else a guess."""
        for name in (it for it in names if it not in lines):
            reported = rewriter.reported_names[name]
            is_printed = not str(load(frame["variables"].get(reported, '"<"'))).startswith("<")
            value = self.variable(frame, reported, rewriter) if is_printed or name not in bound else None
            if not value and name in bound:
                value, needed = bound.pop(name)
                self.bind(needed, frame, bound, lines, calls, rewriter)
            elif not is_printed:
                self.is_guessed = True
            lines[name] = f"{name} = {value or self.guess(self.sample_for(reported, calls))}\n"

    def sample_for(self, variable: str, calls: list[ast.Call]) -> str:
        """Guess a variable's value from the parameter that receives it, or from the method called on it."""
        for call in calls:
            for definition in self.index.by_name.get(last_name(call.func), []):
                if definition.owner and last_name(getattr(call.func, "value", call)) == variable:
                    return self.sampler.construction(definition.owner)
                given: dict[int | str | None, ast.expr] = dict(enumerate(call.args))
                given.update((it.arg, it.value) for it in call.keywords)
                for parameter in self.index.parameters(definition):
                    argument = given.get(parameter.name) or given.get(parameter.position)
                    if argument and ast.unparse(argument) == variable:
                        return self.sampler.first(parameter)
        return "'a'"

    def add_hints_of_call(self, call: ast.Call, rewriter: Rewriter) -> None:
        given = [("", at, it) for at, it in enumerate(call.args)] + [
            (it.arg, None, it.value) for it in call.keywords
        ]
        for keyword, position, argument in given:
            code = rewriter.code(argument)
            value = code[0] if code and not code[1] else None
            if keyword or (value and position is not None):
                hint = {"function": last_name(call.func), "keyword": keyword, "position": position}
                self.hints.append({**hint, "value": value, "is_default": False})


def is_default(value: str, parameter: Parameter | None) -> bool:
    """Whether a value is the parameter's default. The value may qualify a constant with its module."""
    default = ast.unparse(parameter.default) if parameter and parameter.default else None
    return value == default or (value.split(".")[-1] == default and default.isidentifier())


def is_open(source: str) -> bool:
    return source.count("(") > source.count(")")


def variable_name(class_name: str, index: Index) -> str:
    name = "".join(f"_{it.lower()}" if it.isupper() else it for it in class_name).strip("_").split("_")[-1]
    is_free = len(name) > 1 and name not in index.imports.statements and not hasattr(builtins, name)
    return name if is_free and is_public(name) else "subject"
