"""The table of imports that all scripts share.

A script has no imports of its own. A name means the same in every script, so code can move between scripts,
and a finished test gets only the imports that it uses.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable

# Standard modules that the agent's scripts and values use under their own names.
STANDARD = "asyncio collections contextlib dataclasses datetime decimal fractions io json pathlib runpy sys"
STANDARD += " tempfile types uuid"


class Imports:
    def __init__(self, packages: Iterable[str]) -> None:
        # A key with dots is a submodule, which a script needs if it contains that exact text.
        self.statements = {name: f"import {name}" for name in (*STANDARD.split(), *packages)}

    def module(self, name: str) -> str:
        """Register a module and return the expression for it."""
        package = name.split(".")[0]
        if self.statements.setdefault(package, f"import {package}") == f"import {package}":
            self.statements[name] = f"import {name}"
            return name
        alias = name.replace(".", "_") + "_module"
        self.statements[alias] = f"import {name} as {alias}"
        return alias

    def attribute(self, module: str, name: str) -> str:
        """Return the expression for a module's attribute: its bare name, unless that name is taken."""
        statement = f"from {module} import {name}"
        if not hasattr(builtins, name) and self.statements.setdefault(name, statement) == statement:
            return name
        return f"{self.module(module)}.{name}"

    def needed_by(self, script: str) -> str:
        """Return the import statements for every word of a script that is in the table."""
        words = set(re.findall(r"[A-Za-z_]\w*", script))
        needed = (
            it for key, it in self.statements.items() if (key in script if "." in key else key in words)
        )
        return "".join(f"{statement}\n" for statement in needed)
