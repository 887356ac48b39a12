"""One request to GitHub through the user's `gh`, which keeps the login, and what a failure means.

A request's values go on stdin as JSON. As arguments, `gh` would read `@x` as the name of a file.
"""

import email
import json
import os
import re
import shlex
import subprocess
import time
from email.message import Message
from typing import Any, NamedTuple

from parley_client.errors import ParleyError
from parley_client.lane.forges.interface import Later
from parley_client.repo import environments

_TIMEOUT = 60
# What GitHub asks of a client that is limited and not told for how long.
_UNSTATED_WAIT = 60.0
_NO_LOGIN = 4
# These would colour the answer, or mix a trace into it.
_DROPPED = ("GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE")
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
_UNREACHABLE = re.compile(r'error connecting to|\b(Get|Post|Put|Patch) "http(?!.*x509)')
_LIMITED = re.compile(r"(?i)rate.limit|abuse detection|submitted too quickly")


class Refusal(ParleyError):
    """GitHub understood, and said no. `status` is 200 for GraphQL."""

    def __init__(self, host: str, status: int, body: Any) -> None:
        self.status, self.body, self.words = status, body, _words(body)
        hint = f"See whose login this is, and what it may do: {_auth('status', host)}"
        super().__init__("forge_failed", f"{host} refused: {self.words or status}. {hint}")


class _Answer(NamedTuple):
    status: int
    headers: Message
    body: Any
    """None if it is not JSON."""


def rest(host: str, method: str, path: str, values: dict[str, Any] | None = None) -> Any:
    return _request(host, method, path, values).body


def rest_list(host: str, path: str) -> list[Any]:
    found: list[Any] = []
    page = 0
    while True:
        page += 1
        answer = _request(host, "GET", f"{path}?per_page=100&page={page}")
        found += answer.body
        if 'rel="next"' not in answer.headers.get("Link", ""):
            return found


def graphql(host: str, query: str, **variables: Any) -> Any:
    """Part of an answer counts as none: a list of checks with a hole in it could pass for green."""
    body = rest(host, "POST", "graphql", {"query": query, "variables": variables})
    if errors := body.get("errors"):
        # GitHub's own faults and time-outs have no type, but an apology.
        if "something went wrong" in _words(body).lower() or any(
            error.get("type") in ("INTERNAL", "SERVICE_UNAVAILABLE") for error in errors
        ):
            raise Later(f"{host} failed: {_words(body)}")
        raise Refusal(host, 200, body)
    return body["data"]


def _request(host: str, method: str, path: str, values: dict[str, Any] | None = None) -> _Answer:
    answer = status, headers, body = _run(host, method, path, values)
    # GraphQL says 200 even so.
    failed = status >= 300 or (isinstance(body, dict) and body.get("errors"))
    exhausted = headers.get("X-RateLimit-Remaining") == "0"
    limited = status == 429 or exhausted or "Retry-After" in headers
    if failed and status < 500 and (limited or _LIMITED.search(_words(body))):
        raise Later(f"{host} is limiting the rate of requests.", _wait(headers) or _UNSTATED_WAIT)
    if status >= 500 or status == 408:
        raise Later(f"{host} answered with HTTP {status}.", _wait(headers))
    if status == 401:
        raise _no_login(host)
    if status >= 300:
        raise Refusal(host, status, body)
    if not isinstance(body, dict | list):
        raise Later(f"The answer from {host} was cut short, or is not JSON.")
    return answer


def _run(host: str, method: str, path: str, values: dict[str, Any] | None) -> _Answer:
    command = ["gh", "api", f"--hostname={host}", f"--method={method}", "--include"]
    command += [] if values is None else ["--input=-"]
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    try:
        done = subprocess.run(
            [*command, "--", path],
            input=b"" if values is None else json.dumps(values).encode(),
            env=env | _UNATTENDED,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise Later(f"{host} did not answer in {_TIMEOUT} s.") from None
    except OSError as error:
        raise ParleyError(
            "forge_failed",
            f"Pull requests on {host} need GitHub's `gh`, which did not start: {error.strerror}. "
            f"Install it from https://cli.github.com, then run: {_auth('login', host)}",
        ) from None
    tokens = environments.forge_tokens()
    out, err = (
        environments.masked(each, tokens).decode(errors="replace")
        for each in (done.stdout, done.stderr)
    )
    if parts := re.fullmatch(r"(?s)HTTP/\S+ (\d+)[^\n]*\n(|.*?\n)\r?\n(.*)", out):
        try:
            body = json.loads(parts[3])
        except ValueError:
            body = None
        return _Answer(int(parts[1]), email.message_from_string(parts[2]), body)
    if done.returncode == _NO_LOGIN:
        raise _no_login(host)
    said = " ".join(err.split())[-600:]
    if _UNREACHABLE.search(said):
        raise Later(f"`gh` could not reach {host}: {said}")
    raise ParleyError("forge_failed", f"`gh` failed: {said} Check it with: {_auth('status', host)}")


def _wait(headers: Message) -> float:
    after, reset = (headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    if after.isdecimal():
        return float(after)
    if reset.isdecimal() and headers.get("X-RateLimit-Remaining") == "0":
        return max(int(reset) - time.time(), 1.0)
    return 0.0


def _words(body: Any) -> str:
    if not isinstance(body, dict):
        return ""
    parts = [body, body.get("details"), *(body.get("errors") or [])]
    said = (part.get("message") if isinstance(part, dict) else part for part in parts)
    return ": ".join(" ".join(str(each).split()).rstrip(".") for each in said if each)[:600]


def _auth(action: str, host: str) -> str:
    return shlex.join(["gh", "auth", action, "--hostname", host])


def _no_login(host: str) -> ParleyError:
    return ParleyError(
        "forge_failed", f"`gh` has no login that {host} accepts. Run: {_auth('login', host)}"
    )
