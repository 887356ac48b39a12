"""`parley.toml`: what the user says of their project. It is read from a commit, never from a tree.

pass_variables = ["DATABASE_URL"]
outputs = ["junit.xml"]

[board.worker]              # Also board.orch and board.review.
agent = "codex"
model = "default"

[checks.unit]               # A contract names it as check:unit.
command = "npx vitest run"
directory = "packages/core"
variables = { CI = "1" }

[worktree]
setup = ["npm ci"]
copy = [".env"]
"""

from pathlib import Path

import attrs

from parley_client.repo.commands import Command

FILE = "parley.toml"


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
    """Raises ParleyError `bad_project_file`, which names the line."""
    return ProjectFile()
