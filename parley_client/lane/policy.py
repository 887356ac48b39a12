"""`lane-policy.json`: what a landing must pass. It is read from main, never from a delivery."""

import difflib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import attrs

from parley_client import handwritten
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane.git import branches
from parley_client.repo import commands, commits, environments, project_file, worktrees
from parley_client.repo.commands import Command
from parley_client.repo.git import git, line, names
from parley_client.text.command_lines import Blank

FILE = "lane-policy.json"
# A hundred times any policy written by hand.
_LARGEST = 64 * 1024
# Names reach git as arguments and the hooks as text, so none looks like an option or a pattern.
_NAME = r"(?!.*(\.\.|//|/\.|\.lock(/|$)|[./]$))\w[\w./+-]*"
_SHAPES = {"main": _NAME, "remote": _NAME, "trailer": r"[A-Za-z0-9][A-Za-z0-9-]*"}
# The first release refuses any other key, so `init` writes the others only where they matter.
_FIRST_KEYS = [
    "main",
    "remote",
    "gate",
    "release_gate",
    "setup",
    "require_reviewer",
    "trailer",
    "require_lf",
]

Strategy = Literal["merge", "squash", "rebase"]
Publish = Literal["push", "pull-request"]
ForgeName = Literal["github", "gitea", "forgejo"]
_CHOICES = {"strategy": Strategy, "publish": Publish, "forge": ForgeName}
_SWITCHES = ("require_lf", "merge", "require_proof", "allow_ungated")
_OPTIONAL = ("remote", "trailer", "forge", "forge_url")
_COMMAND_LISTS = ("gate", "release_gate", "setup")
_FORGE_URL = re.compile(r"(?i)https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.~%+-]+)*/?")


@attrs.frozen
class Policy:
    """A command that is a string is one that `repo.commands.split` is known to accept."""

    main: str = "main"
    remote: str | None = "origin"
    gate: list[str | Command] = attrs.Factory(list)
    release_gate: list[str | Command] = attrs.Factory(list)
    setup: list[str | Command] = attrs.Factory(list)
    require_reviewer: bool = True
    trailer: str | None = "Provenance"
    require_lf: bool = False
    strategy: Strategy = "merge"
    publish: Publish = "push"
    merge: bool = True
    """Whether the lane merges its pull requests, or leaves that to a person."""
    forge: ForgeName | None = None
    forge_url: str | None = None
    require_proof: bool = False
    allow_ungated: bool = False

    @property
    def ref(self) -> str:
        """Main in full, since a tag of the same name would win."""
        return f"refs/heads/{self.main}"

    @property
    def commands(self) -> list[Command]:
        return [*map(Command.of, [*self.setup, *self.gate, *self.release_gate])]

    @property
    def withheld(self) -> list[str]:
        """The variables that no gate or set-up gets, whatever is passed.

        Where the lane pushes it uses no token, and a set-up may need one for a private registry.
        """
        return environments.forge_tokens() if self.publish == "pull-request" else []

    def message(self, subject: str, body: str, source: str) -> str:
        """For a commit that we make."""
        return commits.message(subject, body, f"{self.trailer}: {source}" if self.trailer else "")

    def merge_message(self, branch: str, body: str = "") -> str:
        return self.message(f"Merge branch '{branch}'", body, "parley lane")

    def text(self) -> str:
        plain, every = attrs.asdict(Policy()), attrs.asdict(self, recurse=False)
        keys = {k: v for k, v in every.items() if k in _FIRST_KEYS or v != plain[k]}
        return json.dumps(keys, indent=2, ensure_ascii=False, default=_as_written) + "\n"


def _as_written(command: Command) -> dict[str, Any]:
    rest = attrs.asdict(command, filter=attrs.filters.exclude("text", "literal"))
    return {"command": command.text, **rest}


def load(root: Path) -> Policy:
    """The policy committed on main. Raises ParleyError `no_policy` or `bad_policy`."""
    for branch in usual_mains(root):
        if found := at(root, f"refs/heads/{branch}"):
            # Another branch's copy only tells which branch is main.
            policy = found if found.main == branch else at(root, found.ref)
            if policy and policy.main == found.main:
                return policy
            raise ParleyError(
                "no_policy",
                f'{FILE} on {branch} says "main": "{found.main}", but no such branch has it. '
                "Commit it there, or correct the name.",
            )
    fix = Fix("Write one with:", {"gate": Blank("CMD")}, "lane init")
    raise Fixable("no_policy", f"No {FILE} is committed on main.", fix)


def at(root: Path, revision: str) -> Policy | None:
    """The policy in one commit, or None if there is no such commit or file."""
    found = git(root, "cat-file", "--batch", stdin=f"{revision}:{FILE}\n".encode())
    header, _, data = found.partition(b"\n")
    if header.endswith(b" missing"):
        return None
    policy, given = _parse(data[:-1])
    if "remote" not in given and policy.remote not in remotes(root):
        if policy.publish == "pull-request":
            raise _bad('pull requests need a remote, and there is no origin: name one in "remote"')
        return attrs.evolve(policy, remote=None)
    return policy


def parse(data: bytes) -> Policy:
    return _parse(data)[0]


def remotes(root: Path) -> list[str]:
    return line(git(root, "remote")).splitlines()


