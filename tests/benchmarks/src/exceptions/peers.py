"""Runs CrossHair or Pynguin on a report's entry function, and saves the tests as a JSON list of sources."""

from __future__ import annotations

import ast
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# The extra time that a tool gets to start and to write its tests.
GRACE_SECONDS = 30


def module_of(file: Path) -> str:
    roots = [Path(it).resolve() for it in sys.path if Path(it).resolve() in file.resolve().parents]
    inside = file.resolve().relative_to(max(roots, key=lambda it: len(it.parts)))
    return ".".join(inside.with_suffix("").parts).removesuffix(".__init__")


def names_at(statements: list[ast.stmt], line: int) -> Iterator[str]:
    """Yields the names of the classes and the function that contain a line, outermost first."""
    for node in statements:
        if isinstance(node, DEFINITIONS) and node.lineno <= line <= (node.end_lineno or 0):
            yield node.name
            yield from names_at(node.body, line) if isinstance(node, ast.ClassDef) else ()


def generate(peer: str, file: Path, line: int, seconds: int) -> str:
    module, directory = module_of(file), Path(tempfile.mkdtemp())
    if peer == "CrossHair":
        target = ".".join([module, *names_at(ast.parse(file.read_bytes()).body, line)])
        options = "cover --example_output_format=pytest --coverage_type=path --unblock EVERYTHING"
        arguments = ["crosshair", *options.split(), f"--per_condition_timeout={seconds}", target]
    else:
        options = f"--project-path=. --assertion-generation=NONE --maximum-search-time={seconds} --seed=1"
        arguments = ["pynguin", *options.split(), f"--module-name={module}", f"--output-path={directory}"]
    with contextlib.suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-m", *arguments]
        ran = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds + GRACE_SECONDS,
            check=False,
        )
        written = "".join(it.read_text() for it in directory.glob("test_*.py"))
        if ran.returncode and not written and "def test_" not in ran.stdout:
            sys.exit(ran.stderr.strip() or ran.stdout.strip() or f"it exited with {ran.returncode}")
        return ran.stdout if peer == "CrossHair" else written
    sys.exit("it did not end in time")


def unguarded(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Unwraps `with` blocks such as `pytest.raises`, so that exceptions propagate."""
    for node in statements:
        yield from unguarded(node.body) if isinstance(node, ast.With) else [node]


def separate(text: str) -> Iterator[str]:
    """Yields each test as its own module. Tests are parsed separately, since one may have invalid syntax."""
    header, *tests = text.split("\ndef test_")
    imports = "".join(it for it in header.splitlines(keepends=True) if it.startswith(("import ", "from ")))
    for test in tests:
        with contextlib.suppress(SyntaxError, ValueError):
            function = ast.parse("def test_" + test.split("\n@")[0]).body[0]
            if isinstance(function, ast.FunctionDef):
                function.body = list(unguarded(function.body))
                yield f"{imports}\n{ast.unparse(function)}\n"


def main() -> None:
    peer, file, site, out, line, seconds = sys.argv[1:]
    os.environ["PYTHONPATH"] += os.pathsep + site
    os.environ["PYNGUIN_DANGER_AWARE"] = "1"
    Path(out).write_text(json.dumps(list(separate(generate(peer, Path(file), int(line), int(seconds))))))


main()
