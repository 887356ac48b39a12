"""Builds the commit that a landing would put on main, with no checkout and no ref moved."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.repo.commits import commit
from parley_client.repo.differences import PATCH, changes
from parley_client.repo.git import common_dir, git, git_dir, line, names

# Enough to see what kind of conflict it is; the producer's own merge shows the rest.
_EVIDENCE = 4000
# For a commit that only steers a merge. It is the same each time, and never reaches a branch.
# git walks history by date, so it is dated after its parents.
_NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in {"NAME": "parley", "EMAIL": "", "DATE": "@4000000000 +0000"}.items()
}


@attrs.frozen
class Conflict:
    paths: list[str]
    evidence: str
    tree: str = attrs.field(default="", eq=False)
    """The merge with its conflicts marked, if there is one."""


def tree_of(root: Path, commit: str) -> str:
    return line(git(root, "rev-parse", "--verify", f"{commit}^{{tree}}"))


def commit_of(root: Path, revision: str) -> str:
    return line(git(root, "rev-parse", "--verify", f"{revision}^{{commit}}"))


def newest(root: Path, commits: list[str]) -> list[str]:
    """Those that are no ancestors of the others."""
    if len(commits) < 2:
        return commits
    return line(git(root, "merge-base", "--independent", *commits)).split()


def exists(root: Path, commit: str) -> bool:
    return bool(git(root, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}", ok=(0, 1)))


def contains(root: Path, commit: str, ancestor: str) -> bool:
    """By history: what was reverted is still contained, and what was squashed is not."""
    return exists(root, ancestor) and not git(root, "rev-list", "-1", ancestor, f"^{commit}", "--")


def are_related(root: Path, one: str, other: str) -> bool:
    return bool(git(root, "merge-base", one, other, ok=(0, 1)))


def merge(root: Path, base: str, delivered: str, text: str) -> str | Conflict:
    """A merge commit of two commit ids, with the message `text`."""
    tree = probe(root, base, delivered)
    return tree if isinstance(tree, Conflict) else commit(root, tree, [base, delivered], text)


def probe(root: Path, base: str, delivered: str, beneath: Sequence[str] = ()) -> str | Conflict:
    """The merged tree, if the commits `beneath` were ancestors of `base`."""
    with merging(root, base) as merger:
        return merger.tree(delivered, beneath)


@attrs.frozen
class Merger:
    """Merges by one base's rules, with the same result from whichever worktree it is asked."""

    root: Path
    base: str
    _place: Path
    _env: dict[str, str]

    def tree(self, delivered: str, beneath: Sequence[str] = (), onto: str = "") -> str | Conflict:
        """`onto` is a tree to take in place of the base's own."""
        root, ours = self.root, self.base
        if beneath or onto:
            # Before 2.40, git takes a merge's base from history alone. So give it that history.
            parents = [word for each in (ours, *beneath) for word in ("-p", each)]
            ours = line(git(root, "commit-tree", *parents, onto or f"{ours}^{{tree}}", env=_NOBODY))
        if not are_related(root, ours, delivered):
            return Conflict([], "The branch shares no history with main.")
        asked = ("merge-tree", "--write-tree", "--name-only", "-z", ours, delivered)
        index = self._place.with_name("index")
        answer = names(git(self._place, *asked, env=self._env, index=index, ok=(0, 1)))
        if not answer:
            raise ParleyError("git_failed", f"git could not merge {delivered} into {self.base}.")
        tree, *rest = answer
        if not rest:
            return tree
        paths = rest[: rest.index("")] if "" in rest else rest
        said = "".join(each for each in rest if each.startswith("CONFLICT") and each[-1] == "\n")
        marked = git(root, *PATCH, ours, tree, "--", *paths[:20]) if paths else b""
        evidence = (os.fsencode(said) + marked).decode(errors="replace")
        return Conflict(paths, evidence.replace(ours, self.base)[:_EVIDENCE], tree)


@contextmanager
def merging(root: Path, base: str) -> Iterator[Merger]:
    # git takes merge rules from the files around it. Only the base's own may have a say.
    with tempfile.TemporaryDirectory(prefix="parley-") as directory:
        place = Path(directory, "tree")
        place.mkdir()
        _copy_attributes(root, base, place)
        env = {"GIT_DIR": str(git_dir(root)), "GIT_WORK_TREE": str(place)}
        yield Merger(root, base, place, env)


@contextmanager
def borrowing(root: Path) -> Iterator[Path]:
    """A repository that reads this one's objects and settings, since a trial merge writes."""
    common = common_dir(root)
    hashing = line(git(root, "rev-parse", "--show-object-format"))
    with tempfile.TemporaryDirectory(prefix="parley-") as directory:
        scratch = Path(directory)
        git(scratch, "init", "--template=", f"--object-format={hashing}")
        git(scratch, "config", "include.path", str(common / "config"))
        (scratch / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
        for name in ("shallow", "info"):
            if (common / name).exists():
                (scratch / ".git" / name).symlink_to(common / name)
        yield scratch


def _copy_attributes(root: Path, base: str, place: Path) -> None:
    nothing = line(git(root, "mktree"))
    for file in changes(root, nothing, base, only="**/.gitattributes"):
        if ".." not in file.path.split("/"):
            (place / file.path).parent.mkdir(parents=True, exist_ok=True)
            (place / file.path).write_bytes(git(root, "cat-file", "blob", file.new_id))
