"""`init`: a first policy for this repository, for the user to commit."""

import os
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import branches, policy
from parley_client.lane.policy import FILE, Policy
from parley_client.repo import commands
from parley_client.repo.git import git, line


def write(top: Path, gate: list[str]) -> Policy:
    """Doing it again with the same gate changes nothing, and keeps the user's edits."""
    for command in gate:
        commands.split(command)
    if os.path.lexists(top / FILE):
        found = policy.parse((top / FILE).read_bytes())
        if gate and gate != found.gate:
            raise ParleyError("policy_exists", f"{top / FILE} has another gate. Edit that file.")
        return found
    if not gate:
        raise ParleyError("usage", "Name the command that main must pass, with --gate CMD.")
    remote = "origin" if "origin" in policy.remotes(top) else None
    data = Policy(main=_main(top), remote=remote, gate=gate).text().encode()
    written = policy.parse(data)
    (top / FILE).write_bytes(data)
    return written


def _main(top: Path) -> str:
    usual = (name for name in policy.usual_mains(top) if branches.tip(top, name))
    return next(usual, None) or line(git(top, "branch", "--show-current")) or Policy().main
