"""`parley.toml`: what the user says of their project.

The board and the lane read it from a commit, so that no agent's edit counts. A team reads it as it
is saved, since the person is shown what it will run.

pass_variables = ["DATABASE_URL"]
outputs = ["junit.xml"]

[board.worker]              # Also board.orch and board.review.
agent = "NAME"
model = "default"

[checks.unit]               # A contract names it as check:unit.
command = "npx vitest run"
directory = "packages/core"
variables = { CI = "1" }

[worktree]
setup = ["npm ci"]
copy = [".env"]

[team.roles.api]
agent = "NAME"
worktree = true
"""

import difflib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import attrs

from parley_client.errors import ParleyError
from parley_client.harnesses.table import HARNESSES
from parley_client.repo import git, patterns, toml_lines
from parley_client.repo.commands import Command
from parley_client.repo.toml_lines import Keys

T = TypeVar("T")

FILE = "parley.toml"
ROLES = ("worker", "orch", "review")
CHECK_NAME = r"[A-Za-z0-9][A-Za-z0-9_:.-]{0,63}"

# Hundreds of checks fit, and all of them go into a prompt.
MAX_BYTES = 64 * 1024
# Each takes a search for its line, and more than this is one mistake repeated.
_MAX_SHOWN = 10
# Control characters but for tab and line break, and what passes for a space or for nothing.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0\u200b\u202a-\u202f\u2066-\u2069\ufeff]")
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_AT_THE_TOP = ("pass_variables", "outputs")
_COMMITTED = f"The committed {FILE}"


@attrs.frozen
class Role:
    """Empty means that the file does not say."""

    agent: str = ""
    model: str = ""


@attrs.frozen
class ProjectFile:
    """Plain data, so that a run can keep it. With no file, everything is empty."""

    roles: dict[str, Role] = attrs.Factory(dict)
    """By `worker`, `orch` and `review`."""
    checks: dict[str, Command] = attrs.Factory(dict)
    pass_variables: list[str] = attrs.Factory(list)
    """Names that checks get, although they look secret."""
    outputs: list[str] = attrs.Factory(list)
    """Patterns of the files that checks may write."""
    setup: list[Command] = attrs.Factory(list)
    """These prepare a new worktree."""
    copy: list[str] = attrs.Factory(list)
    """Patterns of the ignored files that a worktree gets from the checkout."""


@attrs.frozen
class TeamRole:
    agent: str = ""
    brief: str = ""
    model: str = ""
    args: list[str] = attrs.Factory(list)
    worktree: bool | None = None
    """None if the file does not say."""


@attrs.frozen
class TeamTable:
    channel: str = ""
    roles: dict[str, TeamRole] = attrs.Factory(dict)
    """In the file's order."""


class Saved:
    """The file in `root`, committed or not. Raises as `read` does."""

    def __init__(self, root: Path) -> None:
        self.path = root / FILE
        try:
            if self.path.exists() and not self.path.is_file():
                raise _refusal(["it must be a file"], str(self.path))
            with self.path.open("rb") as file:
                self._document = file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            self._document = b""
        except OSError as error:
            raise _refusal([f"it cannot be read: {error.strerror}"], str(self.path)) from None
        reader = _Reader(root)
        self.project, self.team = reader.project_file(_load(self._document, str(self.path)))
        self.refuse(reader.mistakes)

    def refuse(self, mistakes: list[tuple[Keys, str]]) -> None:
        """Raises if there are any, with the line of each."""
        if mistakes:
            raise _located(self._document, mistakes, str(self.path))


def read(root: Path, revision: str = "HEAD") -> ProjectFile:
    """Raises ParleyError `bad_project_file`, which names the line. No commit means no file."""
    return parse(_committed(root, revision) or b"", root)


def parse(document: bytes, root: Path | None = None) -> ProjectFile:
    """With `root`, directories are also checked against that tree."""
    reader = _Reader(root)
    found, _ = reader.project_file(_load(document, _COMMITTED))
    # A slip in [team] stops no gate, unless it swallows a key that the gate needs.
    mistakes = [
        (at, why) for at, why in reader.mistakes if at[0] != "team" or at[-1] in _AT_THE_TOP
    ]
    if mistakes:
        raise _located(document, mistakes)
    return found


def _load(document: bytes, file: str) -> dict[str, Any]:
    if len(document) > MAX_BYTES:
        line = document.count(b"\n", 0, MAX_BYTES) + 1
        limit = f"the file passes {MAX_BYTES // 1024} KiB, which is its limit"
        raise _refusal([f"line {line}: {limit}"], file)
    try:
        return toml_lines.load(document)
    except toml_lines.Unreadable as error:
        raise _refusal([str(error)], file) from None


