"""`parley.toml`: what the user says of their project. It is read from a commit, never from a tree.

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
"""

import difflib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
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


def read(root: Path, revision: str = "HEAD") -> ProjectFile:
    """Raises ParleyError `bad_project_file`, which names the line. No commit means no file."""
    return parse(_committed(root, revision) or b"", root)


def parse(document: bytes, root: Path | None = None) -> ProjectFile:
    """With `root`, directories are also checked against that tree."""
    if len(document) > MAX_BYTES:
        line = document.count(b"\n", 0, MAX_BYTES) + 1
        raise _refusal(
            [f"line {line}: the file passes {MAX_BYTES // 1024} KiB, which is its limit"]
        )
    try:
        data = toml_lines.load(document)
    except toml_lines.Unreadable as error:
        raise _refusal([str(error)]) from None
    reader = _Reader(root)
    found = reader.project_file(data)
    if reader.mistakes:
        raise _located(document, reader.mistakes)
    return found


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


def _located(document: bytes, mistakes: list[tuple[Keys, str]]) -> ParleyError:
    shown = [(toml_lines.line_of(document, keys), keys, why) for keys, why in mistakes[:_MAX_SHOWN]]
    shown.sort(key=lambda each: each[0])
    lines = [f"line {line}: {_dotted(keys)} {why}" for line, keys, why in shown]
    more = len(mistakes) - len(shown)
    return _refusal([*lines, f"and {more} more"] if more else lines)


def _refusal(problems: list[str]) -> ParleyError:
    lines = "".join(f"\n- {problem}" for problem in problems)
    return ParleyError("bad_project_file", f"The committed {FILE} is not valid:{lines}")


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

    def project_file(self, data: object) -> ProjectFile:
        top = self.table(
            data,
            (),
            pass_variables=self.list_of(self.variable_name),
            outputs=self.list_of(self.pattern),
            board=self.roles,
            checks=self.checks,
            worktree=self.worktree,
        )
        return ProjectFile(roles=top.pop("board", {}), **top.pop("worktree", {}), **top)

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
            elif key in ("pass_variables", "outputs"):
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
