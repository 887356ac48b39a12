"""Makes a branch of a tree that was built elsewhere, touching no checkout."""

import textwrap
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import branches, merging
from parley_client.lane.policy import Policy
from parley_client.repo.git import git, line

# What git's own tools expect of a subject.
_SUBJECT = 72


def as_branch(
    root: Path, policy: Policy, branch: str, tree: str, head: str | None, task: str, source: str
) -> str:
    """One commit of `tree` on `head`. Safe to repeat; a branch that holds anything else stays."""
    ref, parents = f"refs/heads/{branch}", [head] if head else []
    valid = line(git(root, "check-ref-format", "--normalize", ref, ok=(0, 1))) == ref
    if not valid or branch.startswith("-") or branch == "HEAD":
        raise ParleyError("usage", f"git does not allow {branch[:200]!r} as a branch's name.")
    if tip := branches.tip(root, branch):
        if line(git(root, "rev-parse", f"{tip}^{{tree}}", f"{tip}^@")).split() == [tree, *parents]:
            return tip
        raise ParleyError("branch_exists", f"There is already a branch {branch}. Name a new one.")
    subject = textwrap.shorten(task, _SUBJECT, placeholder="...")
    message = policy.message(subject, "" if task.strip() == subject else task.strip(), source)
    tip = merging.commit(root, tree, parents, message)
    git(root, "update-ref", ref, tip, "")
    return tip
