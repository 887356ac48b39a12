"""Claude Code: a notice is one line on the session's inbox socket. Nothing acknowledges it."""

import json
import os
import re
import socket
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module

from parley_client.harnesses import identity
from parley_client.harnesses.claude import home
from parley_client.harnesses.interfaces import Ended, Unreachable
from parley_client.store.sessions import Endpoint

_TIMEOUT = 2.0
# The names that Claude Code itself takes for an inbox. It is the pid, unless a session in another
# pid namespace has that name already.
_NAME = r"(\d+(-[0-9a-f]{8})?|[0-9a-f]{1,16})\.sock"
_GONE = "its Claude Code session has ended; it is noticed once the session is resumed"
_ON_WINDOWS = "Claude Code's inbox cannot be used on Windows; have it wait for its messages"


def probe(endpoint: Endpoint) -> None:
    _reach(endpoint, lambda address: _post(address, []))


def deliver(endpoint: Endpoint, text: str) -> None:
    _reach(endpoint, lambda address: post_notice(address, text))


def run_of(endpoint: Endpoint) -> str:
    def check(address: str) -> None:
        # By its pid where we can see that, since connections pile up at a suspended session.
        with suppress(OSError):
            pid = identity.owner_of(address)
            # A killed process takes signals until it is reaped, which tmux may put off for long.
            if pid and (sys.platform != "linux" or home.start_ticks(pid)):
                return os.kill(pid, 0)
        return _post(address, [])

    address = _reach(endpoint, check)
    return identity.key_of(identity.owner_of(address) or endpoint.pid, address)


def is_listening(address: str) -> bool | None:
    """None if we cannot tell, as when a sandbox denies sockets or hides this one."""
    try:
        if not _is_inbox(address):
            return None
        _post(address, [])
    except Ended:
        return False
    except (Unreachable, OSError):
        return None
    return True


def preload() -> None:
    import_module("parley_client.harnesses.processes")


def post_notice(address: str, text: str, token: str | None = None) -> None:
    """`token` is only for a session's own child: it identifies the sender as that."""
    greeting: list[object] = [{"type": "auth", "token": token}] if token else []
    _post(address, [*greeting, {"type": "user", "message": {"role": "user", "content": text}}])


def _post(address: str, lines: list[object]) -> None:
    if sys.platform == "win32":
        raise Unreachable(_ON_WINDOWS)
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.settimeout(_TIMEOUT)
        try:
            inbox.connect(address)
        except (FileNotFoundError, ConnectionRefusedError) as error:
            raise Ended(_GONE) from error
        if lines:
            inbox.sendall("".join(json.dumps(line) + "\n" for line in lines).encode())


def _reach(endpoint: Endpoint, post: Callable[[str], None]) -> str:
    """Returns the inbox at which `post` succeeded."""
    if sys.platform == "win32":
        raise Unreachable(_ON_WINDOWS)
    for address in _inboxes(endpoint):
        with suppress(Unreachable):  # A killed session leaves its socket behind.
            post(address)
            return address
    if not endpoint.address:
        raise Unreachable("no inbox is known for its Claude Code session; see `parley doctor`")
    raise Ended(_GONE)


def _inboxes(endpoint: Endpoint) -> Iterator[str]:
    if endpoint.address and _is_inbox(endpoint.address) and not _has_new_owner(endpoint):
        yield endpoint.address
    # It may have been resumed, and have run no Parley command since.
    yield from filter(_is_inbox, home.inboxes_of(endpoint.session))


def _is_inbox(address: str) -> bool:
    """The address comes from the store, and must not make us write to some other service."""
    if sys.platform == "win32":
        return False
    directory, name = os.path.split(address)
    if not (re.fullmatch(_NAME, name) and os.path.basename(directory).startswith("cc-socks")):
        return False
    try:
        file = os.lstat(address)
        plain = not os.path.islink(directory)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return plain and stat.S_ISSOCK(file.st_mode) and file.st_uid == os.getuid()


def _has_new_owner(endpoint: Endpoint) -> bool:
    """Whether another Claude Code has since got the same pid, and so the same address."""
    if endpoint.key.endswith(identity.start_mark(endpoint.address)):
        return False
    return os.lstat(endpoint.address).st_mtime > endpoint.at
