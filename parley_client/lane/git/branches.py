"""What the queue needs to know about branches."""

from pathlib import Path

from parley_client.repo.differences import PATCH, changes
from parley_client.repo.git import git, line

# Enough for a fresh worker to see what was meant; the brief says how to get the rest.
_LONGEST_DIFF = 32 * 1024


def tips(root: Path) -> dict[str, str]:
    """Every local branch. A name is looked up here, so that it never reaches git as syntax."""
    listed = git(root, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/")
    return dict(row.rpartition(" ")[::2] for row in line(listed).split("\n") if row)


def tip(root: Path, branch: str) -> str | None:
    """Neither a tag of that name nor `main~1` will do."""
    return tips(root).get(branch)


def commits(root: Path, base: str, tip: str) -> set[str]:
    return set(line(git(root, "rev-list", tip, f"^{base}", "--")).split())


def changed_paths(root: Path, base: str, tip: str) -> list[str]:
    """What `tip` changed since it left `base`."""
    return [change.path for change in changes(root, fork(root, base, tip), tip)]


def diff(root: Path, old: str, new: str, paths: list[str]) -> str:
    patch = git(root, *PATCH, old, new, "--", *paths)
    rest = f"\n[The rest: git diff {old} {new}]" if len(patch) > _LONGEST_DIFF else ""
    return patch[:_LONGEST_DIFF].decode(errors="replace").rstrip("\n") + rest


def fork(root: Path, base: str, tip: str, *beneath: str) -> str:
    """Where `tip` left `base`, if the commits `beneath` were ancestors of `base`."""
    return line(git(root, "merge-base", tip, base, *beneath, ok=(0, 1))) or base


def archive(root: Path, branch: str, tip: str) -> str:
    """Keep `tip` under a name that holds nothing else. Safe to repeat."""
    taken, name, count = tips(root), f"archive/{branch}", 1
    while taken.get(name) != tip:
        if not any(f"{a}/".startswith(f"{b}/") for t in taken for a, b in [(t, name), (name, t)]):
            git(root, "update-ref", f"refs/heads/{name}", tip, "")
            break
        count += 1
        folder = "archive-" if "archive" in taken else "archive/"
        name = f"{folder}{branch.replace('/', '-')}-{count}"
    return name
