"""Writes scripts that send the reported or a guessed request to a WSGI or ASGI application in process."""

from __future__ import annotations

import ast
import importlib
import re
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .extract import Extractor
from .index import Definition, Index, last_name, own_nodes
from .project import parse
from .reprs import load, restore
from .samples import Sampler

APPLICATIONS = {"Flask": "flask", "FastAPI": "asgi", "Starlette": "asgi", "Quart": "asgi", "Bottle": "wsgi"}
METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
# Headers that describe the transport instead of the content, or that the client sets itself.
LEFT_OUT_HEADERS = re.compile(
    r"(?i)host|content-(length|type)|connection|accept-encoding|sentry-.*|baggage|x-forwarded.*"
)
MAX_SET_UPS, MAX_READ_TESTS = 12, 60


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    content_type: str = ""
    body: Any = None

    @staticmethod
    def reported(given: dict[str, Any]) -> Request:
        headers = {name.lower(): restore(value) for name, value in given["headers"].items()}
        query = urllib.parse.parse_qs(restore(given["query"]), keep_blank_values=True)
        return Request(
            given["method"].lower() if given["method"].lower() in METHODS else "get",
            urllib.parse.urlsplit(restore(given["url"])).path or "/",
            {name: values[0] if len(values) == 1 else values for name, values in query.items()},
            {
                name: it
                for name, it in headers.items()
                if not LEFT_OUT_HEADERS.fullmatch(name) and it[:1] != "["
            },
            headers.get("content-type", "application/json").split(";")[0],
            load(given["body"]),
        )

    @property
    def is_json(self) -> bool:
        return "json" in self.content_type and not isinstance(self.body, str)

    def encoded_body(self) -> str:
        """Return an expression for the body's bytes. It keeps the structure, so the search can mutate it."""
        if self.body is None or isinstance(self.body, str):
            return repr((self.body or "").encode(errors="replace"))
        encode = "json.dumps({!r})" if self.is_json else "urllib.parse.urlencode({!r}, True)"
        return encode.format(self.body) + ".encode()"


class Web:
    def __init__(
        self, extractor: Extractor, is_django: bool, evaluate: Callable[[str], dict[str, Any]]
    ) -> None:
        self.index, self.extractor, self.evaluate = extractor.index, extractor, evaluate
        self.index.imports.module("urllib.parse")
        self.framework, self.application = ("django", "") if is_django else self.find_application()
        if is_django:
            extractor.offered["client"] = self.index.imports.attribute("django.test", "Client") + "()"
            extractor.offered["rf"] = self.index.imports.attribute("django.test", "RequestFactory") + "()"

    def find_application(self) -> tuple[str, str]:
        """Return the kind of framework and the expression for the application."""
        for name, (path, value) in self.index.assignments.items():
            if isinstance(value, ast.Call) and last_name(value) in APPLICATIONS:
                return APPLICATIONS[last_name(value)], self.index.expression(path, name)
        for definition in (it for it in self.index.all() if not it.owner and "app" in it.name):
            calls = (last_name(it) for it in ast.walk(definition.node) if isinstance(it, ast.Call))
            if kind := next(filter(None, map(APPLICATIONS.get, calls)), None):
                return kind, Sampler(self.index).construction(definition)
            parameters = [it.name for it in self.index.parameters(definition)]
            if parameters in (["environ", "start_response"], ["scope", "receive", "send"]):
                return "wsgi" if len(parameters) == 2 else "asgi", self.index.reference(definition)
        return "", ""

    def scripts(self, request: Request, tests: list[str]) -> Iterator[str]:
        """Yield scripts that send the request after the project's own test set-up, and without set-up."""
        places = [it for it in map(places_in, [it for it in tests if "client." in it][:MAX_READ_TESTS]) if it]
        # Try the set-ups first, then whole tests, whose own requests may have stored data.
        set_ups, wholes = (dict.fromkeys(it[kind] for it in places) for kind in range(2))
        through_client = self.through_client(request)
        for set_up, indentation in [*list(set_ups)[:MAX_SET_UPS], *list(wholes)[:MAX_SET_UPS]]:
            yield set_up + "".join(f"{indentation}{line}\n" for line in through_client)
        if self.framework in ("django", "flask"):
            client = self.extractor.offered.get("client", f"{self.application}.test_client()")
            yield f"client = {client}\n" + "".join(f"{line}\n" for line in through_client)
        elif self.framework:
            yield self.asgi_call(request) if self.framework == "asgi" else self.wsgi_call(request)

    def through_client(self, request: Request) -> list[str]:
        is_flask, is_django = self.framework == "flask", self.framework == "django"
        arguments, has_body = [repr(request.path)], request.body is not None and request.method != "get"
        if request.query and is_django and request.method != "get":
            arguments.append(f"QUERY_STRING=urllib.parse.urlencode({request.query!r}, True)")
        elif request.query:
            arguments.append(
                f"{'query_string' if is_flask else 'data' if is_django else 'params'}={request.query!r}"
            )
        if has_body and request.is_json and not is_django:
            arguments.append(f"json={request.body!r}")
        elif has_body:
            is_form = isinstance(request.body, dict) and not request.is_json
            arguments.append(f"data={request.body!r}")
            if not is_form and (is_flask or is_django):
                arguments.append(f"content_type={request.content_type!r}")
        if is_django:
            names = {"HTTP_" + name.upper().replace("-", "_"): it for name, it in request.headers.items()}
            arguments += [f"{name}={value!r}" for name, value in names.items() if name.isidentifier()]
        elif request.headers:
            arguments.append(f"headers={request.headers!r}")
        # Outside testing mode, Flask turns an exception into status 500.
        return ["client.application.testing = True"] * is_flask + [
            f"client.{request.method}({', '.join(arguments)})"
        ]

    def asgi_call(self, request: Request) -> str:
        headers = {**request.headers, **({"content-type": request.content_type} if request.body else {})}
        pairs = [(name.encode(errors="replace"), it.encode(errors="replace")) for name, it in headers.items()]
        return (
            f"async def receive():\n    return {{'type': 'http.request', 'body': {request.encoded_body()}}}\n"
            "async def send(message):\n    pass\n"
            f"query = urllib.parse.urlencode({request.query!r}, True).encode()\n"
            f"scope = {{'type': 'http', 'method': {request.method.upper()!r}, 'path': {request.path!r}, "
            f"'query_string': query, 'headers': {pairs!r}}}\n"
            f"await {self.application}(scope, receive, send)\n"
        )

    def wsgi_call(self, request: Request) -> str:
        headers = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in request.headers.items()}
        environ = {"REQUEST_METHOD": request.method.upper(), "PATH_INFO": request.path, **headers}
        return (
            f"body = {request.encoded_body()}\n"
            f"environ = {environ!r}\n"
            f"environ['QUERY_STRING'] = urllib.parse.urlencode({request.query!r}, True)\n"
            f"environ['CONTENT_TYPE'] = {request.content_type!r}\n"
            "environ['CONTENT_LENGTH'] = str(len(body))\n"
            "environ['wsgi.input'] = io.BytesIO(body)\n"
            f"{self.index.imports.attribute('wsgiref.util', 'setup_testing_defaults')}(environ)\n"
            f"list({self.application}(environ, lambda status, headers, error=None: None))\n"
        )

    def guesses(self, views: list[Definition]) -> Iterator[Request]:
        """Yield a request for each route to one of these views, with the fields that the views read."""
        script = f"application = {self.application or 'None'}\n"
        application = self.evaluate(self.index.imports.needed_by(script) + script).get("application")
        fields = {name: "1" for view in views for name in fields_of(view, self.index)}
        for function, pattern, methods in routes_of(self.framework, application):
            if any(function in (view.name, view.owner and view.owner.name) for view in views):
                path = "/" + re.sub(r"\(\?P<.*?\)|<.*?>|\{.*?\}", "1", pattern).strip("^$").lstrip("/")
                for method in (it for it in METHODS[:5] if it.upper() in methods):
                    if method == "get":
                        yield Request(method, path, fields)
                    else:
                        yield Request(method, path, content_type="application/json", body=fields)
                        yield Request(
                            method, path, content_type="application/x-www-form-urlencoded", body=fields
                        )


