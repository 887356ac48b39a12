"""Builds the commit that a landing would put on main, with no checkout and no ref moved."""

import os
import tempfile
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.repo.commits import commit
from parley_client.repo.differences import PATCH, changes
from parley_client.repo.git import git, git_dir, line, names

# Enough to see what kind of conflict it is; the producer's own merge shows the rest.
_EVIDENCE = 4000


@attrs.frozen
class Conflict:
    paths: list[str]
    evidence: str


def tree_of(root: Path, commit: str) -> str:
    return line(git(root, "rev-parse", "--verify", f"{commit}^{{tree}}"))


def exists(root: Path, commit: str) -> bool:
    return bool(git(root, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}", ok=(0, 1)))


def contains(root: Path, commit: str, ancestor: str) -> bool:
    """By history: what was reverted is still contained, and what was squashed is not."""
    return exists(root, ancestor) and not git(root, "rev-list", "-1", ancestor, f"^{commit}", "--")


def merge(root: Path, base: str, delivered: str, text: str) -> str | Conflict:
    """A merge commit of two commit ids, with the message `text`. Chain calls for a batch."""
    tree = probe(root, base, delivered)
    return tree if isinstance(tree, Conflict) else commit(root, tree, [base, delivered], text)


def probe(root: Path, base: str, delivered: str) -> str | Conflict:
    """The merged tree. It is the same from whichever worktree it is asked for."""
    if not git(root, "merge-base", base, delivered, ok=(0, 1)):
        return Conflict([], "The branch shares no history with main.")
    # git takes merge rules from the files around it. Only the base's own may have a say.
    with tempfile.TemporaryDirectory(prefix="parley-") as directory:
        place = Path(directory, "tree")
        place.mkdir()
        _copy_attributes(root, base, place)
        env = {"GIT_DIR": str(git_dir(root)), "GIT_WORK_TREE": str(place)}
        asked = ("merge-tree", "--write-tree", "--name-only", "-z", base, delivered)
        answer = names(git(place, *asked, env=env, index=Path(directory, "index"), ok=(0, 1)))
    if not answer:
        raise ParleyError("git_failed", f"git could not merge {delivered} into {base}.")
    tree, *rest = answer
    if not rest:
        return tree
    paths = rest[: rest.index("")] if "" in rest else rest
    said = "".join(field for field in rest if field.startswith("CONFLICT") and field[-1] == "\n")
    marked = git(root, *PATCH, base, tree, "--", *paths[:20]) if paths else b""
    return Conflict(paths, (os.fsencode(said) + marked).decode(errors="replace")[:_EVIDENCE])


def _copy_attributes(root: Path, base: str, place: Path) -> None:
    nothing = line(git(root, "mktree"))
    for file in changes(root, nothing, base, only="**/.gitattributes"):
        if ".." not in file.path.split("/"):
            (place / file.path).parent.mkdir(parents=True, exist_ok=True)
            (place / file.path).write_bytes(git(root, "cat-file", "blob", file.new_id))
