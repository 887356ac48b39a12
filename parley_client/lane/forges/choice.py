"""Which forge hosts the policy's remote. A remote's URL may hold a password, so none is quoted."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from parley_client.errors import ParleyError
from parley_client.lane.forges.gitea import Gitea
from parley_client.lane.forges.gitea_http import Api
from parley_client.lane.forges.github import GitHub
from parley_client.lane.forges.interface import Forge
from parley_client.lane.policy import FILE, ForgeName, Policy, remotes
from parley_client.repo.git import git, line

_HOSTS: dict[ForgeName, str] = {
    "github": r"github\..+|.+\.ghe\.com",
    "gitea": r"gitea\..+",
    "forgejo": r"forgejo\..+|(.+\.)?forgejo\.org|codeberg\.org",
}
_OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}
_HOST = r"\w[\w.-]*|\[[\da-f:]+\]"
_SSH = ("ssh", "git+ssh", "ssh+git")
# `user@host:path`. A slash before the colon makes it a directory.
_SHORT_FORM = re.compile(r"(?:[^/]*@)?(\[[^/]+\]|[^/:]+):(?!//)(.*)")
# It reads a file, and runs the user's `Match exec` lines.
_SSH_TIMEOUT = 30


class Location(NamedTuple):
    forge: ForgeName
    site: str
    """Such as https://example.com:3000/git."""
    repository: str
    """OWNER/NAME."""


class _Url(NamedTuple):
    scheme: str
    host: str
    port: int | None
    path: str


def forge_of(root: Path, rules: Policy) -> Forge:
    """Asks the forge nothing. Raises ParleyError `forge_failed`."""
    forge, site, repository = locate(root, rules)
    if forge == "github":
        return GitHub(urlsplit(site).netloc, repository)
    return Gitea(Api(forge.capitalize(), site, repository), root)


def locate(root: Path, rules: Policy) -> Location:
    remote = rules.remote or "origin"
    url = _url_of(root, remote)
    *prefix, owner, name = ["", "", *filter(None, url.path.split("/"))]
    repository = f"{unquote(owner)}/{unquote(name).removesuffix('.git')}"
    if not re.fullmatch(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
        raise _bad_remote(remote, "does not end in an owner and a repository")
    site = rules.forge_url.rstrip("/") if rules.forge_url else _site(url, prefix)
    if not (parsed := _parse(site)):
        problem = f'"forge_url" in {FILE} has a host or a port that cannot be. Correct it on main.'
        raise ParleyError("forge_failed", problem)
    host = parsed.host
    if not (forge := rules.forge or _known(host)):
        raise ParleyError(
            "forge_failed",
            f'The name {host} does not tell which forge it is. In {FILE} on main, set "forge" to '
            '"github", "gitea" or "forgejo". With any other forge, "publish" must be "push".',
        )
    return Location(forge, site, repository)


def _url_of(root: Path, remote: str) -> _Url:
    if remote not in remotes(root):
        fix = f"Add it with: git remote add {remote} URL"
        raise ParleyError("forge_failed", f"The policy's remote, {remote}, is not here. {fix}")
    # `insteadOf` may make a URL of a short name, or send a URL to a mirror.
    expanded = _parse(line(git(root, "remote", "get-url", remote)))
    written = _parse(line(git(root, "config", f"remote.{remote}.url", ok=(0, 1))))
    if written and written.host == "github.com":
        return written
    if url := expanded or written:
        return url
    raise _bad_remote(remote, "is not a forge's address")


def _parse(text: str) -> _Url | None:
    if short := _SHORT_FORM.fullmatch(text):
        text = f"ssh://{short[1]}/{short[2]}"
    try:
        parts = urlsplit(text)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    host = f"[{host}]" if ":" in host else host
    is_known = parts.scheme in ("https", "http", "git", *_SSH) and re.fullmatch(_HOST, host)
    return _Url(parts.scheme, host, port, parts.path) if is_known else None


def _site(url: _Url, prefix: list[str]) -> str:
    host = _behind_alias(url.host) if url.scheme in _SSH else url.host
    host = _OTHER_NAMES.get(host, host)
    if url.scheme not in ("https", "http"):  # Its port and its directories are not the site's.
        return f"https://{host}"
    is_usual = url.port in (None, 443 if url.scheme == "https" else 80)
    address = host if is_usual else f"{host}:{url.port}"
    return "/".join([f"{url.scheme}://{address}", *filter(None, prefix)])


def _behind_alias(host: str) -> str:
    """People with two accounts name a host such as `github.com-work` in ssh's configuration."""
    if host == "github.com":
        return host
    try:
        done = subprocess.run(
            ["ssh", "-G", host], input=b"", capture_output=True, timeout=_SSH_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return host
    found = re.search(rf"(?m)^hostname ({_HOST})$", done.stdout.decode(errors="replace").lower())
    real = _OTHER_NAMES.get(found[1], found[1]) if found else host
    # A full name that leads to a tunnel or an inner address is still the site's name.
    return real if _known(real) or "." not in host else host


def _known(host: str) -> ForgeName | None:
    return next((forge for forge, hosts in _HOSTS.items() if re.fullmatch(hosts, host)), None)


def _bad_remote(remote: str, problem: str) -> ParleyError:
    fix = f"Correct it with: git remote set-url {remote} https://HOST/OWNER/NAME.git"
    return ParleyError("forge_failed", f"The URL of the remote {remote} {problem}. {fix}")