def command_table(table: dict[str, Any], at: Keys) -> Command:
    """A command in the lane's policy: it has our form, and may have `pass_variables` of its own.

    Raises ValueError, which tells the first mistake.
    """
    reader = _Reader(None)
    found = reader.command(table, at, pass_variables=reader.list_of(reader.variable_name))
    for keys, why in reader.mistakes:
        raise ValueError(f"{_dotted(keys)} {why}")
    return found


def mistake(root: Path, keys: Keys, why: str) -> ParleyError:
    """For a value in HEAD's file that only a higher layer can judge."""
    return _located(_committed(root, "HEAD") or b"", [(keys, why)])


def unused_edit(root: Path) -> str | None:
    """A note for the user, if the checkout's file is not the one that is read."""
    committed = _committed(root, "HEAD")
    names = [name for name in sorted(os.listdir(root)) if name.casefold() == FILE]
    if committed is None:
        if names and FILE not in names:
            return f"{names[0]} is not used: name it {FILE}, and commit it."
        return f"{FILE} is not used until you commit it: it is read from HEAD." if names else None
    with suppress(OSError), open(root / FILE, "rb") as file:
        # git may have doubled each line end.
        if file.read(2 * MAX_BYTES + 1).splitlines() == committed.splitlines():
            return None
    return f"{FILE} has uncommitted changes. The one in HEAD is used."


