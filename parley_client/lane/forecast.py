"""What a tip changes, and what `land` would send it back for. It never asks the remote."""

from contextlib import suppress
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import batches, unlanded
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book
from parley_client.repo.git import git, line


def own_paths(root: Path, book: Book, delivery: Delivery, rules: Policy) -> list[str]:
    """Without the paths that only a delivery beneath it changes, which has a scope of its own."""
    base, tip = next_base(root, rules), delivery.tip
    work = unlanded.of(root, book, base, tip)
    paths, beneath = set(work.paths(root)), set(work.commits) - {tip}
    lower = [
        each.tip
        for each in book.deliveries
        if each.is_open and each.branch != delivery.branch and each.tip in beneath
    ]
    lower = merges.newest(root, lower) if lower else []
    for each in lower:  # To undo a change of theirs is a change too.
        paths.update(branches.changed_paths(root, base, each))
    for each in lower:
        paths.intersection_update(branches.changed_paths(root, each, tip))
    return sorted(paths)


def setbacks(root: Path, book: Book, delivery: Delivery, rules: Policy) -> list[Setback]:
    with suppress(ParleyError):  # The submission stands, and `land` will report this if it lasts.
        return batches.foreseen(root, book, next_base(root, rules), delivery, rules)
    return []


def next_base(root: Path, rules: Policy) -> str:
    """Main, or the remote's as last fetched if that is ahead: `land` would take that in first."""
    main = line(git(root, "rev-parse", "--verify", rules.ref))
    if not rules.remote:
        return main
    tracking = f"refs/remotes/{rules.remote}/{rules.main}"
    theirs = line(git(root, "rev-parse", "-q", "--verify", tracking, ok=(0, 1)))
    return theirs if theirs not in ("", main) and merges.contains(root, theirs, main) else main
