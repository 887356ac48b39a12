"""`lane-policy.json`: what a landing must pass. It is read from main, never from a delivery."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs

from parley_client import handwritten
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane.git import branches
from parley_client.repo import commands, commits, worktrees
from parley_client.repo.git import git, line
from parley_client.structuring import Mismatch, structure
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


@attrs.frozen
class Policy:
    """Each command is one string, which `repo.commands.split` is known to accept."""

    main: str = "main"
    remote: str | None = "origin"
    gate: list[str] = attrs.Factory(list)
    release_gate: list[str] = attrs.Factory(list)
    setup: list[str] = attrs.Factory(list)
    require_reviewer: bool = True
    trailer: str | None = "Provenance"
    require_lf: bool = False
    strategy: Strategy = "merge"
    publish: Literal["push", "pull-request"] = "push"
    merge: bool = True
    """Whether the lane merges its pull requests, or leaves that to a person."""
    forge: Literal["github", "gitea", "forgejo"] | None = None
    forge_url: str | None = None
    require_proof: bool = False
    allow_ungated: bool = False

    @property
    def ref(self) -> str:
        """Main in full, since a tag of the same name would win."""
        return f"refs/heads/{self.main}"

    def message(self, subject: str, body: str, source: str) -> str:
        """For a commit that we make."""
        return commits.message(subject, body, f"{self.trailer}: {source}" if self.trailer else "")

    def merge_message(self, branch: str, body: str = "") -> str:
        return self.message(f"Merge branch '{branch}'", body, "parley lane")

    def text(self) -> str:
        plain = attrs.asdict(Policy())
        keys = {k: v for k, v in attrs.asdict(self).items() if k in _FIRST_KEYS or v != plain[k]}
        return json.dumps(keys, indent=2, ensure_ascii=False) + "\n"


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
        given = handwritten.load(data, fold_case=True)
    except handwritten.Unreadable as error:
        raise _bad(str(error)) from None
    if not isinstance(given, dict):
        raise _bad("it is not a JSON object")
    if given.get("require_reviewer") is not False:  # What cannot be read is no leave to skip it.
        given["require_reviewer"] = True
    try:
        policy = structure(given, Policy)
    except Mismatch as error:
        raise _bad(str(error)) from None
    for key, shape in _SHAPES.items():
        if (value := getattr(policy, key)) is not None and not re.fullmatch(shape, value):
            raise _bad(f"{value[:100]!r} cannot be the name of the {key}")
    for command in (*policy.gate, *policy.release_gate, *policy.setup):
        try:
            commands.split(command)
        except ParleyError as error:
            raise ParleyError("bad_policy", f"{FILE}: {error}") from None
    return policy, set(given)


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
    data = Policy(main=_guess_main(top), remote=remote, gate=gate).text().encode()
    written = parse(data)
    (top / FILE).write_bytes(data)
    return written


def _guess_main(top: Path) -> str:
    usual = (name for name in usual_mains(top) if branches.tip(top, name))
    return next(usual, None) or line(git(top, "branch", "--show-current")) or Policy().main
