"""Restores the state that tests commonly change, so that tests in one process are independent."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

ABSENT = object()
ASSIGNMENT = re.compile(r"(?m)^ *([A-Za-z_]\w*(?:\.\w+)+) [-+|]?= ")


@contextlib.contextmanager
def restored_state() -> Iterator[None]:
    """Restore the interpreter's state and the rows of Django's test databases on exit."""
    kept = {name: getattr(sys, name) for name in ("argv", "stdin", "stdout", "stderr")}
    directory, environment, depth = os.getcwd(), os.environ.copy(), sys.getrecursionlimit()
    with contextlib.ExitStack() as stack:
        # After `asyncio.run`, `get_event_loop` no longer creates a loop unless the policy is reset.
        if set_policy := getattr(sys.modules.get("asyncio"), "set_event_loop_policy", None):
            stack.callback(set_policy, None)
        stack.enter_context(warnings.catch_warnings())
        if hasattr(sys.modules.get("django.core.mail"), "outbox"):
            transaction = sys.modules["django.db.transaction"]
            for connection in sys.modules["django.db"].connections.all():
                if connection.vendor == "sqlite":
                    stack.enter_context(transaction.atomic(connection.alias))
                    stack.callback(transaction.set_rollback, True, connection.alias)
        try:
            yield
        finally:
            vars(sys).update(kept)
            sys.setrecursionlimit(depth)
            os.chdir(directory)
            if os.environ.copy() != environment:
                os.environ.clear()
                os.environ.update(environment)


@contextlib.contextmanager
def restored_attributes(source: str, imported: dict[str, Any]) -> Iterator[None]:
    """Restore the attributes of imported modules, classes and objects that a test assigns to."""
    with contextlib.ExitStack() as stack:
        for target in ASSIGNMENT.findall(source):
            root, *path, name = target.split(".")
            with contextlib.suppress(Exception):
                holder = functools.reduce(getattr, path, imported[root])
                # A class's own dictionary keeps `staticmethod` wrappers and excludes inherited attributes.
                own = vars(holder) if isinstance(holder, type) else {name: getattr(holder, name, ABSENT)}
                stack.callback(put_back, holder, name, own.get(name, ABSENT))
        yield


def put_back(holder: object, name: str, value: object) -> None:
    with contextlib.suppress(Exception):
        delattr(holder, name) if value is ABSENT else setattr(holder, name, value)
