"""`parley connect`: keeps a socket here forwarded to the daemon on another machine."""

import json
import os
import shlex
import time
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import sha256
from typing import NamedTuple, NoReturn

from parley_client.admin import ssh
from parley_client.admin.ssh import LinkDown, Silence
from parley_client.errors import ParleyError
from parley_client.store.folder import Folder
from parley_client.store.lock import Lock
from parley_client.transport.addresses import private_address
from parley_client.transport.remote import RemoteRouter

# Seconds between attempts. The last goes on.
_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)
# A link that has lasted this long starts again with the first pause.
_STEADY = 30.0
_CHECK_INTERVAL = 3.0
# While the daemon is stopped, we ask this often whether it has started at another address.
_SEARCH_INTERVAL = 15.0
# ssh makes a master's socket under a name that is longer by this much.
_SSH_SUFFIX = 17

_MARK = "parley-connect-answers"
# One line, and run by `sh`, since the login shell may be of any kind.
_ASK = (
    f"echo; echo {_MARK}; "
    'PATH="$PATH:$CONNECT_PATH:$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin"; '
    'if [ -n "$CONNECT_HOME" ]; then export PARLEY_HOME="$CONNECT_HOME"; fi; '
    'command -v "$CONNECT_PARLEY" >/dev/null && exec "$CONNECT_PARLEY" daemon $CONNECT_VERB --json'
)
# A login shell has the user's PATH and PARLEY_HOME, but its profile may keep us from running.
_SCRIPT = f"""
export CONNECT_PATH="$PATH" CONNECT_ASK={shlex.quote(_ASK)}
said=$("${{SHELL:-sh}}" -l -c 'exec sh -c "$CONNECT_ASK"' </dev/null 2>&1)
case $said in *{_MARK}*) ;; *) said=$(sh -c "$CONNECT_ASK" </dev/null 2>&1) ;; esac
printf '%s\\n' "$said"
"""

# Takes a note's code and its text.
Tell = Callable[[str, str], None]


class Request(NamedTuple):
    host: str
    config: str | None = None
    program: str = "parley"
    home: str = ""


class Connection:
    def __init__(self, request: Request, tell: Tell) -> None:
        self._request = request
        self._tell = tell
        self._target = ssh.target(request.host, request.config)
        config = request.config and os.path.abspath(request.config)
        name = sha256(ascii((request.host, config, request.home)).encode()).hexdigest()[:10]
        # The same each time, so that running agents and the user's profile can keep it.
        self.address = private_address(f"to-{name}.sock", spare=_SSH_SUFFIX)
        self._stem = self.address.removesuffix(".sock")
        self._lock = Lock(Folder(os.path.dirname(self.address)), f"to-{name}.lock")
        self._has_worked = False
        self._may_borrow = True

    def claim(self) -> bool:
        """False if another process keeps this link."""
        return self._lock.acquire(0)

    def keep(self, on_first_link: Callable[[], None]) -> NoReturn:
        """Until interrupted, or until a fault that trying again cannot mend."""
        host, failures, last_reason = self._request.host, 0, ""

        def on_link() -> None:
            nonlocal last_reason
            if not self._has_worked:
                on_first_link()
            self._has_worked, last_reason = True, ""
            self._tell("connected", f"Connected to the daemon on {host}.")

        while True:
            began = time.monotonic()
            try:
                self._hold(on_link)
            except LinkDown as down:
                self._may_borrow = not isinstance(down, Silence)  # The user's master may hang.
                if str(down) != last_reason:
                    last_reason = str(down)
                    self._tell("link_down", f"No link to {host}: {down}. Trying again.")
            failures = 0 if time.monotonic() - began > _STEADY else failures
            time.sleep(_PAUSES[min(failures, len(_PAUSES) - 1)])
            failures += 1

    def _hold(self, on_link: Callable[[], None]) -> NoReturn:
        """One ssh connection, until it fails."""
        with ssh.connected(
            self._target,
            f"{self._stem}.ssh",
            may_borrow=self._may_borrow,
            is_first=not self._has_worked,
        ) as master:
            there = self._find_daemon(master, "start")
            while there:
                with master.forwarding(self.address, there):
                    there = self._watch(master, there, on_link)
        raise LinkDown("its daemon is starting or stopping")

    def _watch(self, master: ssh.Master, there: str, on_link: Callable[[], None]) -> str:
        """Returns the daemon's new address, if it ever has one."""
        was_up: bool | None = None
        searched_at = -_SEARCH_INTERVAL
        with closing(RemoteRouter(self.address)) as router:
            while True:
                is_up = _answers(router)
                if not is_up and (was_up or time.monotonic() > searched_at + _SEARCH_INTERVAL):
                    master.pause(0)
                    found, searched_at = self._find_daemon(master, "status"), time.monotonic()
                    if found not in ("", there):
                        return found
                    if found and not (is_up := _answers(router)) and was_up is None:
                        master.pause(0)
                        raise self._not_forwarded()
                if is_up and not was_up:
                    on_link()
                elif not is_up and was_up is not False:
                    self._tell(
                        "no_daemon",
                        f"The daemon on {self._request.host} has stopped. The link waits for "
                        "`parley daemon start` there.",
                    )
                was_up = is_up
                master.pause(_CHECK_INTERVAL)

    def _not_forwarded(self) -> ParleyError:
        return ParleyError(
            "ssh_failed",
            f"The daemon on {self._request.host} runs, but ssh does not forward its socket. Its "
            "sshd needs AllowStreamLocalForwarding and AllowTcpForwarding, also for this key.",
        )

    def _find_daemon(self, master: ssh.Master, verb: str) -> str:
        """Its socket, after `parley daemon VERB`. Empty if it is not running."""
        host, _, program, home = self._request
        quoted = shlex.quote(program)
        if program.startswith("~/"):
            quoted = '"$HOME"' + shlex.quote(program[1:])
        given = f"CONNECT_PARLEY={quoted} CONNECT_HOME={shlex.quote(home)} CONNECT_VERB={verb}"
        noise, marked, said = master.run_script(f"export {given}{_SCRIPT}").partition(_MARK)
        for line in said.splitlines():
            with suppress(ValueError):
                match json.loads(line):
                    case {"running": _, "socket": str() | None as address}:
                        return address or ""
                    case {"error": str(error)}:
                        raise ParleyError("daemon_failed", f"On {host}: {error:.500}")
        if marked and not said.strip():
            raise ParleyError(
                "not_installed",
                f"There is no {program} on {host}. Install Parley there, or give its path with "
                "`program`.",
            )
        last = " ".join((said or noise).split())[-300:]
        raise ParleyError("ssh_failed", f"`{program} daemon {verb}` did not run on {host}: {last}")


def _answers(router: RemoteRouter) -> bool:
    """Raises ParleyError for a daemon of another protocol."""
    try:
        router.check()
    except TimeoutError as error:
        raise Silence from error
    except OSError:
        return False
    return True
