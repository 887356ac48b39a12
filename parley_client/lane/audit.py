"""What git itself says of the branches, the worktrees, main and the remote. It changes nothing.

Every look that fails raises, so an empty list means that there is nothing to list.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypedDict

from parley_client.lane import setbacks, unlanded
from parley_client.lane.git import branches, merges, remote
from parley_client.lane.policy import FILE, Policy
from parley_client.lane.queue import Landing
from parley_client.lane.records import Records
from parley_client.lane.unlanded import Work
from parley_client.repo import worktrees
from parley_client.repo.differences import work_in
from parley_client.repo.git import git, line


class Branch(TypedDict):
    name: str
    tip: str
    state: str
    """contained (under whatever ids), pending or conflicting."""


class Worktree(TypedDict):
    path: str
    branch: str | None
    findings: list[str]
    """Of dirty, detached, unmerged and missing."""


class Commit(TypedDict):
    commit: str
    subject: str
    lacks: list[str]
    """Of landing and trailer."""


class Remote(TypedDict):
    name: str
    tip: str | None
    agrees: bool


class Audit(TypedDict):
    main: str
    tip: str
    branches: list[Branch]
    worktrees: list[Worktree]
    commits: list[Commit]
    lost: list[str]
    """Branches that landed, but whose landing main no longer has."""
    remote: Remote | None


def look(records: Records, policy: Policy) -> Audit:
    """`records.root` is the top of a worktree."""
    root = records.root
    main = line(git(root, "rev-parse", "--verify", policy.ref))
    book = records.read()
    deliveries = book.everything()
    landings = [each.landing for each in deliveries if each.landing]
    history, recorded = set(_lines(root, "rev-list", main)), unlanded.landings(deliveries)

    @cache
    def work(tip: str) -> Work:
        return Work(main, tip, []) if tip in history else unlanded.work(root, main, tip, recorded)

    def is_lost(landing: Landing) -> bool:
        """Not if someone has rebased main since, and kept its content."""
        commit = landing.commit
        return commit not in history and (
            not merges.exists(root, commit) or bool(work(commit).commits)
        )

    return Audit(
        main=policy.main,
        tip=main,
        branches=_branches(root, policy, work),
        worktrees=_worktrees(root, work),
        commits=_commits(root, policy, main, landings, book.catch_ups),
        lost=[
            each.branch
            for each in deliveries
            if each.state == "landed" and each.landing and is_lost(each.landing)
        ],
        remote=_remote(root, policy, main),
    )


def _lines(root: Path, *arguments: str) -> list[str]:
    return os.fsdecode(git(root, *arguments)).split("\n")[:-1]


def _branches(root: Path, policy: Policy, work: Callable[[str], Work]) -> list[Branch]:
    found = []
    with merges.borrowing(root) as scratch:
        for name, tip in branches.tips(root).items():
            if name == policy.main:
                continue
            if not (own := work(tip)).commits:
                state = "contained"
            elif isinstance(merges.probe(scratch, own.base, tip, own.beneath), merges.Conflict):
                state = "conflicting"
            else:
                state = "pending"
            found.append(Branch(name=name, tip=tip, state=state))
    return found


def _worktrees(root: Path, work: Callable[[str], Work]) -> list[Worktree]:
    found = []
    for path, fields in worktrees.listed(root).items():
        if "bare" in fields or fields.get("locked") == worktrees.MARK:
            continue
        head, present = fields["HEAD"], (path / ".git").exists()
        facts = {
            "dirty": present and work_in(path),
            "detached": "detached" in fields,
            "unmerged": head.strip("0") and work(head).commits,
            "missing": not present,
        }
        branch = fields.get("branch", "").removeprefix("refs/heads/") or None
        findings = [name for name, holds in facts.items() if holds]
        found.append(Worktree(path=str(path), branch=branch, findings=findings))
    return found


def _commits(
    root: Path, policy: Policy, main: str, landings: list[Landing], catch_ups: list[str]
) -> list[Commit]:
    """Those since main first had a policy: before that, there was no rule to break."""
    if policy.publish == "pull-request":  # The forge moves main, also for those who use no lane.
        return []
    first = _lines(root, "rev-list", "--first-parent", main, "--", FILE)[-1]
    span = f"{first}..{main}"
    positions = _lines(root, "rev-list", "--first-parent", span)
    strays = {*positions} - _brought([*positions, first], landings) - {*catch_ups}
    bare = set(setbacks.without_trailer(root, policy.trailer, span) if policy.trailer else ())
    found = []
    subjects = ("--no-commit-header", "--encoding=UTF-8", "--format=%H %s")
    for row in _lines(root, "rev-list", *subjects, span):
        commit, _, subject = row.partition(" ")
        lacks = ["landing"] if commit in strays else []
        lacks += ["trailer"] if commit in bare else []
        if lacks:
            found.append(Commit(commit=commit, subject=subject, lacks=lacks))
    return found


def _brought(positions: list[str], landings: list[Landing]) -> set[str]:
    """The positions of main, given newest first, that landings made. A rebase makes several."""
    place = {commit: number for number, commit in enumerate(positions)}
    found = {each.commit for each in landings}
    for each in landings:
        if each.commit in place and each.base in place:
            found.update(positions[place[each.commit] : place[each.base]])
    return found


def _remote(root: Path, policy: Policy, main: str) -> Remote | None:
    if policy.remote is None:
        return None
    tip = remote.read(root, policy.remote, policy.main)
    return Remote(name=policy.remote, tip=tip, agrees=tip == main)
