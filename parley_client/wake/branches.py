"""The git branch of a session's directory. Starting git would cost more than all of `status`."""

import os
import stat

_LONGEST_FILE = 4096
_LONGEST_NAME = 200
_BRANCH = "ref: refs/heads/"
# In a repository that keeps its refs in a reftable, HEAD names this and the truth is elsewhere.
_NO_BRANCH = ".invalid"
# An agent can put a pipe in a file's place at any moment, which would hold the daemon's thread.
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)


def branch_at(directory: str) -> str | None:
    """None outside a repository, and for a detached HEAD."""
    if not os.path.isabs(directory) or not os.path.isdir(directory):
        return None
    while not os.path.lexists(git := os.path.join(directory, ".git")):
        if directory == (parent := os.path.dirname(directory)):
            return None
        directory = parent
    if (link := _line_in(git)).startswith("gitdir: "):  # A linked worktree, or a submodule.
        git = os.path.join(directory, link.removeprefix("gitdir: "))
    head = _line_in(os.path.join(git, "HEAD"))
    name = head.removeprefix(_BRANCH)
    return name[:_LONGEST_NAME] if name not in (head, _NO_BRANCH, "") else None


def _line_in(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # Opening a device can have effects.
            return ""
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_WAIT)) as file:
            return file.readline(_LONGEST_FILE).decode(errors="replace").strip()
    except (OSError, ValueError):
        return ""
