"""Which commit can be the head of a pull request, and which heads may be pushed over."""

from collections.abc import Collection
from pathlib import Path

from parley_client.lane.git import branches, merges
from parley_client.repo.git import git, line


def merges_to(root: Path, base: str, head: str, tree: str) -> bool:
    """Whether a forge's plain merge of `head` gives `tree`."""
    return merges.exists(root, head) and merges.probe(root, base, head) == tree


def is_taken_in(
    root: Path, theirs: str, branch: str, tip: str, base: str, ours: Collection[str]
) -> bool:
    """Whether the producer of `tip` has had each commit of `theirs`, so that none is lost unseen.

    It has if the commit is on main or among `ours`, was ever on its branch, or has a copy in `tip`.
    """
    earlier = []
    if branches.tip(root, branch):
        earlier = line(
            git(root, "rev-list", "--walk-reflogs", f"refs/heads/{branch}", "--")
        ).split()
    seen = "".join(f"^{commit}\n" for commit in {base, tip, *ours, *earlier})
    asked = ("rev-list", "--ignore-missing", "--stdin", theirs, "--")
    unseen = set(line(git(root, *asked, stdin=seen.encode())).split())
    if not unseen:
        return True
    uncopied = ("rev-list", "--cherry-pick", "--right-only", "--no-merges", f"{tip}...{theirs}")
    return unseen.isdisjoint(line(git(root, *uncopied, "--")).split())
