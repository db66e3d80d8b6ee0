"""Answers the search's requests, which are lines of JSON on descriptor 3.

This process only imports the project. Tests run in a forked worker, which is replaced when it hangs or dies,
and whenever a request asks for a fresh one.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import sys
import traceback
from typing import Any, BinaryIO

from .execute import Executor
from .project import Project

CHANNEL = 3
# A worker stops a slow test by itself. It is killed only if it has not responded this much later.
GRACE_SECONDS = 1.0


class Worker:
    def __init__(self, executor: Executor) -> None:
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for descriptor in (our_output, our_input, CHANNEL):
                    os.close(descriptor)
                work(executor, os.fdopen(their_input, "rb"), os.fdopen(their_output, "wb"))
            finally:
                os._exit(0)
        os.close(their_input)
        os.close(their_output)
        self.requests, self.answers = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")

    def ask(self, request: bytes, seconds: float) -> bytes | str:
        """Return the response, or "hung" or "died" if there is none."""
        with contextlib.suppress(OSError):
            self.requests.write(request)
            self.requests.flush()
            if not select.select([self.answers], [], [], seconds + GRACE_SECONDS)[0]:
                return "hung"
            answer = self.answers.readline()
            if answer.endswith(b"\n"):
                return answer
        return "died"

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        for stream in (self.requests, self.answers):
            with contextlib.suppress(OSError):
                stream.close()


def work(executor: Executor, requests: BinaryIO, answers: BinaryIO) -> None:
    # A test may patch the `json` module, or fork and return here in a second process.
    loads, dumps, pid = json.loads, json.dumps, os.getpid()
    for line in requests:
        request = loads(line)
        answer = survey(executor, request) if request["do"] == "survey" else executor.run(request)
        if os.getpid() != pid:
            return
        answers.write(dumps(answer, ensure_ascii=False).encode(errors="replace") + b"\n")
        answers.flush()


def survey(executor: Executor, request: dict[str, Any]) -> dict[str, Any]:
    # Import lazily: only a search needs these modules, and verification starts the agent many times.
    from .survey import Surveyor

    try:
        return Surveyor(executor, request).survey()
    except Exception:
        return {"error": traceback.format_exc()}


def main() -> None:
    os.set_inheritable(CHANNEL, False)
    requests, answers = os.fdopen(CHANNEL, "rb", closefd=False), os.fdopen(CHANNEL, "wb", closefd=False)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    root = os.path.realpath(".")
    sys.path[:] = [entry or root for entry in sys.path]
    executor, worker = Executor(Project(root)), None
    for line in requests:
        request = json.loads(line)
        if worker and (request["do"] != "run" or request["fresh"]):
            worker.stop()
            worker = None
        answer: bytes | str
        if request["do"] == "aim":
            answer = json.dumps(executor.aim(request)).encode() + b"\n"
        elif request["do"] == "preload":
            answer = json.dumps(executor.preload(request)).encode() + b"\n"
            # A worker's garbage collector would otherwise touch, and so copy, every page of this process.
            gc.freeze()
        else:
            worker = worker or Worker(executor)
            answer = worker.ask(line, request["seconds"])
            if isinstance(answer, str):
                worker.stop()
                worker, answer = None, json.dumps({"end": answer}).encode() + b"\n"
        answers.write(answer)
        answers.flush()
