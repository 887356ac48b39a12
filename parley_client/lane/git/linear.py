"""Squashes and rebases, with no checkout and no ref moved.

Both are given the tree that a merge would have, and end on exactly that tree. They only decide
which commits lead there, and what those say.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from parley_client.lane.git import merges
from parley_client.repo import commits
from parley_client.repo.commits import Author
from parley_client.repo.git import git

_FIELDS = ("%H", "%T", "%P", "%an", "%ae", "%ad", "%B", "%(trailers)", "%(trailers:only,unfold)")


@attrs.frozen
class Original:
    """One of a branch's own commits."""

    id: str
    tree: str
    parents: list[str]
    author: Author
    message: str
    prose: str
    """The message without its trailers."""
    trailers: list[str]

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


def read(root: Path, ids: list[str]) -> list[Original]:
    shape = "--format=" + "".join(f"{field}%x00" for field in _FIELDS)
    asked = ("rev-list", "--no-walk=unsorted", "--no-commit-header", "--encoding=UTF-8", shape)
    listed = "".join(f"{id}\n" for id in ids).encode()
    said = git(root, "-c", "trailer.separators=:", *asked, "--date=raw", "--stdin", stdin=listed)
    fields, found = os.fsdecode(said).split("\0")[:-1], []
    for start in range(0, len(fields), len(_FIELDS)):
        id, tree, parents, name, email, date, text, block, only = fields[start:][: len(_FIELDS)]
        trailers = list(filter(None, only.split("\n")))
        before, _, after = text.rpartition(block) if block else (text, "", "")
        # git lets a few other lines stand among trailers, such as the note of a cherry-pick.
        others = [row for row in block.split("\n") if not re.match(r"[\w-]+\s*:|\s|$", row)]
        prose = "\n".join([before + after, *others]).strip("\n")
        author = Author(name, email, date)
        found.append(Original(id.strip(), tree, parents.split(), author, text, prose, trailers))
    return found


def squashed_message(originals: list[Original], note: str, trailer: str | None) -> str:
    """All that they said, then `note`, then all their trailers and their other authors."""
    told = _told(originals)
    trailers = [row for each in originals for row in each.trailers]
    named = {told[0].author.email.lower()}
    for row in trailers:
        named.update(re.findall(r"^co-authored-by:.*<(.*)>", row.lower()))
    for name, email, _ in (each.author for each in told):
        if email.lower() not in named:
            named.add(email.lower())
            trailers.append(f"Co-authored-by: {name} <{email}>")
    if trailer and not any(row.lower().startswith(f"{trailer.lower()}:") for row in trailers):
        trailers.append(f"{trailer}: parley lane")
    return commits.message(*(each.prose for each in told), note, "\n".join(dict.fromkeys(trailers)))


def squash(root: Path, base: str, originals: list[Original], tree: str, text: str) -> str:
    """One commit by the first author, or `base` if there is nothing to change."""
    if tree == merges.tree_of(root, base):
        return base
    return commits.commit(root, tree, [base], text, _told(originals)[0].author)


def rebase(
    merger: merges.Merger,
    originals: list[Original],
    beneath: Sequence[str],
    tree: str,
    trailer: str | None,
) -> str:
    """A copy of each commit on the merger's base, but for those that no longer change anything.

    One that conflicts, though the whole branch does not, is folded into the commit that mends that.
    """
    root, head = merger.root, merger.base
    current, taken = merges.tree_of(root, head), list(beneath)
    waiting: list[Original] = []
    for each in originals:
        step = tree if each is originals[-1] else merger.tree(each.id, taken, current)
        if isinstance(step, merges.Conflict):
            waiting.append(each)
            continue
        folded = [early for early in waiting if merges.contains(root, each.id, early.id)]
        waiting = [early for early in waiting if early not in folded]
        if step != current or _began_empty(root, each):
            group = [*folded, each]
            if folded or each.is_merge:
                text = squashed_message(group, "", trailer)
            else:
                text = commits.message(each.message.removesuffix("\n"))
            head = commits.commit(root, step, [head], text, _told(group)[0].author)
        current, taken = step, [*(id for id in taken if id not in each.parents), each.id]
    return head


def replay(root: Path, base: str, commit: str) -> str | merges.Conflict:
    """One commit's own change on `base`; or `base`, if that has the change already."""
    [original] = read(root, [commit])
    with merges.merging(root, base) as merger:
        tree = merger.tree(commit, original.parents[:1])
        if isinstance(tree, merges.Conflict):
            return tree
        return rebase(merger, [original], (), tree, None)


def _told(originals: list[Original]) -> list[Original]:
    """A merge that only caught up with main has nothing to say about the work."""
    return [each for each in originals if not each.is_merge] or originals


def _began_empty(root: Path, original: Original) -> bool:
    """Such a commit is there for its message, so git's own rebase keeps it too."""
    parents = original.parents
    return len(parents) == 1 and merges.tree_of(root, parents[0]) == original.tree
