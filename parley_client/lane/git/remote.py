"""A branch on the remote: reading it, and pushing with a lease. Failures raise `remote_failed`."""

import os
import re
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane.git import merges
from parley_client.repo.git import common_dir, git, line, users_setting


def read(root: Path, remote: str, main: str) -> str | None:
    """Where the remote has main now, or None if it has none. Changes nothing."""
    ref = f"refs/heads/{main}"
    listed = line(_reach(root, remote, "ls-remote", "--", remote, ref))
    entries = (entry.partition("\t") for entry in listed.split("\n"))
    return next((commit for commit, _, name in entries if name == ref), None)


def fetch(root: Path, remote: str, main: str) -> str | None:
    """Like `read`, and that commit is then here. No ref moves."""
    theirs = read(root, remote, main)
    if theirs and not merges.exists(root, theirs):
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--refmap=")
        _reach(root, remote, "fetch", *options, "--", remote, f"refs/heads/{main}")
    return theirs


def push(root: Path, remote: str, main: str, commit: str, expected: str | None) -> None:
    """Returns once the remote is read back as holding `commit`. Safe to repeat.

    `expected` is what `fetch` gave. Raises `remote_moved` if the remote is elsewhere by now, or
    has commits that `commit` lacks.
    """
    ref, failure = f"refs/heads/{main}", None
    # A lease alone would also rewind.
    if expected is None or merges.contains(root, commit, expected):
        failure = _push(root, remote, ref, commit, expected)
    theirs = fetch(root, remote, main)
    if theirs and merges.contains(root, theirs, commit):
        return
    if failure and theirs == expected:
        raise failure
    raise ParleyError(
        "remote_moved",
        f"{remote} has {main} at {(theirs or 'nothing')[:12]}, not at {commit[:12]}. "
        f"Compare them with `git fetch {remote}` and `git log {main}...{remote}/{main}`.",
    )


def replace(root: Path, remote: str, branch: str, commit: str, expected: str | None) -> bool:
    """Puts a pull request's branch at `commit`. False if it is no longer at `expected`."""
    failure = _push(root, remote, f"refs/heads/{branch}", commit, expected)
    if failure and (theirs := read(root, remote, branch)) != commit:
        if theirs == expected:
            raise failure
        return False
    return True


def track(root: Path, remote: str, branch: str) -> None:
    """Updates the remote-tracking ref, with which `git status` compares the branch."""
    options = ("-q", "--no-tags", "--no-write-fetch-head")
    _reach(root, remote, "fetch", *options, "--", remote, f"refs/heads/{branch}")


def _push(
    root: Path, remote: str, ref: str, commit: str, expected: str | None
) -> ParleyError | None:
    """A failure is returned, since the answer may be all that was lost."""
    options = (f"--force-with-lease={ref}:{expected or ''}", "--no-follow-tags", "-q")
    # The user's hooks, since a pre-push hook is what uploads large files.
    place = users_setting(root, "core.hooksPath", "path") or common_dir(root) / "hooks"
    hooks = ("-c", f"core.hooksPath={place}")
    try:
        _reach(root, remote, *hooks, "push", *options, "--", remote, f"{commit}:{ref}")
    except ParleyError as error:
        return error
    return None


def _reach(root: Path, remote: str, *arguments: str) -> bytes:
    # Settings given in variables are often a credential for the remote.
    env = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")}
    try:
        return git(root, *arguments, env=env | {"GIT_LITERAL_PATHSPECS": "0"})
    except ParleyError as error:
        # git hides a URL's password, but not a token in the place of the user's name.
        said = re.sub(r"://[^/\s]+@", "://", str(error))
        raise ParleyError("remote_failed", f"The remote {remote} failed. {said}") from None
