"""Which of a branch's commits main still lacks, when some may have landed under other ids.

A squash or a rebase leaves no trace in git's history of the commits that it replaced. So a commit
counts as landed if main has it, if the records say that it landed, or if main has its content.
Whatever lies beneath a landed commit has landed too.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from parley_client.lane.git import branches, copies, merges
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Book
from parley_client.repo.differences import changes
from parley_client.repo.git import git, line

Landings = Mapping[str, str]
"""For each tip that landed, the commit of main that brought it."""

_OLDEST_FIRST = ("rev-list", "--topo-order", "--reverse")


@attrs.frozen
class Work:
    """What `tip` has to add to `base`."""

    base: str
    tip: str
    commits: list[str]
    """Oldest first. Empty if all of it has landed."""
    has_landed_part: bool = False
    """Some of the branch's commits are in `base` under other ids."""
    beneath: list[str] = attrs.Factory(list)
    """The newest of those, which a merge must take for ancestors of `base`."""

    def fork(self, root: Path) -> str:
        """The commit that the work starts from."""
        return branches.fork(root, self.base, self.tip, *self.beneath)

    def paths(self, root: Path) -> list[str]:
        return [change.path for change in changes(root, self.fork(root), self.tip)]


def landings(deliveries: Iterable[Delivery]) -> dict[str, str]:
    return {each.tip: each.landing.commit for each in deliveries if each.landing}


def of(root: Path, book: Book, base: str, tip: str) -> Work:
    return work(root, base, tip, landings(book.everything()))


def has_landed(root: Path, book: Book, base: str, tip: str) -> bool:
    """Whether `base` has all the work of `tip`, under whatever ids."""
    return merges.exists(root, tip) and not of(root, book, base, tip).commits


def work(root: Path, base: str, tip: str, recorded: Landings) -> Work:
    """It writes nothing. A recorded landing counts only while `base` has it."""
    commits = line(git(root, *_OLDEST_FIRST, tip, f"^{base}", "--")).split()
    if not commits:
        return Work(base, tip, [])
    since = line(git(root, "rev-list", "--boundary", base, f"^{commits[0]}", "--"))
    recent = {merges.commit_of(root, base), *since.replace("-", "").split()}
    landed = {each: where for each, where in recorded.items() if where in recent}
    own = _listed(root, tip, [base, *landed]) if landed else commits
    if own and since:
        found = copies.find(root, base, commits[0], own, _newest(root, commits, own))
        landed |= found
        own = _listed(root, tip, [base, *landed]) if found else own
    if own == commits:
        return Work(base, tip, own)
    # Once the branch has merged a landing, git's own history says all that a merge needs.
    unmet = branches.commits(root, tip, base)
    rest = _listed(root, tip, [base, *(each for each in landed if landed[each] in unmet)])
    return Work(base, tip, own, True, _newest(root, commits, rest))


def _listed(root: Path, tip: str, without: list[str]) -> list[str]:
    """`git gc` may have taken a tip that landed under another id."""
    asked = (*_OLDEST_FIRST, "--ignore-missing", "--stdin")
    revisions = "".join(f"^{each}\n" for each in without)
    return line(git(root, *asked, tip, "--", stdin=revisions.encode())).split()


def _newest(root: Path, commits: list[str], without: list[str]) -> list[str]:
    return merges.newest(root, sorted({*commits} - {*without}))
