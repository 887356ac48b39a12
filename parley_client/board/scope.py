"""A scope: the paths that a unit may change. It is a list of `repo.patterns`, less two files."""

import posixpath
from collections.abc import Iterable, Sequence

from parley_client.repo import patterns, project_file

# They may name any command, so only a person writes them. A wide pattern leaves them out.
RESERVED = (project_file.FILE, "lane-policy.json")


def problem(pattern: str) -> str | None:
    """Why `pattern` cannot be in a scope, as the rest of a sentence about it."""
    if why := patterns.problem(pattern):
        return why
    if _top(posixpath.normpath(pattern)) == project_file.FILE:
        return "is a file that only a person may change"
    return None


def left_out(scope: Iterable[str]) -> list[str]:
    """A sentence for each pattern that names the lane's policy, as a release let a contract do."""
    return [
        f"The scope {pattern!r} has no effect: only a person may change that file"
        for pattern in dict.fromkeys(scope)
        if _top(posixpath.normpath(pattern)) in RESERVED
    ]


def covers(scope: Iterable[str], path: str) -> bool:
    """Whether `path`, as git names it (through `os.fsdecode`), is in the scope."""
    return _top(path) not in RESERVED and patterns.covers(scope, path)


def outside(scope: Sequence[str], paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not covers(scope, path)]


def _top(path: str) -> str:
    """In any letter case, which some file systems ignore. A directory would take its place."""
    return path.partition("/")[0].casefold()