def places_in(test: str) -> list[tuple[str, str]]:
    """Return a test up to its first request, and the whole test, each with the next line's indentation."""
    tree, lines = parse(test), test.split("\n")
    nodes = own_nodes(tree) if tree else ()
    steps = [it for it in nodes if isinstance(it, ast.stmt) and not hasattr(it, "body")]
    if not steps:
        return []
    whole = ("\n".join(lines[: steps[-1].end_lineno]) + "\n", " " * steps[-1].col_offset)
    first = next((it for it in steps if any(map(is_request, ast.walk(it)))), None)
    if not first:
        return [whole, whole]
    return [("".join(f"{it}\n" for it in lines[: first.lineno - 1]), " " * first.col_offset), whole]


def is_request(node: ast.AST) -> bool:
    method = node.func if isinstance(node, ast.Call) else None
    return (
        isinstance(method, ast.Attribute) and method.attr in METHODS and last_name(method.value) == "client"
    )


def fields_of(view: Definition, index: Index) -> list[str]:
    """Return the keys that a view looks up, and the fields of the models among its parameters."""
    keys: list[ast.expr] = [it.slice for it in ast.walk(view.node) if isinstance(it, ast.Subscript)]
    keys += [
        it.args[0] for it in ast.walk(view.node) if isinstance(it, ast.Call) and it.args and is_getter(it)
    ]
    names = [it.value for it in keys if isinstance(it, ast.Constant) and isinstance(it.value, str)]
    for parameter in index.parameters(view):
        model = index.top_level(last_name(parameter.annotation)) if parameter.annotation else None
        names += [it.name for it in index.parameters(model)] if model else [parameter.name]
    return [name for name in names if name not in ("request", "self")]


def is_getter(call: ast.Call) -> bool:
    return last_name(call.func) in ("get", "getlist")


def routes_of(framework: str, application: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield each view's name, path pattern and methods."""
    if framework == "flask" and application:
        for rule in application.url_map.iter_rules():
            yield name_of(application.view_functions.get(rule.endpoint)), rule.rule, rule.methods or ()
    elif framework == "asgi":
        for route in getattr(application, "routes", ()):
            methods = getattr(route, "methods", None) or ()
            yield name_of(getattr(route, "endpoint", None)), getattr(route, "path", ""), methods
    elif framework == "django":
        waiting = [("", it) for it in importlib.import_module("django.urls").get_resolver().url_patterns]
        for prefix, entry in waiting:
            pattern = prefix + str(entry.pattern).lstrip("^")
            waiting += [(pattern, inner) for inner in getattr(entry, "url_patterns", ())]
            yield name_of(getattr(entry, "callback", None)), pattern, ("GET", "POST")


def name_of(view: Any) -> str:
    return str(getattr(getattr(view, "view_class", view), "__name__", ""))
