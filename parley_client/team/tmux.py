"""A team's tmux session, on the user's own server and under their own configuration.

Commands go to tmux on its stdin, so no variable's value is ever on a command line. Our session and
panes are known by options that we set on them, and are addressed by id, never by name.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.team import record
from parley_client.text import command_lines

# The windows that are no role's. A role's name has no colon.
VIEWER, LANE = ":viewer", ":lane"
# A session cannot be made empty, so it begins with a pane that waits to be replaced.
_SPARE = ":spare"

# The first with `source-file -`.
_OLDEST = (3, 1)
_TIMEOUT = 30.0
_NO_SERVER = re.compile(r"no server running|No such file|no current target|server exited")
# They describe the caller's terminal. tmux gives each pane its own.
_TERMINAL = re.compile(r"TERM(_PROGRAM.*)?|TMUX(_PANE)?|LINES|COLUMNS|(OLD)?PWD")
_FIELDS = (
    *("pane_id", "pane_pid", "pane_dead", "window_index", "session_id", "pid", "prefix"),
    *("@parley_session", "@parley_team", "@parley_window", "session_name"),
)


class Pane(NamedTuple):
    id: str
    pid: int
    is_dead: bool
    number: int
    """Of its window."""
    session: str
    server_pid: int
    prefix: str
    session_team: str
    team: str
    window: str
    """A role, VIEWER or LANE. Empty if the pane is the user's own."""
    session_name: str


def is_installed() -> bool:
    return shutil.which("tmux") is not None


def check_version() -> None:
    version = _run(["-V"]).strip()
    found = re.search(r"(\d+)\.(\d+)", version)
    # OpenBSD's is named after the system, and one built from git may have no number.
    if found and (int(found[1]), int(found[2])) < _OLDEST:
        raise ParleyError(
            "tmux_failed", f"A team needs tmux 3.1 or later, and this is {version}. Upgrade it."
        )


