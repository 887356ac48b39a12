"""Requests to a Gitea or a Forgejo. Only this file sees the token."""

import http.client
import json
import os
import re
import ssl
import time
import urllib.request
from email.utils import parsedate_to_datetime
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

from parley_client.errors import ParleyError
from parley_client.lane.forges.interface import Later
from parley_client.repo import environments
from parley_client.structuring import Mismatch, structure
from parley_client.version import __version__

T = TypeVar("T")

_VARIABLES = {
    "Gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
    "Forgejo": ("FORGEJO_TOKEN", "GITEA_TOKEN"),
}
# The forge answers a merge only when it is done, which is slow in a large repository.
_TIMEOUT = 120
# Ten times a page of pull requests with the longest descriptions.
_LARGEST = 32 << 20
# A repository that was renamed and also changed owners needs two.
_REDIRECTS = 3
_CHECK_ADDRESS = 'Check the remote\'s URL, and "forge_url" in the policy.'


class Answer(NamedTuple):
    status: int
    data: bytes

    @property
    def is_ok(self) -> bool:
        return self.status < 300

    @property
    def words(self) -> str:
        """The forge's reason for a refusal, as one short line."""
        try:
            said = str(json.loads(self.data)["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            said = ""
        return _one_line(said) or f"HTTP {self.status}"


class _AsItCame(urllib.request.HTTPErrorProcessor):
    """urllib would follow a redirect to any host with the token, and turn a POST into a GET."""

    def http_response(
        self, request: urllib.request.Request, response: http.client.HTTPResponse
    ) -> http.client.HTTPResponse:
        return response

    https_response = http_response


class Api:
    """Paths are under one repository. `product` is Gitea or Forgejo."""

    def __init__(self, product: str, site: str, repository: str) -> None:
        self.name = f"{product} at {site}"
        self._site = site
        self._repository = repository
        self._new_token = (
            f"Make one at {site}/user/settings/applications that may write repositories and issues"
        )
        names = _VARIABLES[product]
        self._variable = next((name for name in names if os.getenv(name, "").strip()), names[0])
        self._opener = urllib.request.build_opener(_AsItCame)

    def read(self, path: str, wanted: type[T]) -> T:
        return self.parse(self.ask("GET", path), wanted)

    def parse(self, answer: Answer, wanted: type[T]) -> T:
        try:
            return structure(json.loads(answer.data), wanted, forbid_extra_keys=False)
        except (ValueError, Mismatch, RecursionError):
            raise _failed(f"{self._site} does not answer as its API should.") from None

    def ask(self, method: str, path: str, body: object = None, ok: tuple[int, ...] = ()) -> Answer:
        """A refusal raises, unless its status is in `ok`."""
        url = f"{self._site}/api/v1/repos/{self._repository}{path}"
        for _ in range(_REDIRECTS + 1):
            answer, headers = self._exchange(method, url, body)
            if answer.is_ok or answer.status in ok:
                return answer
            if answer.status >= 400:
                raise self._error(answer, headers.get("Retry-After"))
            url = self._redirected(url, headers.get("Location", ""))
        raise _failed(f"{self.name} redirects without end.")

    def _exchange(
        self, method: str, url: str, body: object
    ) -> tuple[Answer, http.client.HTTPMessage]:
        headers = {
            "Authorization": f"token {self._token()}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"parleyd/{__version__}",
        }
        sent = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, sent, headers, method=method)
        try:
            with self._opener.open(request, timeout=_TIMEOUT) as response:
                data = response.read(_LARGEST + 1)
                missing = response.length
        except (UnicodeError, http.client.InvalidURL):
            raise _failed(f"No request can be made to {self._site}.") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            why = self._shown(str(cause))
            if isinstance(cause, ssl.SSLCertVerificationError):
                fix = "If its issuer is your own, name that certificate's file in SSL_CERT_FILE."
                raise _failed(f"{self.name} cannot be trusted: {why}.", fix) from None
            raise Later(f"{self.name} cannot be reached: {why}.") from None
        if len(data) > _LARGEST:
            raise _failed(f"An answer of {self.name} is larger than {_LARGEST >> 20} MiB.")
        if missing:
            raise Later(f"{self.name} broke off its answer.")
        masked = environments.masked(data, [self._variable])
        return Answer(response.status, masked), response.headers

    def _token(self) -> str:
        token = os.getenv(self._variable, "").strip()
        if not re.fullmatch(r"[!-~]+", token):  # http.client would quote a bad one in its error.
            problem = "has a space or an odd character in it" if token else "is not set"
            fix = f"{self._new_token}, and run: export {self._variable}=TOKEN"
            raise _failed(f"{self.name} needs a token, and {self._variable} {problem}.", fix)
        return token

    def _redirected(self, url: str, location: str) -> str:
        try:
            there = urlsplit(urljoin(url, location))
        except ValueError:
            raise _failed(f"{self.name} redirects to something that is no address.") from None
        if there[:2] != urlsplit(url.lower())[:2]:
            site = self._shown(f"{there.scheme}://{there.netloc.rpartition('@')[2]}")
            fix = 'If the forge has moved there, say so with "forge_url" in the policy.'
            raise _failed(f"{self.name} redirects to {site}, where the token is not sent.", fix)
        return there.geturl()

    def _error(self, answer: Answer, retry_after: str | None) -> ParleyError:
        if answer.status == 429 or (answer.status == 403 and retry_after):
            return Later(f"{self.name} limits the rate of requests.", _seconds(retry_after))
        if answer.status >= 500 or answer.status == 408:
            return Later(f"{self.name} is failing: {answer.words}.", _seconds(retry_after))
        refused = f"{self.name} refused a request about {self._repository}: {answer.words}."
        token = f"The token is the one in {self._variable}"
        fixes = {
            401: f"{token}. {self._new_token}.",
            403: f"{token}. It needs to write repositories and issues, and so does its user.",
            404: f"{token}, and its user may not see the repository. {_CHECK_ADDRESS}",
        }
        return _failed(refused, fixes.get(answer.status, ""))

    def _shown(self, text: str) -> str:
        data = environments.masked(text.encode(errors="replace"), [self._variable])
        return _one_line(data.decode())


def _failed(problem: str, fix: str = _CHECK_ADDRESS) -> ParleyError:
    return ParleyError("forge_failed", f"{problem} {fix}".strip())


def _one_line(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return " ".join(printable.split())[:300].removesuffix(".")


def _seconds(retry_after: str | None) -> float:
    """The header is a number of seconds, or a date."""
    if re.fullmatch(r"[0-9]{1,9}", text := (retry_after or "").strip()):
        return float(text)
    try:
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