def _parse(data: bytes) -> tuple[Policy, set[str]]:
    if len(data) > _LARGEST:
        raise _bad(f"it is larger than {_LARGEST // 1024} KiB")
    try:
        written = handwritten.load(data)
    except handwritten.Unreadable as error:
        raise _bad(str(error)) from None
    if not isinstance(written, dict):
        raise _bad("it is not a JSON object")
    given = _folded(written)
    policy = Policy(**{key: _value(key, value) for key, value in given.items()})
    _check_publishing(policy)
    return policy, set(given)


def _value(key: str, value: object) -> Any:
    if key not in (known := attrs.fields_dict(Policy)):
        near = difflib.get_close_matches(key[:80], known, n=1)
        hint = f'you may mean "{near[0]}"' if near else f"the keys are {', '.join(known)}"
        raise _bad(f"{json.dumps(key[:80])} is not a known key: {hint}")
    if key == "require_reviewer":  # What cannot be read is no leave to skip it.
        return value is not False
    if value is None and key in _OPTIONAL:
        return None
    if key in _CHOICES:
        return _choice(key, value, get_args(_CHOICES[key]))
    if key in _COMMAND_LISTS:
        return _commands(key, value)
    if key in _SWITCHES:
        if not isinstance(value, bool):
            raise _bad(f'"{key}" must be true or false, with no quotes')
    elif not isinstance(value, str):
        raise _bad(f'"{key}" must be text in quotes')
    elif key in _SHAPES and not re.fullmatch(_SHAPES[key], value):
        raise _bad(f"{value[:100]!r} cannot be the name of the {key}")
    return value


def _folded(written: dict[str, Any]) -> dict[str, Any]:
    """Only one level, since the case of a variable's name matters."""
    found = {}
    for key, value in written.items():
        if key.lower() in found:
            raise _bad(f"the key {json.dumps(key[:80])} appears twice in one object")
        found[key.lower()] = value
    return found


def _choice(key: str, value: object, choices: tuple[str, ...]) -> str:
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    known = ", ".join(map(json.dumps, choices))
    raise _bad(f'"{key}" is {json.dumps(value)[:80]}, but must be one of {known}')


def _commands(key: str, given: object) -> list[str | Command]:
    if not isinstance(given, list) or not all(isinstance(each, str | dict) for each in given):
        raise _bad(f'"{key}" must be a list of commands, each a string or an object')
    return [_command(key, each) for each in given]


def _command(key: str, given: str | dict[str, Any]) -> str | Command:
    if isinstance(given, str):
        try:
            commands.split(given)
        except ParleyError as error:
            other = 'For variables, a directory or a shell, write {"command": ...} instead.'
            raise ParleyError("bad_policy", f"{FILE}: {error} {other}") from None
        return given
    table = _folded(given)
    try:
        command = project_file.command_table(table, (key,))
    except ValueError as error:
        raise _bad(str(error)) from None
    if both := sorted(command.variables.keys() & command.pass_variables):
        raise _bad(f'{key} has {both[0]} in both "variables" and "pass_variables"')
    return command


def _check_publishing(policy: Policy) -> None:
    # Never quoted, since it may hold a password.
    if policy.forge_url is not None and not _FORGE_URL.fullmatch(policy.forge_url):
        raise _bad(
            '"forge_url" must be an address such as https://git.example.com, with no user, '
            "password or query. A token goes in the environment"
        )
    if policy.publish == "pull-request" and not policy.remote:
        raise _bad('pull requests need a remote, but "remote" is null')
    passed = (name for each in policy.commands for name in each.pass_variables)
    token = next(filter(environments.is_forge_token, passed), None)
    if token and policy.publish == "pull-request":
        raise _bad(
            f"it passes {token}, but with pull requests no command gets a forge's token. Give the "
            "command a token that cannot merge, under another name"
        )
    if policy.publish == "push" and not policy.merge:  # It would land what was meant to wait.
        raise _bad('"merge": false needs "publish": "pull-request"')


def _bad(problem: str) -> ParleyError:
    return ParleyError("bad_policy", f"{FILE} cannot be used: {problem}. Correct it on main.")


def usual_mains(root: Path) -> Iterator[str]:
    yield from ("main", "master")
    default = line(git(root, "symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=(0, 1)))
    if default:
        yield default.removeprefix("refs/remotes/origin/")
    if users_own := next(iter(worktrees.listed(root).values())).get("branch"):
        yield users_own.removeprefix("refs/heads/")


def init(top: Path, gate: list[str]) -> Policy:
    """Writes a first policy, for the user to commit. A repeat keeps the user's edits."""
    for command in gate:
        commands.split(command)
    if os.path.lexists(top / FILE):
        found = parse((top / FILE).read_bytes())
        if gate and gate != found.gate:
            raise ParleyError("policy_exists", f"{top / FILE} has another gate. Edit that file.")
        return found
    if not gate:
        fix = Fix("Name the command that main must pass:", {"gate": Blank("CMD")})
        raise Fixable("usage", "There is no gate.", fix)
    remote = "origin" if "origin" in remotes(top) else None
    first = Policy(_guess_main(top), remote, gate=[*gate], require_lf=not _has_crlf(top))
    data = first.text().encode()
    written = parse(data)
    (top / FILE).write_bytes(data)
    return written


def _has_crlf(top: Path) -> bool:
    """As git stores a file, or for a new one, as it was saved."""
    listed = names(git(top, "ls-files", "-z", "--eol", "-co", "--exclude-standard"))
    return any(re.match(r"i/( +w/)?(crlf|mixed) ", each) for each in listed)


def _guess_main(top: Path) -> str:
    usual = (name for name in usual_mains(top) if branches.tip(top, name))
    return next(usual, None) or line(git(top, "branch", "--show-current")) or Policy().main