def _committed(root: Path, revision: str) -> bytes | None:
    asked = ("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    if not (tree := git.line(git.git(root, *asked, ok=(0, 1)))):
        return None
    if not (entry := git.line(git.git(root, "ls-tree", "--full-tree", tree, FILE))):
        return None
    mode, _, blob, _ = entry.split()
    if not mode.startswith("100"):
        raise _refusal(["it must be a file, not a link or a directory"])
    return git.git(root, "cat-file", "blob", blob)


def _located(
    document: bytes, mistakes: list[tuple[Keys, str]], file: str = _COMMITTED
) -> ParleyError:
    shown = [(toml_lines.line_of(document, keys), keys, why) for keys, why in mistakes[:_MAX_SHOWN]]
    shown.sort(key=lambda each: each[0])
    lines = [f"line {line}: {_dotted(keys)} {why}" for line, keys, why in shown]
    more = len(mistakes) - len(shown)
    return _refusal([*lines, f"and {more} more"] if more else lines, file)


def _refusal(problems: list[str], file: str = _COMMITTED) -> ParleyError:
    lines = "".join(f"\n- {problem}" for problem in problems)
    return ParleyError("bad_project_file", f"{file} is not valid:{lines}")


def _dotted(keys: Keys) -> str:
    names = (key for key in keys if isinstance(key, str))
    return ".".join(name if re.fullmatch(r"[\w-]{1,64}", name) else _quoted(name) for name in names)


def _quoted(text: str) -> str:
    return repr(text[:80])


def _choices(written: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(written[:80].lower(), known, n=1)
    return f"did you mean {near[0]}?" if near else f"use {', '.join(known)}"


class _Reader:
    """Each method takes a value and the keys that lead to it, and returns what it means.

    After a mistake it returns something empty, so that one pass finds them all.
    """

    def __init__(self, root: Path | None) -> None:
        self.root = root
        self.mistakes: list[tuple[Keys, str]] = []

    def project_file(self, data: object) -> tuple[ProjectFile, TeamTable]:
        top = self.table(
            data,
            (),
            pass_variables=self.list_of(self.variable_name),
            outputs=self.list_of(self.pattern),
            board=self.roles,
            checks=self.checks,
            worktree=self.worktree,
            team=self.team,
        )
        team = top.pop("team", TeamTable())
        return ProjectFile(roles=top.pop("board", {}), **top.pop("worktree", {}), **top), team

    def team(self, value: object, at: Keys) -> TeamTable:
        known = {}
        for key, item in self.entries(value, at).items():
            if isinstance(item, dict) and isinstance(item.get("agent"), str):
                where = _dotted((*at, "roles", "NAME" if key in ("role", "roles") else key))
                self.refuse((*at, key), f"is not where a role goes: write [{where}]")
            else:
                known[key] = item
        return TeamTable(**self.table(known, at, channel=self.text, roles=self.team_roles))

    def team_roles(self, value: object, at: Keys) -> dict[str, TeamRole]:
        if not isinstance(value, dict):
            self.refuse(at, "must be one table for each role: write [team.roles.NAME]")
            return {}
        return {name: self.team_role(item, (*at, name)) for name, item in value.items()}

    def team_role(self, value: object, at: Keys) -> TeamRole:
        if isinstance(value, str):
            return TeamRole(self.agent(value, at))
        maybe_empty = partial(self.text, may_be_empty=True)
        fields = self.table(
            value,
            at,
            agent=self.agent,
            brief=maybe_empty,
            model=self.text,
            args=self.list_of(maybe_empty),
            worktree=self.switch,
        )
        if isinstance(value, dict) and "agent" not in value:
            self.refuse(at, 'has no agent: add agent = "NAME"')
        return TeamRole(**fields)

    def roles(self, value: object, at: Keys) -> dict[str, Role]:
        return self.table(value, at, **dict.fromkeys(ROLES, self.role))

    def role(self, value: object, at: Keys) -> Role:
        return Role(**self.table(value, at, agent=self.agent, model=self.text))

    def worktree(self, value: object, at: Keys) -> dict[str, Any]:
        setup, copy = self.list_of(self.command), self.list_of(self.pattern)
        return self.table(value, at, setup=setup, copy=copy)

    def checks(self, value: object, at: Keys) -> dict[str, Command]:
        found = {}
        for name, item in self.entries(value, at).items():
            if not re.fullmatch(CHECK_NAME, name):
                self.refuse((*at, name), "is no name for a check: use letters, digits, - and _")
            elif name in ("command", "directory", "variables"):
                self.refuse((*at, name), "belongs under [checks.NAME]")
                continue
            found[name] = self.command(item, (*at, name))
        return found

    def command(self, value: object, at: Keys, **more: Callable[[object, Keys], Any]) -> Command:
        if isinstance(value, str):
            return Command(self.text(value, at))
        if not isinstance(value, dict):
            self.refuse(at, "must be a command in quotes, or a table that has one")
            return Command("")
        if not value.keys() - {"directory", "variables", *more}:  # Another key may be a slip.
            self.refuse(at, "has no command")
        fields = self.table(
            value, at, command=self.text, directory=self.directory, variables=self.variables, **more
        )
        return Command(fields.pop("command", ""), **fields)

    def variables(self, value: object, at: Keys) -> dict[str, str]:
        return {
            self.variable_name(name, (*at, name)): self.text(item, (*at, name), may_be_empty=True)
            for name, item in self.entries(value, at).items()
        }

    def variable_name(self, value: object, at: Keys) -> str:
        if (name := self.text(value, at)) and not re.fullmatch(_VARIABLE, name):
            self.refuse(at, f"has {_quoted(name)}, which is not the name of one variable")
        return name

    def agent(self, value: object, at: Keys) -> str:
        known = [harness.name for harness in HARNESSES]
        if (name := self.text(value, at)) and name.lower() not in known:
            self.refuse(at, f"is {_quoted(name)}, which is no agent: {_choices(name, known)}")
        return name.lower()

    def directory(self, value: object, at: Keys) -> str:
        path = posixpath.normpath(self.text(value, at) or ".")
        if path != "." and (why := patterns.problem(path)):
            self.refuse(at, f"is {_quoted(path)}, which {why}")
        elif {"*", "?"} & set(path):
            self.refuse(at, "has a wildcard, but must name one directory")
        elif self.root and (why := patterns.problem_in(self.root, f"{path}/**")):
            self.refuse(at, why)
        return path

    def pattern(self, value: object, at: Keys) -> str:
        if (pattern := self.text(value, at)) and (why := patterns.problem(pattern)):
            self.refuse(at, f"has {_quoted(pattern)}, which {why}")
        return pattern

    def text(self, value: object, at: Keys, *, may_be_empty: bool = False) -> str:
        if not isinstance(value, str):
            self.refuse(at, "must be text in quotes")
        elif not value.strip() and not may_be_empty:
            self.refuse(at, "is empty")
        elif hidden := _INVISIBLE.search(value):
            self.refuse(at, f"holds the invisible character U+{ord(hidden[0]):04X}")
        else:
            return value
        return ""

    def switch(self, value: object, at: Keys) -> bool:
        if not isinstance(value, bool):
            self.refuse(at, "must be true or false, with no quotes")
        return value is True

    def list_of(self, item: Callable[[object, Keys], T]) -> Callable[[object, Keys], list[T]]:
        def items(value: object, at: Keys) -> list[T]:
            if not isinstance(value, list):
                self.refuse(at, "must be a list, in [ and ]")
                return []
            return [item(each, (*at, index)) for index, each in enumerate(value)]

        return items

    def table(
        self, value: object, at: Keys, **fields: Callable[[object, Keys], Any]
    ) -> dict[str, Any]:
        found = {}
        for key, item in self.entries(value, at).items():
            if key in fields:
                found[key] = fields[key](item, (*at, key))
            elif key in _AT_THE_TOP:
                self.refuse((*at, key), "belongs at the top of the file, above every [table]")
            else:
                self.refuse((*at, key), f"is not a known key: {_choices(key, fields)}")
        return found

    def entries(self, value: object, at: Keys) -> Mapping[str, object]:
        if isinstance(value, dict):
            return value
        self.refuse(at, "must be a table")
        return {}

    def refuse(self, at: Keys, why: str) -> None:
        self.mistakes.append((at, why))
