"""Runs one test in this process and returns its outcome."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from .guard import FileGuard
from .lines import LineTracer
from .outputs import Outputs
from .project import Project
from .record import Recorder
from .state import restored_attributes, restored_state

TEST_FILE = "test_reproducer.py"
MAX_CHAIN, MAX_FRAMES, MAX_MESSAGE = 8, 200, 1000


class OutOfTime(BaseException):
    """Ends a test that takes too long."""


def interrupt(number: int, frame: FrameType | None) -> None:
    raise OutOfTime


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    signal.signal(signal.SIGALRM, interrupt)
    # The alarm repeats, since the code under test may catch any exception.
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Executor:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.recorder = Recorder(project)
        self.guard = FileGuard(project.root)
        self.filename = os.path.join(project.root, TEST_FILE)

    def aim(self, request: dict[str, Any]) -> list[list[int]]:
        return self.recorder.aim(request["frames"])

    def preload(self, request: dict[str, Any]) -> str | None:
        """Run code whose effects every worker should inherit. Return the first failure."""
        problems, deadline = [], time.monotonic() + request["seconds"]
        for source in request["sources"]:
            try:
                with time_limit(max(deadline - time.monotonic(), 0.001)):
                    exec(source, {})
            except BaseException as error:
                problems.append(f"{type(error).__name__}: {message_of(error)}")
        return next(iter(problems), None)

    def evaluate(self, source: str, seconds: float) -> dict[str, Any]:
        """Run a script and return its variables, which are empty if it fails."""
        variables: dict[str, Any] = {"__name__": "test_reproducer"}
        try:
            with restored_state(), self.guard.watching(), time_limit(seconds):
                exec(source, variables)
        except BaseException:
            return {}
        return variables

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        tracer = LineTracer(self.project) if request["lines"] else None
        outputs = Outputs() if request["output"] else None
        answer: dict[str, Any] = {"end": "passed"}
        module = sys.modules["test_reproducer"] = ModuleType("test_reproducer")
        module.__file__ = self.filename
        # The test function comes last in its file, so the added line returns its variables.
        source = request["source"].rstrip() + ("\n    return locals()\n" if request["types"] else "\n")
        self.recorder.reset(request["comparisons"])
        try:
            with restored_state(), self.guard.watching(), time_limit(request["seconds"]):
                code = outputs.recording(source, vars(module)) if outputs else source
                exec(compile(code, self.filename, "exec", dont_inherit=True), vars(module))
                tests = [it for name, it in vars(module).items() if name.startswith("test_") and callable(it)]
                tracing = tracer.tracing() if tracer else contextlib.nullcontext()
                with restored_attributes(source, vars(module)), tracing:
                    variables = tests[-1]()
            answer["types"] = types_of(variables)
        except OutOfTime:
            answer["end"] = "timed_out"
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                answer.update(end="raised", chain=[self.describe(it) for it in chain_of(error)])
        if outputs:
            answer["output"] = outputs.text() if answer["end"] == "passed" else "\n".join(outputs.lines)
        answer.update(self.recorder.results())
        if tracer:
            answer["lines"] = tracer.results()
        return answer

    def describe(self, error: BaseException) -> dict[str, Any]:
        """Describe an exception with its frames in the commit's files, innermost first."""
        frames = [
            [path, line or 0, frame.f_code.co_name]
            for frame, line in traceback.walk_tb(error.__traceback__)
            if (path := self.project.relative(frame.f_code.co_filename))
        ]
        module, name = type(error).__module__, type(error).__qualname__
        kind = name if module in ("builtins", "test_reproducer") else f"{module}.{name}"
        if len(frames) > MAX_FRAMES:
            del frames[MAX_FRAMES // 4 : -MAX_FRAMES * 3 // 4]
        return {"kind": kind, "message": message_of(error), "frames": frames[::-1]}


def chain_of(error: BaseException) -> list[BaseException]:
    """Return the exception chain from the root cause to `error`. In a group, follow the first member."""
    chain = [error]
    while len(chain) < MAX_CHAIN:
        members = getattr(error, "exceptions", ()) if "Group" in type(error).__name__ else ()
        context = None if error.__suppress_context__ else error.__context__
        earlier = next((it for it in (*members, error.__cause__, context) if it is not None), None)
        if not isinstance(earlier, BaseException) or any(earlier is it for it in chain):
            break
        chain.insert(0, error := earlier)
    return [it for it in chain if it.__traceback__] or chain[-1:]


def message_of(error: BaseException) -> str:
    try:
        return str(error.msg if isinstance(error, SyntaxError) else error)[:MAX_MESSAGE]
    except Exception:
        return ""


def types_of(variables: object) -> dict[str, list[str]]:
    """Return the class and base classes of each variable."""
    items = variables.items() if isinstance(variables, dict) else ()
    return {str(name): [it.__name__ for it in type(value).__mro__[:-1]] for name, value in items}
