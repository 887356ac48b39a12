"""Finds the commits of a branch whose content main has under other ids, with no record of it.

That is what a teammate's squash or rebase leaves. Changed lines only say where to look. A commit
counts as copied once merging it into that commit of main is seen to change nothing.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from parley_client.lane.git import branches, merges
from parley_client.repo.differences import DIFF, PATCH
from parley_client.repo.git import git, line, names

# Each commit that is looked for costs two runs of git. The tip is always one of them.
_MOST_COMMITS = 100
# Trial merges for one commit. A squash or a rebase is nearly always the first candidate.
_MOST_TRIES = 8
# From each end of main's history since the branch began, so that a stale branch stays cheap.
_MOST_STEPS = 1000
# More paths than this might not fit a command line, so all of main's changes are read instead.
_MOST_PATHS = 500
_LINES = (*PATCH, "--unified=0")
_MODE = re.compile(rb"(old|new|deleted) (?:file )?mode (\d+)")

_Edits = set[tuple[bytes, bool, bytes]]
"""A file, whether something was added or removed, and that line, mode or binary content."""


def find(root: Path, base: str, oldest: str, own: list[str], beneath: list[str]) -> dict[str, str]:
    """For each copied commit among `own`, the commit of `base` that completed the copy.

    `own` is oldest first, `oldest` is the branch's first commit, and `beneath` are known to have
    landed. Each find is the start of the next, so that a commit which takes back part of a copied
    one is still seen as new.
    """
    history = _changes_of_main(root, base, oldest, own)
    found: dict[str, str] = {}
    if not history or not merges.are_related(root, base, own[-1]):
        return found
    made = set().union(*(edits for _, edits in history))
    # Most branches only share a file with main. A merge has no edits to tell by.
    unlike = {commit for commit, edits in _each(root, own) if made.isdisjoint(edits)}
    suspects = [each for each in own if each not in unlike][:_MOST_COMMITS]
    with ExitStack() as stack:
        scratch = None
        for commit in dict.fromkeys([*suspects, own[-1]]):
            landed = [*beneath, *found]
            start = branches.fork(root, base, commit, *landed)
            wanted = _edits(git(root, *_LINES, start, commit))
            for where in islice(_candidates(wanted, history), _MOST_TRIES):
                scratch = scratch or stack.enter_context(merges.borrowing(root))
                if merges.probe(scratch, where, commit, landed) == merges.tree_of(root, where):
                    found[commit] = where
                    history = history[[each for each, _ in history].index(where) :]
                    break
    return found


def _changes_of_main(
    root: Path, base: str, oldest: str, own: list[str]
) -> list[tuple[str, _Edits]]:
    """Each step of main since the branch began that changed one of its files, oldest first."""
    listing = (*DIFF, "--stdin", "--no-commit-id", "--name-only", "-z", "-c")
    paths = set(names(git(root, *listing, stdin="".join(f"{each}\n" for each in own).encode())))
    if not paths:
        return []
    rows = line(git(root, "rev-list", "--first-parent", "--parents", base, f"^{oldest}", "--"))
    steps = [" ".join(row.split()[:2]) for row in reversed(rows.splitlines())]
    steps[_MOST_STEPS:-_MOST_STEPS] = []
    return _each(root, steps, sorted(paths) if len(paths) <= _MOST_PATHS else [])


def _each(root: Path, commits: list[str], only: Sequence[str] = ()) -> list[tuple[str, _Edits]]:
    """Those that edit something. A commit may be followed by the parent to compare it with."""
    asked = "".join(f"{each}\n" for each in commits).encode()
    patches = git(root, *_LINES, "--stdin", "--", *only, stdin=asked)
    parts = re.split(rb"(?m)^([0-9a-f]{40,64})\n", patches)[1:]
    return [(id.decode(), _edits(patch)) for id, patch in zip(parts[::2], parts[1::2], strict=True)]


def _candidates(wanted: _Edits, history: list[tuple[str, _Edits]]) -> Iterator[str]:
    """The steps by which main has made most of these edits, unless it reverted them afterwards.

    A true copy may lack some: a diff can be drawn in several ways, and a moved file may differ.
    """
    missing = set(wanted)
    for position, (commit, edits) in enumerate(history):
        if missing.isdisjoint(edits):
            continue
        missing -= edits
        if len(missing) * 2 <= len(wanted):
            reverts = (_reversed(edits), _reversed(wanted))
            if any(later in reverts for _, later in history[position + 1 :]):
                missing = set(wanted)
            else:
                yield commit
        missing = missing or set(wanted)


def _reversed(edits: _Edits) -> _Edits:
    return {(file, not is_added, text) for file, is_added, text in edits}


def _edits(patch: bytes) -> _Edits:
    found: _Edits = set()
    for section in (b"\n" + patch).split(b"\ndiff --git ")[1:]:
        header, _, hunks = section.partition(b"\n@@ ")
        file, *facts = header.split(b"\n")
        for fact in facts:
            if mode := _MODE.fullmatch(fact):
                found.add((file, mode[1] == b"new", fact[-6:]))
            elif fact.startswith(b"index ") and not hunks:
                old, new = fact.split()[1].split(b"..")
                found |= {(file, False, old), (file, True, new)}
        changed = (row for row in hunks.split(b"\n")[1:] if row.startswith((b"+", b"-")))
        found |= {(file, row.startswith(b"+"), row[1:]) for row in changed}
    return found
