"""Starting Codex for a team, with an app-server of its own.

Commands get the environment of the server, not of the terminal. On the shared server a member
would so see another's worktree, and its turn would go on after its window had closed. On its own
server, its thread is also the only one, which tells us the id that no flag can choose.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape, glob
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from parley_client import process_table
from parley_client.errors import ParleyError
from parley_client.harnesses.codex import app_server, home, settings, setup
from parley_client.harnesses.codex.app_server import AppServer, NoAnswer, Refused
from parley_client.harnesses.codex.environment import POLICY
from parley_client.harnesses.configuring.layers import Layers, Reader
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.launching import Launch, Start, StartAgain, end
from parley_client.harnesses.table import BY_NAME
from parley_client.process_table import ask
from parley_client.store.sessions import Endpoint

_ROW = BY_NAME["codex"]
_ROOTS = ("sandbox_workspace_write", "writable_roots")
_PERMISSIONS = ("sandbox_", "approval", "default_permissions", "permissions")
_TIMEOUT = 60.0
_POLL = 0.05


def preview(start: Start) -> list[str]:
    return _commands(start, "SOCKET").terminal


def prepare(start: Start) -> Launch:
    session = _Session(start)
    return Launch(
        session.commands.terminal,
        {},
        start.resume if _resumes(start) else "",
        _dialog(start),
        session.opened,
        session.greet,
        session.served(),
    )


def _resumes(start: Start) -> bool:
    """A thread is saved only from its first turn."""
    saved = f"{escape(home.directory())}/sessions/*/*/*/rollout-*-{start.resume}.jsonl*"
    return bool(home.THREAD_ID.fullmatch(start.resume) and glob(saved))


def _settings() -> Layers:
    paths = os.path.join(settings.SYSTEM, "config.toml"), setup.config_path()
    return Layers(map(Reader().layer, paths))


def _trust(start: Start) -> str | None:
    directory = os.path.realpath(start.directory)
    return settings.trust_in(_settings(), directory, directory)


def _dialog(start: Start) -> str:
    own = _settings()
    has_other_login = start.args or any(
        own.get(str, key).value for key in ("model_provider", "cli_auth_credentials_store")
    )
    if not (has_other_login or os.path.exists(os.path.join(home.directory(), "auth.json"))):
        return "Codex asks you to log in"
    return "" if _trust(start) else "Codex asks whether you trust this folder"


class _Commands(NamedTuple):
    server: list[str]
    terminal: list[str]


def _commands(start: Start, socket: str) -> _Commands:
    """A terminal with `--remote` refuses writable roots, and any permission for a resumed thread.

    The first are the server's to set, and a thread keeps the second.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--add-dir", action="append", default=[])
    if resumes := _resumes(start):
        parser.add_argument("-s", "--sandbox", "-a", "--ask-for-approval")
        flags = ("--approve-for-me", "--yolo", "--dangerously-bypass-approvals-and-sandbox")
        parser.add_argument(*flags, action="store_true")
    try:
        given, rest = parser.parse_known_args(start.args)
    except argparse.ArgumentError as error:
        raise ParleyError("usage", f"In the `args` of {start.name}: {error}.") from error

    # A login shell, or the user's policy, would undo a variable that is only inherited.
    ours = [f"{POLICY}.set.{name}={_toml(start.variables[name])}" for name in start.of_worktree]
    if given.add_dir:
        roots = _settings().get(list, *_ROOTS).value or []
        roots += [str(start.directory / os.path.expanduser(each)) for each in given.add_dir]
        ours.append(f"{'.'.join(_ROOTS)}={_toml(roots)}")
    refused = _PERMISSIONS if resumes else _ROOTS[0]
    address = f"unix://{socket}"
    return _Commands(
        [_ROW.program, "app-server", "--listen", address]
        + [f"--config={each}" for each in (*given.config, *ours)],
        [
            _ROW.program,
            *(["resume", start.resume] if resumes else []),
            *("--remote", address),
            # Only with this does it ask about trust, but then also in a trusted project's worktree.
            *([] if _trust(start) else ["--cd", str(start.directory)]),
            *([f"--model={start.model}"] if start.model else []),
            *(f"--config={each}" for each in given.config if not each.startswith(refused)),
            *rest,
        ],
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Session:
    def __init__(self, start: Start) -> None:
        self._start, self._home = start, home.own_home()
        self._name = os.urandom(4).hex()
        self._sockets = [Path(home.own_socket(self._home, self._name))]
        self._server: subprocess.Popen[bytes] | None = None
        self._was_trusted = _trust(start) == "trusted"
        self.commands = _commands(start, str(self._sockets[0]))

    @contextmanager
    def served(self) -> Iterator[None]:
        self._sockets[0].parent.mkdir(0o700, parents=True, exist_ok=True)
        with TemporaryFile() as log:
            try:
                self._serve(log)
                yield
            finally:
                if self._server:
                    end(self._server)
                for each in self._sockets:
                    each.unlink(missing_ok=True)

    def _serve(self, log: IO[bytes]) -> None:
        try:
            self._server = subprocess.Popen(
                self.commands.server,
                env=self._start.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        except OSError as error:
            raise ParleyError("io_error", f"Cannot start codex: {error.strerror}.") from error
        deadline = time.monotonic() + _TIMEOUT
        while not self._sockets[0].exists():
            if self._server.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                said = log.read()[-1000:].decode(errors="replace").strip()
                raise ParleyError("io_error", f"Codex's app-server did not start. {said}")
            time.sleep(_POLL)

    def opened(self, _pid: int) -> Endpoint | None:
        # The locks first, since the first client to initialize names the server's originator.
        if not (threads := self._locked_threads()):
            return None
        try:
            with self._client() as server:
                loaded = server.call("thread/loaded/list", limit=100)["data"]
        except (NoAnswer, Refused, Unreachable, OSError):
            return None
        if not (thread := next((each for each in loaded if each in threads), None)):
            return None
        if not self._was_trusted and _trust(self._start) == "trusted":
            raise StartAgain  # This terminal has made the thread read-only all the same.
        self._sockets.append(link := Path(home.own_socket(self._home, thread)))
        link.unlink(missing_ok=True)
        link.symlink_to(self._sockets[0].name)
        address = self._start.variables.get(_ROW.address_variable, "")
        return Endpoint(_ROW.name, thread, thread, address)

    def _locked_threads(self) -> set[str]:
        launcher = self._server and process_table.find(self._server.pid)
        processes = [launcher, *(ask(launcher.children) or [])] if launcher else []
        files = (Path(file.path) for each in processes for file in ask(each.open_files) or [])
        return {file.stem for file in files if file.parent.name == home.LOCKS}

    def greet(self, thread: str) -> None:
        """Not an argument of the terminal, whose turn could begin before the roles are held."""
        try:
            with self._client() as server:
                server.say(thread, self._start.prompt, f"parley-{self._name}")
        except (NoAnswer, Refused, Unreachable, OSError) as error:
            fix = f"Run: parley team restart {self._start.name}"
            raise ParleyError("io_error", f"Codex took no brief: {error}. {fix}") from error

    @contextmanager
    def _client(self) -> Iterator[AppServer]:
        if not (connection := home.connect_to(str(self._sockets[0]), _TIMEOUT)):
            raise Unreachable("its app-server has ended")
        with app_server.initialized(connection, _TIMEOUT) as server:
            yield server
