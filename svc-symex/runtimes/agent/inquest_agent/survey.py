"""Collects what a search starts from: scripts, signatures, values, and the imports that they need."""

from __future__ import annotations

import ast
import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

from . import documents
from .django_set_up import django_set_up
from .execute import TEST_FILE, Executor
from .extract import Extractor, is_test_file
from .imports import Imports
from .index import Definition, Index
from .project import is_example, is_product, is_test
from .replay import Replayer
from .reprs import is_scrubbed, load
from .samples import STOCK, Sampler
from .web import Request, Web

MAX_MODULES, MAX_SIGNATURES, MAX_SCRIPTS, MAX_SCRIPT_BYTES = 1500, 6000, 4000, 6000
# The shares of the time after which reading the tests stops, and reading the documents stops.
TIME_SHARES = (0.6, 0.8)
EVALUATION_SECONDS = 1.0
# The imports of this many top-ranked scripts are loaded once, instead of in every worker.
PRELOADED_SCRIPTS = 200
# Errors to ignore, so that one unusual file or report does not discard all other scripts.
ODD_INPUT = (RecursionError, ValueError, TypeError, AttributeError, IndexError, KeyError, ImportError)


class Surveyor:
    def __init__(self, executor: Executor, request: dict[str, Any]) -> None:
        self.executor, self.request = executor, request
        project = executor.project
        self.own = [frame for frame in request["frames"] if frame["path"]]
        named = list(dict.fromkeys(frame["path"] for frame in self.own))
        modules = {
            path: project.module_of(path) for path in project.paths if is_product(path) or path in named
        }
        importable = {
            path: name for path, name in modules.items() if all(map(str.isidentifier, name.split(".")))
        }
        packages = {modules[path].split(".")[0] for path in named if path in importable}
        # The packages of the report's frames take priority when names conflict.
        paths = sorted(
            importable, key=lambda it: (importable[it].split(".")[0] not in packages, it.count("/"))
        )
        self.imports = Imports(packages)
        self.index = Index(project, self.imports, paths[:MAX_MODULES])
        self.sampler = Sampler(self.index)
        self.set_up = django_set_up(project, lambda it: executor.evaluate(it, request["seconds"]))
        loaded = (self.index.modules.get(it["path"]) for it in self.own if it["function"] != "<module>")
        self.needed = [self.set_up, *(f"import {module}" for module in dict.fromkeys(loaded) if module)]
        self.executor.preload({"sources": self.needed, "seconds": request["seconds"]})
        self.started = time.monotonic()
        is_operator = re.fullmatch(r"__(eq|ne|lt|le|gt|ge|contains)__", self.own[0]["function"])
        self.extractor = Extractor(self.index, bool(is_operator), self.evaluate)
        self.web = Web(self.extractor, bool(self.set_up), self.evaluate)
        found = (self.index.at(it["path"], it["function"], it["line"]) for it in self.own)
        self.definitions = list(dict.fromkeys(filter(None, [*self.refusing(), *found])))
        self.weights = self.weigh_words()

    def evaluate(self, script: str) -> dict[str, Any]:
        return self.executor.evaluate(script, EVALUATION_SECONDS)

    def refusing(self) -> list[Definition]:
        """Find the function that the message says got wrong arguments. It never ran, so it has no frame."""
        found = re.match(r"(?:\S*?(\w+)\.)?(\w+)\(\) (?:takes|got|missing) ", self.request["message"])
        named = self.index.by_name.get(found[2], []) if found else []
        return [it for it in named if found and found[1] in (None, it.owner and it.owner.name)][:1]

    def weigh_words(self) -> dict[str, float]:
        """Weight each word as evidence that a test or document relates to the report."""
        weights = dict.fromkeys(re.findall(r"\w{4,}", self.request["message"]), 0.5)
        for frame in self.request["frames"]:
            weights.update(dict.fromkeys(re.findall(r"\w{4,}", frame["source"]), 0.3))
        for frame in self.own:
            names = f"{frame['function']} {frame['path'].removesuffix('.py').split('/')[-1]}"
            weights.update(dict.fromkeys(re.findall(r"[a-z]{4,}", names), 0.7))
            weights[frame["function"]] = 1.5
        weights.update((it.owner.name, 1.0) for it in self.definitions if it.owner)
        weights.update((it.name, 3.0) for it in self.definitions[:1] + self.definitions[-1:])
        return {
            word: weight for word, weight in weights.items() if word not in ("self", "return", "__init__")
        }

    def relevance(self, text: str) -> float:
        words = set(re.findall(r"\w+", text))
        words.update(part for word in list(words) if "_" in word for part in word.split("_"))
        return sum(self.weights[word] for word in words.intersection(self.weights))

    def has_time(self, share: float) -> bool:
        return time.monotonic() - self.started < share * float(self.request["reading_seconds"])

    def by_relevance(self, paths: list[str]) -> list[str]:
        read = self.executor.project.read
        return sorted(paths, key=lambda path: -(self.relevance(read(path)) + 3 * self.relevance(path)))

    def test_scripts(self, path: str, text: str | None = None) -> Iterator[tuple[float, str]]:
        for test in self.extractor.tests(self.extractor.scope(path, text)):
            with contextlib.suppress(*ODD_INPUT):
                if text is not None or self.has_time(TIME_SHARES[0]):
                    for case, script in enumerate(self.extractor.scripts(test)):
                        # Rank the first case of every test above the later cases of any one test.
                        yield self.relevance(f"{path} {test.node.name} {script}") - 0.15 * case, script

    def project_scripts(self) -> list[str]:
        paths = self.executor.project.paths
        found: list[tuple[float, str]] = []
        for path in self.by_relevance([it for it in paths if is_test(it) and is_test_file(it)]):
            if self.has_time(TIME_SHARES[0]):
                found += self.test_scripts(path)
        manuals = [it for it in paths if it.endswith((".md", ".rst")) and not is_test(it)]
        examples = [it for it in paths if it.endswith(".py") and is_example(it)]
        for path in self.by_relevance(list(self.index.modules) + manuals + examples):
            with contextlib.suppress(*ODD_INPUT):
                if self.has_time(TIME_SHARES[1]):
                    scripts = documents.scripts_of(self.extractor, path, path in examples)
                    found += [(self.relevance(f"{path} {script}"), script) for script in scripts]
        found.sort(key=lambda it: -it[0])
        return list(dict.fromkeys(script for _, script in found if len(script) <= MAX_SCRIPT_BYTES))[
            :MAX_SCRIPTS
        ]

    def signature(self, definition: Definition) -> dict[str, Any]:
        function = self.index.function_of(definition)
        is_reported = any(it.node is definition.node or it.owner is definition for it in self.definitions)
        parameters = [
            {
                "name": it.name,
                "position": it.position,
                "is_required": not it.default,
                "samples": self.sampler.of_parameter(it) if is_reported or is_plain(it.annotation) else [],
            }
            for it in self.index.parameters(definition)
        ]
        is_callable = not definition.owner and is_reported
        return {
            "name": definition.name,
            "owner": definition.owner.name if definition.owner else None,
            "reference": self.index.reference(definition) if is_callable else None,
            "parameters": parameters,
            "is_open": bool(function and function.args.kwarg),
            "is_property": definition.is_property,
            "is_reported": is_reported,
            "usage": definition.use,
        }

    def survey(self) -> dict[str, Any]:
        argv = load(self.request["details"].get("extra.sys.argv", "null"))
        replayer = Replayer(self.index, self.sampler, self.request["frames"], argv)
        given = [script for test in self.request["tests"] for _, script in self.test_scripts(TEST_FILE, test)]
        scripts = self.project_scripts()
        # This runs after the tests are read, since the report's variables must avoid their imported names.
        with contextlib.suppress(*ODD_INPUT):
            replayer.rebuild()
        replays, guesses = replayer.replays, replayer.guesses
        with contextlib.suppress(*ODD_INPUT):
            if self.request["request"]:
                reported = Request.reported(self.request["request"])
                # A request after a test's set-up is only a guess, since the real service had other data.
                guesses = [*self.web.scripts(reported, scripts), *guesses]
                if not is_scrubbed(str(self.request["request"])):
                    replays = [*self.web.scripts(reported, []), *replays]
            elif self.web.framework:
                requests = list(self.web.guesses(self.definitions))
                guesses = [
                    *(it for request in requests for it in self.web.scripts(request, scripts)),
                    *guesses,
                ]
        public = (it for it in self.index.all() if not it.name.startswith("_") or it in self.definitions)
        signatures = [self.signature(it) for it, _ in zip(public, range(MAX_SIGNATURES))]
        first = "".join(replays + guesses + scripts[:PRELOADED_SCRIPTS])
        return {
            "replays": list(dict.fromkeys(replays)),
            "guessed_calls": list(dict.fromkeys(given + guesses)),
            "examples": scripts,
            "signatures": signatures,
            "hints": replayer.hints,
            "templates": replayer.templates,
            "reported_values": replayer.values,
            "common_values": STOCK,
            "class_names": [it.name for it in self.index.all() if it.is_class],
            "imports": self.imports.statements,
            "set_up": self.set_up,
            "preload": [self.needed, self.imports.needed_by(first).splitlines()],
        }


def is_plain(annotation: ast.expr | None) -> bool:
    """Whether an annotation names no project class. A sample of such a class would import its module."""
    names = re.findall(r"\b[A-Z]\w+", ast.unparse(annotation)) if annotation else []
    return all(
        it in ("None", "Optional", "Union", "List", "Dict", "Tuple", "Sequence", "Iterable") for it in names
    )
