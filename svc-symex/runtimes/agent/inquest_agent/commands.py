"""Writes scripts that run a command-line program, with arguments from the report or the documentation."""

from __future__ import annotations

import contextlib
import os
import re
import shlex

from .project import Project

MAX_COMMANDS = 12
CONTENT = "a 1\n"
FILE_NAME = re.compile(r"\w[\w-]*\.[a-z]\w{0,4}")


def command_lines(project: Project, module: str) -> list[list[str]]:
    """Return the arguments that the documentation shows for this module, then two simple guesses."""
    names = "|".join(it.replace("_", "[-_]") for it in map(re.escape, module.split(".")))
    command = re.compile(
        rf"(?m)^ *(?:\$ )?(?:python3? (?:-m )?)?\S*?\b(?:{names})(?:\.py)? ([^|<>#=(\n][^|<>#(\n]*)"
    )
    found: list[list[str]] = []
    for path in (it for it in project.paths if it.endswith((".md", ".rst"))):
        for arguments in command.findall(project.read(path)):
            with contextlib.suppress(ValueError):
                found.append(shlex.split(arguments))
    # Prefer lines with options, since a sentence may also start with the program's name.
    found.sort(key=lambda arguments: not any(it.startswith("-") for it in arguments))
    return [*found[:MAX_COMMANDS], ["input.txt"], ["a"]]


def with_arguments(call: str, arguments: list[str]) -> str:
    return f"sys.argv = {['program', *arguments]!r}\nwith contextlib.suppress(SystemExit):\n    {call}"


def with_input(project: Project, call: str, arguments: list[str]) -> str:
    """Like `with_arguments`, but also supply standard input and a file for each file name argument."""
    names = (it for it in arguments if FILE_NAME.fullmatch(it))
    missing = dict.fromkeys(it for it in names if not os.path.exists(os.path.join(project.root, it)))
    files = "".join(f"pathlib.Path({it!r}).write_text({CONTENT!r})\n" for it in missing)
    return f"{files}sys.stdin = io.StringIO({CONTENT!r})\n{with_arguments(call, arguments)}"
