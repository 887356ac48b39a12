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
    if _is_reserved(posixpath.normpath(pattern)):
        return "is a file that only a person may change"
    return None


def covers(scope: Iterable[str], path: str) -> bool:
    """Whether `path`, as git names it (through `os.fsdecode`), is in the scope."""
    return not _is_reserved(path) and patterns.covers(scope, path)


def outside(scope: Sequence[str], paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not covers(scope, path)]


def _is_reserved(path: str) -> bool:
    """In any letter case, which some file systems ignore. A directory would take its place."""
    return path.partition("/")[0].casefold() in RESERVED
