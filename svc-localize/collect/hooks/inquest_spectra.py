"""The pytest plug-in of `inquest spectra collect`. It writes each test's lines to a journal."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Generator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import pytest

DIRECTORY = Path(os.environ["INQUEST_SPECTRA"])
ROOT = os.path.realpath(os.environ["INQUEST_SPECTRA_ROOT"]) + os.sep
INSTALLED = ("site-packages", "dist-packages")


def one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


class Recorder:
    def __init__(self) -> None:
        self.journal = -1
        self.test_files: set[str] = set()
        self.paths: dict[str, str | None] = {}
        self.seen: set[tuple[str, int]] = set()
        self.outcome = "passed"
        self.imports = 0

    def write(self, *fields: object) -> None:
        # Unbuffered, so that a crash loses nothing.
        if self.journal < 0:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            self.journal = os.open(DIRECTORY / f"journal-python-{os.getpid()}", flags)
        line = "\t".join(map(str, fields)) + "\n"
        os.write(self.journal, line.encode(errors="replace"))

    def own_path(self, code: CodeType) -> str | None:
        name = code.co_filename
        if name not in self.paths:
            path = os.path.realpath(name)
            is_own = path.startswith(ROOT) and not name.startswith("<")
            is_own = is_own and not any(part in path for part in INSTALLED)
            is_own = is_own and path not in self.test_files
            self.paths[name] = path[len(ROOT) :] if is_own else None
        return self.paths[name]

    def on_call(self, frame: FrameType, event: str, value: object) -> Callable[..., Any] | None:
        # Imports are ignored: a module runs once, so only the first test would get its lines.
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
            self.imports += 1
            frame.f_trace_lines = False
            return self.in_import
        return self.on_line if not self.imports and self.own_path(frame.f_code) else None

    def in_import(self, frame: FrameType, event: str, value: object) -> Callable[..., Any]:
        if event == "return":
            self.imports -= 1
        return self.in_import

    def on_line(self, frame: FrameType, event: str, value: object) -> Callable[..., Any]:
        code = frame.f_code
        location = (code.co_filename, frame.f_lineno)
        if event == "line" and location not in self.seen:
            self.seen.add(location)
            function = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
            # A comprehension or a lambda belongs to the function around it.
            self.write("line", self.own_path(code), frame.f_lineno, function.split(".<")[0])
        return self.on_line


RECORDER = Recorder()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    RECORDER.test_files = {os.path.realpath(item.fspath) for item in items if hasattr(item, "function")}
    done = DIRECTORY / "done"
    if done.exists():
        names = set(done.read_text(encoding="utf-8").split("\n"))
        items[:] = [item for item in items if one_line(item.nodeid) not in names]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, None, None]:
    RECORDER.seen, RECORDER.outcome, RECORDER.imports = set(), "passed", 0
    RECORDER.write("start", one_line(item.nodeid))
    earlier = sys.gettrace()
    threading.settrace(RECORDER.on_call)
    sys.settrace(RECORDER.on_call)
    yield
    sys.settrace(earlier)
    RECORDER.write("end", RECORDER.outcome)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed or (report.skipped and RECORDER.outcome == "passed"):
        RECORDER.outcome = report.outcome
