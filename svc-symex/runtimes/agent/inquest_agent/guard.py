"""Stops one test's file changes from affecting the next test. Security is the sandbox's job."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

WRITING = os.O_WRONLY | os.O_RDWR
# The audit events that create or change a file, with the positions of their path arguments.
CHANGES = {
    "open": (0,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
    "os.truncate": (0,),
    "shutil.rmtree": (0,),
    "sqlite3.connect": (0,),
    "tempfile.mkdtemp": (0,),
    "tempfile.mkstemp": (0,),
}
# These events do not change an existing file.
HARMLESS = ("os.mkdir", "sqlite3.connect")


class FileGuard:
    def __init__(self, root: str) -> None:
        self.root = root + os.sep
        self.temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
        # The files that the running test has created, or `None` between tests.
        self.made: set[str] | None = None
        sys.addaudithook(self.audit)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        made = self.made = set()
        try:
            yield
        finally:
            self.made = None
            for path in made:
                with contextlib.suppress(OSError, ValueError):
                    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in CHANGES or self.made is None or (event == "open" and not arguments[2] & WRITING):
            return
        # A path relative to a directory descriptor cannot be resolved, and the `shutil.rmtree` event has
        # already named its root.
        if event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1):
            return
        for given in (arguments[position] for position in CHANGES[event]):
            if not isinstance(given, (str, bytes, os.PathLike)):
                continue
            path = os.path.abspath(os.fsdecode(given))
            is_cache = "__pycache__" in path or "inquest-code-" in path
            if is_cache or not path.startswith((self.root, self.temporary)):
                continue
            if not os.path.lexists(path):
                self.made.add(path)
            elif path.startswith(self.root) and path not in self.made and event not in HARMLESS:
                raise PermissionError(f"a generated test may not change the commit's file {path}")
