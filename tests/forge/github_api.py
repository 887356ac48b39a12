"""Serves a stand-in for GitHub on a Unix socket, and holds it to GitHub's published descriptions.

Whatever departs from them, in a request or in an answer, is added to `Server.violations`.
"""

import functools
import json
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from urllib.parse import parse_qsl, unquote, urlsplit

import graphql
import jsonschema

from tests.forge.install import GRAPHQL_SCHEMA, OPENAPI

TOKEN = "gho_standin0123456789"
# Tiny, so that every list of more than a few has pages.
PAGE = 3


class No(Exception):
    """A refusal. `kind` is an HTTP status, or the type of a GraphQL error."""

    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


def _with_null(schema):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if schema.get("nullable") is not True:
        return schema
    if "type" in schema:
        return schema | {"type": [schema["type"], "null"]}
    return {"nullable": True, "anyOf": [{"type": "null"}, schema]}


@functools.cache
def _description(enterprise):
    path = OPENAPI.with_name("ghes-3.19.json") if enterprise else OPENAPI
    return json.loads(path.read_bytes(), object_hook=_with_null)


@functools.cache
def _schema():
    # The same schema as an introspection's result, which loads three times as fast.
    found = json.loads(GRAPHQL_SCHEMA.with_suffix(".json").read_bytes())
    return graphql.build_client_schema(found.get("data", found), assume_valid=True)


@functools.cache
def _document(query):
    document = graphql.parse(query)
    assert not (errors := graphql.validate(_schema(), document)), errors
    return document


def connection(items):
    """A GraphQL list in pages. `items` may be a function of the field's other arguments."""

    def resolve(first=None, last=None, after=None, **arguments):
        assert 1 <= (first or last or 0) <= 100, "GitHub wants `first` or `last`, of at most 100."
        every = items(**arguments) if callable(items) else items
        start = max(len(every) - last, 0) if last else int(after or 0)
        page = every[start : start + (last or min(first, PAGE))]
        end = start + len(page)
        info = {"hasNextPage": end < len(every), "endCursor": str(end) if page else None}
        return {"nodes": page, "pageInfo": info, "totalCount": len(every)}

    return resolve


def _resolve(source, info, **arguments):
    value = source[info.field_name]
    return value(**arguments) if callable(value) else value


class Server(UnixStreamServer):
    """`site` has `root()` for GraphQL, and for REST a method named for each operation's id.

    Such a method returns a status and a body. Required keys that it leaves out are filled in.
    """

    def __init__(self, path, site):
        super().__init__(str(path), _Handler)
        self.site = site
        self.requests, self.violations, self._faults = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def at(self, pattern, act, *, after=False):
        """Calls `act()` at the next request that matches, in "METHOD PATH BODY".

        If it returns (status, headers, body), that is the answer, unchecked: no description has
        the outages and the limits. With `after`, the request takes effect first.
        """
        self._faults.append((pattern, act, after))

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, method, target, headers, data):
        self.requests.append(request := f"{method} {target} {data}")
        if headers["Authorization"] != f"token {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        fault = next((each for each in self._faults if re.search(each[0], request)), None)
        serve = functools.cache(lambda: self._serve(method, target, headers["Host"], data))
        if fault:
            self._faults.remove(fault)
            if fault[2]:
                serve()
            if isinstance(instead := fault[1](), tuple):
                return instead
        return serve()

    def _serve(self, method, target, host, data):
        enterprise = self.site.host != "github.com"
        assert host == (self.site.host if enterprise else "api.github.com")
        url, values = urlsplit(target), json.loads(data or "null")
        if url.path == ("/api/graphql" if enterprise else "/graphql"):
            return 200, {}, self._graphql(**values)
        assert url.path.startswith("/api/v3/") == enterprise
        path = url.path.removeprefix("/api/v3")
        rest = _Rest(_description(enterprise))
        if not rest.find(method, path):
            assert enterprise and _Rest(_description(False)).find(method, path), "No such call."
            return 404, {}, {"message": "Not Found"}
        return rest.call(self.site, dict(parse_qsl(url.query)), values)

    def _graphql(self, query, variables):
        result = graphql.execute_sync(
            _schema(),
            _document(query),
            self.site.root(),
            variable_values=variables,
            field_resolver=_resolve,
        )
        errors = []
        for error in result.errors or []:
            assert isinstance(error.original_error, No), error
            errors.append({"type": error.original_error.kind, **error.formatted})
        return {"data": result.data} | ({"errors": errors} if errors else {})


