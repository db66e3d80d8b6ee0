"""Writes the code that sets up a Django project for a test, with an empty test database."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any

from .project import Project

# The files that may name a project's settings module, test settings first.
NAMING_FILES = (
    "pytest.ini",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "runtests.py",
    "conftest.py",
    "manage.py",
)
SET_UP = """\
import os
import sys

import django
from django.core import mail
from django.test.utils import setup_databases, setup_test_environment

{}
{}if "pytest_django.plugin" in sys.modules:
    import pytest

    pytestmark = pytest.mark.django_db
    django.setup()
elif not hasattr(mail, "outbox"):
    django.setup()
    setup_test_environment()
    setup_databases(verbosity=0, interactive=False)
"""
# The sandbox cannot reach a database server. Migrations often need that server's SQL, so the tables are
# created from the models.
USE_SQLITE = """\
for database in django.conf.settings.DATABASES.values():
    if "sqlite" not in database["ENGINE"]:
        database.update(ENGINE="django.db.backends.sqlite3", NAME=":memory:", OPTIONS={})
        database.setdefault("TEST", {}).update(NAME=None, MIGRATE=False)
"""
LIST_ENGINES = """\
import os, django.conf
{}
engines = [database["ENGINE"] for database in django.conf.settings.DATABASES.values()]
"""
CALL_OF_HOOK = """\
if not django.conf.settings.configured:
    from unittest import mock
    from {} import pytest_configure

    pytest_configure({})\
"""
# A mock of pytest's configuration with no options set.
CONFIGURATION = 'mock.Mock(**{"getoption.return_value": None})'


def django_set_up(project: Project, evaluate: Callable[[str], dict[str, Any]]) -> str:
    """Return the set-up code, which is empty unless the project uses Django.

    `evaluate` runs a script and returns its variables.
    """
    settings = choice_of_settings(project)
    if not settings:
        return ""
    engines = evaluate(LIST_ENGINES.format(settings)).get("engines", [])
    needs_server = any(not str(it).endswith(("sqlite3", "dummy")) for it in engines)
    code = SET_UP.format(settings, USE_SQLITE if needs_server else "")
    return code if "os." in code else code.replace("import os\n", "")


def choice_of_settings(project: Project) -> str:
    near = [it for it in project.paths if it.count("/") < 2 and not it.startswith(("example", "doc"))]
    for path in (it for name in NAMING_FILES for it in near if it.split("/")[-1] == name):
        found = re.search(r"""DJANGO_SETTINGS_MODULE["']?]?\s*[=,]\s*["']?([\w.]+)""", project.read(path))
        if found and (path.endswith("conftest.py") or not path.startswith("test")):
            return f'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "{found[1]}")'
        if call := call_of_hook(project, path):
            return call
    return ""


def call_of_hook(project: Project, path: str) -> str:
    """Return a call of `pytest_configure`, where Django libraries often create their settings."""
    is_configuring = path.endswith("conftest.py") and "settings.configure(" in project.read(path)
    tree = project.tree(path) if is_configuring else None
    for node in tree.body if tree else []:
        if isinstance(node, ast.FunctionDef) and node.name == "pytest_configure":
            return CALL_OF_HOOK.format(project.module_of(path), CONFIGURATION if node.args.args else "")
    return ""