class Session:
    """As it was when this was made. It need not exist, and tmux need not be installed.

    If tmux fails, one that is only `to_end` has no panes, and its `fault` says why.
    """

    def __init__(self, store: Store, channel: str, *, to_end: bool = False) -> None:
        self.channel, self._to_end, self.fault = channel, to_end, ""
        self._team = f"{store.key()}-{channel}"
        self._folder = record.run_folder(store, channel)
        # The caller may be outside the server that the team was started in, or inside another.
        self._socket = os.fsdecode(self._folder.read("tmux"))
        self._look()
        if self._socket and not (self.id or self.panes or self.fault):
            self._socket = ""
            self._look()

    def _look(self) -> None:
        shape = " ".join(f"#{{{field}}}" for field in _FIELDS)
        try:
            listed = self._run("list-panes", "-a", "-F", shape) if is_installed() else ""
        except ParleyError as error:
            if not _NO_SERVER.search(error.message):
                self._fail(error)
            listed = ""
        self._every = [*map(_pane, listed.splitlines())]
        self._home = [each for each in self._every if each.session_team == self._team]
        self.id = self._home[0].session if self._home else ""
        self.name = self._home[0].session_name if self._home else ""
        # A window may be linked into other sessions too. Ours comes last, and so counts.
        ours = (each for each in [*self._every, *self._home] if each.team == self._team)
        self.panes = {each.window: each for each in ours}

    def _fail(self, error: ParleyError) -> None:
        if not self._to_end:
            raise error
        self.fault = error.message

    def is_running(self, window: str) -> bool:
        return window in self.panes and not self.panes[window].is_dead

    def key(self, window: str) -> str:
        """What to press in the session to get there."""
        pane = self.panes[window]
        if pane.prefix == "None" or pane.session != self.id:
            return show_command(self.channel, window)
        prefix = pane.prefix.replace("C-", "Ctrl-").replace("M-", "Alt-")
        return f"{prefix} {pane.number}" if pane.number < 10 else f"{prefix} ' {pane.number} Enter"

    def start(
        self,
        commands: Mapping[str, Sequence[str]],
        root: str,
        variables: Mapping[str, str],
        *,
        keep_variables: bool,
    ) -> None:
        """Runs each command in its window, with exactly these variables or the session's own."""
        if not self.id:
            self._create(root, variables)
            keep_variables = False
        script = [] if keep_variables else self._setting(variables)
        number = max(each.number for each in self._home)
        spare = self.panes.get(_SPARE)
        for window, command in commands.items():
            old = self.panes.get(window)
            if old and old.session != self.id:  # There it would get other variables.
                script.append(["kill-pane", "-t", old.id])
                old = None
            if old is None:
                old, spare = spare, None
            title = "parley" if window == VIEWER else window.lstrip(":")
            if old:
                target = old.id
                script.append(["respawn-pane", "-k", "-t", target, "--", *command])
                script.append(["rename-window", "-t", target, "--", title])
            else:
                number += 1
                target = f"{self.id}:{number}"
                script.append(["new-window", "-d", "-t", target, "-n", title, "--", *command])
            script += self._marking(target, window)
        # A pane gets the PATH of the client that starts it, if that has one.
        client = {name: value for name, value in variables.items() if name != "PATH"}
        self._run("source-file", "-", stdin=_as_script(script), variables=client)
        self._look()

    def _create(self, root: str, variables: Mapping[str, str]) -> None:
        taken = {each.session_name for each in self._every}
        names = (self.channel, *(f"{self.channel}-{n}" for n in range(2, len(taken) + 2)))
        name = next(each for each in names if each not in taken)
        target = f"={name}:"
        # tmux expands formats in a directory, and takes an argument's last `;` for its own.
        directory = root.replace("#", "##") + "/"
        script = [
            ["new-session", "-d", "-s", name, "-c", directory, "/bin/sh", "-c", "read line"],
            ["set-option", "-t", target, "destroy-unattached", "off"],
            ["set-option", "-t", target, "@parley_session", self._team],
            *self._marking(target, _SPARE),
            ["display-message", "-p", "-t", target, "#{socket_path}"],
        ]
        # With no server, only a command line starts one.
        words = [word for command in script for word in (";", *command)][1:]
        try:
            self._socket = self._run(*words, variables=variables).splitlines()[-1]
        except ParleyError:
            self._look()  # The user's configuration may make sessions as the server starts.
            if name not in {each.session_name for each in self._every} or self.id:
                raise
            self._create(root, variables)
            return
        self._folder.replace("tmux", os.fsencode(self._socket))
        self._look()
        if not self.id:
            raise ParleyError(
                "tmux_failed",
                "tmux ended the session at once, as it does with exit-unattached. Turn that off "
                "in its configuration, or run this inside tmux.",
            )

    def _marking(self, target: str, window: str) -> list[list[str]]:
        options = {"remain-on-exit": "on", "allow-rename": "off"}
        options |= {"@parley_team": self._team, "@parley_window": window}
        return [["set-option", "-p", "-t", target, *each] for each in options.items()]

    def _setting(self, variables: Mapping[str, str]) -> list[list[str]]:
        """A server keeps the variables that it was started with, however long ago."""
        shown = self._run("show-environment", "-g", ";", "show-environment", "-t", self.id)
        stale = set(re.findall(r"(?m)^([^-=\s][^=\s]*)=", shown)) - variables.keys()
        command = ["set-environment", "-t", self.id]
        return [
            *([*command, "-r", "--", name] for name in stale if not _TERMINAL.fullmatch(name)),
            *([*command, "--", n, v] for n, v in variables.items() if not _TERMINAL.fullmatch(n)),
        ]

    def close(self, windows: Sequence[str]) -> int | None:
        """Panes that the user opened stay. Returns the server's pid, if that leaves it empty."""
        if not self.fault:
            self._look()
        panes = [self.panes[each] for each in (*windows, _SPARE) if each in self.panes]
        if not panes:
            return None
        script = _as_script([["kill-pane", "-t", each.id] for each in panes])
        try:
            self._run("source-file", "-", stdin=script)
        except ParleyError as error:
            self._fail(error)
        is_empty = {each.id for each in self._every} == {each.id for each in panes}
        return panes[0].server_pid if is_empty else None

    def is_around_us(self) -> bool:
        """Whether this process runs in the same server."""
        pid = os.environ.get("TMUX", "").split(",")[-2:][0]
        return any(str(each.server_pid) == pid for each in self._every)

    def switch_to(self, window: str) -> None:
        """Only if `is_around_us`."""
        pane, here = self.panes[window], os.environ.get("TMUX_PANE")
        self._run("select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id)
        if not any(each.id == here and each.session == pane.session for each in self._every):
            self._run("switch-client", "-t", pane.session)

    def show(self, window: str) -> None:
        """From outside the server, this process becomes its client and does not return."""
        if self.is_around_us():
            self.switch_to(window)
            return
        pane = self.panes[window]
        self._run("select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id)
        variables = {name: value for name, value in os.environ.items() if name != "TMUX"}
        # -E, or attaching would replace some of the agents' variables.
        command = ["tmux", *self._server(), "attach-session", "-E", "-t", pane.session]
        os.execvpe("tmux", command, variables)

    def _server(self) -> list[str]:
        return ["-S", self._socket] if self._socket else []

    def _run(self, *words: str, stdin: str = "", variables: Mapping[str, str] | None = None) -> str:
        return _run(["-u", *self._server(), *words], stdin, variables)


def _run(words: list[str], stdin: str = "", variables: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            [shutil.which("tmux") or "tmux", *words],
            input=stdin.encode(),
            capture_output=True,
            env=variables,
            cwd=os.sep,  # A server that this starts would keep ours.
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise ParleyError("tmux_failed", "tmux does not answer. See: tmux list-sessions") from None
    if done.returncode:
        said = os.fsdecode(done.stderr or done.stdout).strip()[:300]
        raise ParleyError("tmux_failed", f"tmux failed: {said}. See: tmux list-sessions")
    return os.fsdecode(done.stdout)


def _pane(line: str) -> Pane:
    id, pid, dead, number, session, server, *texts = line.split(" ", len(_FIELDS) - 1)
    return Pane(id, int(pid), dead == "1", int(number), session, int(server), *texts)


def _as_script(commands: list[list[str]]) -> str:
    """One line, so that no command runs after one that failed. No byte of a word is syntax."""

    def quoted(word: str) -> str:
        escaped = re.sub(rb"[^\w-]", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(word))
        return f'"{escaped.decode()}"'

    return " ; ".join(" ".join(map(quoted, command)) for command in commands) + "\n"


def show_command(channel: str, role: str) -> str:
    """What leads to a role's window from any terminal."""
    if role in (VIEWER, LANE):
        return command_lines.command("team attach", channel)
    return command_lines.command("team attach", channel, role)


def go_to(store: Store, channel: str, role: str) -> bool:
    """False if the role has no window, or we are not inside its server."""
    with suppress(ParleyError, OSError):
        session = Session(store, channel)
        if role in session.panes and session.is_around_us():
            session.switch_to(role)
            return True
    return False
