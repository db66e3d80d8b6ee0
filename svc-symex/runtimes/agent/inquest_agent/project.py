"""Lists and parses the commit's files, and maps them to module names."""

from __future__ import annotations

import ast
import functools
import os
import sys
import warnings

TEST_DIRECTORIES = {"test", "tests", "unittests", "spec"}
EXAMPLE_DIRECTORIES = {"example", "examples", "demo", "demos", "doc", "docs", "samples", "benchmarks"}
FOREIGN_DIRECTORIES = {"node_modules", "site-packages", "__pycache__"}
MAX_FILE_BYTES = 1 << 20


class Project:
    def __init__(self, root: str) -> None:
        self.root = root
        self.trees: dict[str, ast.Module | None] = {}

    @functools.cached_property
    def paths(self) -> list[str]:
        """Every file, relative to the root and sorted."""
        paths = []
        for directory, names, files in os.walk(self.root):
            names[:] = [name for name in names if name[0] != "." and name not in FOREIGN_DIRECTORIES]
            paths += [os.path.relpath(os.path.join(directory, name), self.root) for name in files]
        return sorted(paths)

    def relative(self, filename: str) -> str | None:
        """Return a code object's file name relative to the root, or `None` if it is outside the commit."""
        return filename[len(self.root) + 1 :] if filename.startswith(self.root + os.sep) else None

    def read(self, path: str) -> str:
        try:
            with open(os.path.join(self.root, path), encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_FILE_BYTES)
        except OSError:
            return ""

    def tree(self, path: str) -> ast.Module | None:
        if path not in self.trees:
            self.trees[path] = parse(self.read(path))
        return self.trees[path]

    def module_of(self, path: str) -> str:
        """Return a file's module name, relative to the deepest `sys.path` entry that is not a package."""
        roots = [self.relative(os.path.realpath(entry) + os.sep) for entry in sys.path]
        holders = [root for root in roots if root and path.startswith(root)]
        holders = [it for it in holders if not os.path.exists(os.path.join(self.root, it, "__init__.py"))]
        name = path[len(max(holders, key=len, default="")) : -len(".py")].replace("/", ".")
        return name.removesuffix(".__init__")


def is_test(path: str) -> bool:
    *directories, name = path.split("/")
    is_named = name.startswith(("test_", "unittest_")) or name.endswith(("_test.py", "_tests.py"))
    # Below the top level, a package called `testing` is usually production code.
    is_placed = directories[:1] == ["testing"] or bool(TEST_DIRECTORIES.intersection(directories))
    return is_named or is_placed or name in ("conftest.py", "tests.py", "test.py")


def is_example(path: str) -> bool:
    return "/" in path and path.split("/")[0] in EXAMPLE_DIRECTORIES


def is_product(path: str) -> bool:
    is_tool = path in ("setup.py", "noxfile.py")
    return path.endswith(".py") and not (is_test(path) or is_example(path) or is_tool)


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
