"""Finds out, at most once a day, whether a newer release exists, and tells of each once."""

import json
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from parley_client import config
from parley_client.admin.updates import origin
from parley_client.admin.updates.fetching import fetch
from parley_client.errors import ParleyError
from parley_client.store.folder import Folder
from parley_client.store.lock import Lock
from parley_client.trace import trace
from parley_client.version import __version__

_CACHE = "updates.json"
_DAY = 24 * 60 * 60
# The most that a `join` may lose to the check.
_TIMEOUT = 2.0
_LOCK_TIMEOUT = 0.2

# The announcement may be read by an agent, so only a version and a plain address get into it.
_STABLE_TAG = re.compile(r"[vV]?[0-9]{1,9}(\.[0-9]{1,9}){0,3}")
_PLAIN_URL = re.compile(r"https?://[\w.:/%+~-]{1,200}", re.ASCII)


class Settings(NamedTuple):
    check: bool = True
    url: str = ""


def announcement(*, will_be_seen: bool = True) -> str | None:
    """What to tell the user, if anything. Raises ParleyError only for wrong `updates` settings.

    One that may not be seen is kept for the next caller.
    """
    began = time.monotonic()
    settings = read_settings()
    try:
        url = settings.check and (settings.url or origin.releases_url(origin.read()))
        return _check(url, began + _TIMEOUT, will_be_seen) if url else None
    except Exception as error:  # Nothing that goes wrong here is worth failing a command for.
        trace(f"updates: {type(error).__name__}")
        return None


def read_settings() -> Settings:
    try:
        section = config.read().get("updates")
    except ParleyError:
        return Settings(check=False)  # The file may have been meant to turn the check off.
    match section:
        case None:
            return Settings()
        case dict() if section.keys() <= set(Settings._fields):
            check, url = Settings(**section)
            if isinstance(check, bool) and isinstance(url, str) and re.match("https?://|$", url):
                return Settings(check, url)
    raise config.invalid('"updates" takes "check" (true or false) and "url" (http or https)')


def _check(url: str, deadline: float, will_be_seen: bool) -> str | None:
    with _cache() as cache:
        checked, now = cache.get("checked"), int(time.time())
        is_due = not (isinstance(checked, int) and abs(now - checked) < _DAY)
        if is_due:  # Before asking, so that failures and sessions that start together count once.
            cache["checked"] = now
    found = _stable(fetch(url, deadline - time.monotonic())) if is_due else None
    with _cache() as cache:
        kept = cache.pop("untold", None)
        release = found or _stable(kept)
        if release is None:
            return None
        from packaging.version import Version

        version = Version(release["tag_name"])
        told = cache["told"] if isinstance(cache.get("told"), list) else []
        if version <= Version(__version__) or str(version) in told:
            return None
        cache |= {"told": [*told, str(version)]} if will_be_seen else {"untold": release}
    return f"Parley {version} is available; this is {__version__}.{_advice(release)}"


@contextmanager
def _cache() -> Iterator[dict[str, Any]]:
    """Locked while it is in use, and saved if it has changed."""
    import platformdirs  # Late, like `packaging`: most copies have nowhere to ask.

    folder = Folder(platformdirs.user_cache_dir("parley", False))
    lock = Lock(folder, "updates.lock")
    if not lock.acquire(_LOCK_TIMEOUT):
        raise TimeoutError
    try:
        saved = folder.read_json(_CACHE)
        cache = dict(saved)
        yield cache
        if cache != saved:
            folder.replace(_CACHE, json.dumps(cache).encode())
    finally:
        lock.release()


def _stable(release: Any) -> dict[str, str] | None:
    """All that an announcement may use of a release, if it is a stable one."""
    match release:
        case {"prerelease": True} | {"draft": True}:
            return None
        case {"tag_name": str(tag)} if _STABLE_TAG.fullmatch(tag):
            page = _PLAIN_URL.fullmatch(str(release.get("html_url")))
            return {"tag_name": tag, "html_url": page[0] if page else ""}
    return None


def _advice(release: dict[str, str]) -> str:
    if command := origin.upgrade_command(origin.read(), release["tag_name"]):
        quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        return f" To upgrade: {quote(command)}"
    return f" See {release['html_url']}" if release["html_url"] else ""
