"""What a tip changes, and what `land` would send it back for. It never asks the remote."""

from pathlib import Path

from parley_client.lane import batches
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book
from parley_client.repo.git import git, line


def own_paths(root: Path, book: Book, delivery: Delivery, rules: Policy) -> list[str]:
    """Without the paths that only a delivery beneath it changes, which has a scope of its own."""
    base, tip = _base(root, rules), delivery.tip
    paths = branches.changed_paths(root, base, tip)
    beneath = branches.commits(root, base, tip) - {tip}
    for each in book.deliveries:
        counts = each.state == "landed" or (each.is_open and each.branch != delivery.branch)
        if counts and each.tip in beneath:
            since = set(branches.changed_paths(root, each.tip, tip))
            paths = [path for path in paths if path in since]
    return paths


def setbacks(root: Path, book: Book, delivery: Delivery, rules: Policy) -> list[Setback]:
    found = batches.chain(root, _base(root, rules), [delivery], rules)
    return [found] if isinstance(found, Setback) else []


def _base(root: Path, rules: Policy) -> str:
    """Main, or the remote's as last fetched if that is ahead: `land` would take that in first."""
    main = line(git(root, "rev-parse", "--verify", rules.ref))
    if not rules.remote:
        return main
    tracking = f"refs/remotes/{rules.remote}/{rules.main}"
    theirs = line(git(root, "rev-parse", "-q", "--verify", tracking, ok=(0, 1)))
    return theirs if theirs not in ("", main) and merges.contains(root, theirs, main) else main
