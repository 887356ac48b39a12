"""One OpenSSH connection, on which commands are run and a socket is forwarded.

Everything goes through a *master*, as ssh calls a connection that others share, so the user logs in
once. If the user has one open it is borrowed, and left as it was found. Otherwise we start our own.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from parley_client.errors import ParleyError
from parley_client.last_will import if_killed

# Seconds. For a master, which answers at once; and for a command, which may start a daemon.
_CONTROL_TIMEOUT = 5.0
_COMMAND_TIMEOUT = 60.0
_LOGIN_POLL = 0.05

# Each is set only where the user's configuration leaves it at the value on the left.
_DEFAULTS = {"serveraliveinterval": ("0", "5"), "connecttimeout": ("none", "15")}
# Settings for an interactive login that would break ours. An ssh that does not show one lacks it.
_OVERRIDES = {
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "permitlocalcommand": "no",
    "clearallforwardings": "yes",
    "controlpersist": "no",
}
# Trying again would only get the user locked out.
_HOPELESS = re.compile(
    r"Permission denied \(|Too many authentication failures|Host key verification failed"
    r"|Unable to negotiate|Bad owner or permissions"
)
# Until a link has worked, only these are worth it. Later even an unknown name may be the network.
_PASSING = re.compile(
    r"Connection (refused|closed|reset)|timed out|No route to host|is (unreachable|down)"
)


class LinkDown(Exception):
    """Why. It may mend itself."""


class Silence(LinkDown):
    def __init__(self) -> None:
        super().__init__("it does not answer")


class Target(NamedTuple):
    host: str
    options: list[str]
    users_master: str
    """The path at which the user's configuration has a master for this host, if one is open."""


def target(host: str, config: str | None) -> Target:
    if host.startswith("-") or not host.isprintable() or host.split() != [host]:
        raise ParleyError(
            "usage", f"{host!r:.60} is no host. Give a name as `ssh` takes it, such as me@example."
        )
    options = ["-F", config] if config else []
    try:
        shown = _run(["ssh", *options, "-T", "-G", "--", host], _COMMAND_TIMEOUT)
    except FileNotFoundError as error:
        raise ParleyError("ssh_failed", "There is no `ssh` on PATH. Install OpenSSH.") from error
    except LinkDown as error:
        raise ParleyError("ssh_failed", f"`ssh -G` did not finish: {error}.") from error
    if shown.returncode:
        raise ParleyError("ssh_failed", f"ssh refuses its settings: {_gist(shown.stderr)}")
    own = dict(line.partition(" ")[::2] for line in shown.stdout.splitlines())
    settings = {key: ours for key, (unset, ours) in _DEFAULTS.items() if own.get(key) == unset}
    settings |= {key: ours for key, ours in _OVERRIDES.items() if key in own}
    options += [f"-o{key}={value}" for key, value in settings.items()]
    return Target(host, options, own.get("controlpath", ""))


class Master:
    def __init__(self, to: Target, path: str, process: subprocess.Popen[bytes] | None) -> None:
        """Without a `process` it is the user's."""
        self._to = to
        self._path = path
        self._process = process
        self._socket = ["-S", path.replace("%", "%%")]

    def is_open(self) -> bool:
        with suppress(LinkDown):
            return _run(self._control("check"), _CONTROL_TIMEOUT).returncode == 0
        return False

    def pause(self, seconds: float) -> None:
        """Raises LinkDown if the connection has ended."""
        if self._process is None:
            time.sleep(seconds)
            if self.is_open():
                return
        else:
            try:
                self._process.wait(seconds)
            except subprocess.TimeoutExpired:
                return
        raise LinkDown("the connection has closed")

    def run_script(self, script: str) -> str:
        """In the host's `sh`. Returns all that it printed."""
        # If the master has just gone, ssh would log in by itself.
        shared = [*self._socket, "-oControlMaster=no", "-oProxyCommand=false"]
        command = ["ssh", *shared, *self._to.options, "-T", "--", self._to.host, "sh -s"]
        done = _run(command, _COMMAND_TIMEOUT, script)
        if done.returncode == 255:
            raise LinkDown(_gist(done.stderr))
        return done.stdout + done.stderr

    @contextmanager
    def forwarding(self, here: str, there: str) -> Iterator[None]:
        forward = "-L", f"[{here}]:[{there}]"
        cancel = self._control("cancel", *forward)
        _run(cancel, _CONTROL_TIMEOUT)  # One that is left over would count as made.
        _remove(here)
        try:
            with if_killed(cancel):
                made = _run(self._control("forward", *forward), _CONTROL_TIMEOUT)
                if made.returncode and self.is_open():
                    raise ParleyError("ssh_failed", f"ssh cannot forward: {_gist(made.stderr)}")
                yield
        finally:
            with suppress(LinkDown):
                _run(cancel, _CONTROL_TIMEOUT)
            _remove(here)

    def _control(self, action: str, *more: str) -> list[str]:
        # With no configuration, or the user's own forwards would be made and cancelled with ours.
        return ["ssh", "-F", os.devnull, *self._socket, "-O", action, *more, "--", self._to.host]


@contextmanager
def connected(to: Target, path: str, *, may_borrow: bool, is_first: bool) -> Iterator[Master]:
    """`path` is for a master of our own. ssh asks for any password on the terminal."""
    if may_borrow and to.users_master and (users := Master(to, to.users_master, None)).is_open():
        yield users
        return
    _remove(path)
    own = ["-S", path.replace("%", "%%"), "-oControlMaster=yes"]
    with ExitStack() as stack:
        stack.callback(_remove, path)
        said = stack.enter_context(tempfile.TemporaryFile())
        process = subprocess.Popen(
            ["ssh", "-N", *own, *to.options, "--", to.host],
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
        )
        stack.callback(_end, process)
        stack.enter_context(if_killed(["kill", str(process.pid)]))
        while not os.path.exists(path):  # It listens there once it has logged in.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOGIN_POLL)
                raise _failure(to.host, said, is_first=is_first)
        yield Master(to, path, process)


def _failure(host: str, said: IO[bytes], *, is_first: bool) -> Exception:
    said.seek(0)
    text = said.read().decode(errors="replace")
    if _HOPELESS.search(text) or (is_first and not _PASSING.search(text)):
        return ParleyError(
            "ssh_failed",
            f"ssh cannot log in to {host}: {_gist(text)}. Run this again once `ssh {host}` works.",
        )
    return LinkDown(_gist(text))


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # Lets it end its ProxyCommand.
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()
    process.wait()


def _run(command: list[str], timeout: float, given: str = "") -> subprocess.CompletedProcess[str]:
    # A master is handed these streams, so pipes would stay open for as long as it hangs.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            done = subprocess.run(
                command, input=os.fsencode(given), stdout=out, stderr=err, timeout=timeout
            )
        except subprocess.TimeoutExpired as error:
            raise Silence from error
        out.seek(0)
        err.seek(0)
        texts = (each.read().decode(errors="replace") for each in (out, err))
        return subprocess.CompletedProcess(command, done.returncode, *texts)


def _gist(text: str) -> str:
    return (
        " ".join(" ".join(text.strip().splitlines()[-2:]).split())[-300:].rstrip(".") or "ssh ended"
    )


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