class _Rest:
    def __init__(self, description):
        self.description = description

    def find(self, method, path):
        for template, operations in self.description["paths"].items():
            if template.count("/") == path.count("/") and method.lower() in operations:
                pairs = list(zip(template.split("/"), path.split("/"), strict=True))
                if all(ours == theirs or ours.startswith("{") for ours, theirs in pairs):
                    self.operation = operations[method.lower()]
                    self.arguments = {k[1:-1]: unquote(v) for k, v in pairs if k.startswith("{")}
                    return True
        return False

    def call(self, site, query, values):
        declared = {p["name"]: p for p in map(self._follow, self.operation["parameters"])}
        arguments = self.arguments | query
        for name, text in arguments.items():
            schema = declared[name]["schema"]
            arguments[name] = int(text) if schema["type"] == "integer" else text
            self._check(arguments[name], schema)
        if values is not None:
            schema = self.operation["requestBody"]["content"]["application/json"]["schema"]
            self._check(values, schema | {"additionalProperties": False})
        repository = f"{arguments.pop('owner')}/{arguments.pop('repo')}"
        page, _ = arguments.pop("page", 1), arguments.pop("per_page", None)
        headers = {}
        try:
            if repository != site.name:
                raise No(404, "Not Found")
            act = getattr(site, re.sub(r"\W", "_", self.operation["operationId"]))
            status, body = act(**arguments, **(values or {}))
        except No as no:
            status, body = no.kind, {"message": str(no), "documentation_url": "https://docs.test"}
            if status == 422:
                errors = [{"resource": "PullRequest", "code": "custom", "message": str(no)}]
                body |= {"message": "Validation Failed", "errors": errors}
        content = self._follow(self.operation["responses"][str(status)])["content"]
        content = content["application/json"]
        if isinstance(body, list):
            if len(body) > page * PAGE:
                headers["Link"] = f'<https://api.github.com/list?page={page + 1}>; rel="next"'
            body = body[(page - 1) * PAGE : page * PAGE]
        elif status < 300:
            body = self._least(content["schema"]) | body
        self._check(body, content["schema"])
        return status, headers, body

    def _follow(self, part):
        if "$ref" not in part:
            return part
        return functools.reduce(dict.get, part["$ref"].split("/")[1:], self.description)

    def _least(self, schema):
        """The smallest value that fits."""
        schema = self._follow(schema)
        if "enum" in schema:
            return schema["enum"][0]
        if schema.get("nullable"):
            return None
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return self._least(choices[0])
        if schema["type"] == "object":
            return {k: self._least(schema["properties"][k]) for k in schema.get("required", [])}
        return {"string": "", "integer": 0, "boolean": False, "array": []}[schema["type"]]

    def _check(self, value, schema):
        whole = schema | {"components": self.description["components"]}
        for error in jsonschema.Draft4Validator(whole).iter_errors(value):
            raise AssertionError(f"{error.json_path}: {error.message[:300]}")


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        try:
            answer = self.server.answer(self.command, self.path, self.headers, self._read())
        except Exception:
            self.server.violations.append(f"{self.command} {self.path}\n{traceback.format_exc()}")
            answer = 400, {}, {"message": self.server.violations[-1][-500:]}
        status, headers, body = answer
        if not status:  # The connection is cut.
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        usual = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(data)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = _serve

    def _read(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] == "chunked":
            size = int(self.rfile.readline(), 16)
            data += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return data.decode()
