"""Each member's worktree and branch: refusing, making, and removing one that holds no work.

A worktree is *ready* once a record beside it says so. That is written last and deleted first, so
one without it was cut short while being made or removed, and no agent has worked in it since.
"""

import hashlib
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import attrs
import trio

from parley_client import process_table, record_formats
from parley_client.admin.service.process import until
from parley_client.errors import ParleyError
from parley_client.lane import forecast, gate, policy, unlanded
from parley_client.lane.gate.worktree import failure
from parley_client.lane.git import branches
from parley_client.lane.policy import Policy
from parley_client.lane.records import Records
from parley_client.repo import (
    borrowing,
    clutter,
    places,
    preparation,
    process_trees,
    rescue,
    signals,
    worktrees,
)
from parley_client.repo.checks import Check, Checks
from parley_client.repo.commands import Command
from parley_client.repo.git import check_version, git, line, top_level
from parley_client.repo.project_file import Saved
from parley_client.store.folder import Folder
from parley_client.team.record import Member, Team
from parley_client.text.lists import named

Note = Callable[[str], None]

_READY = "ready.json"
# Seconds for one set-up command: a cold install of a large project, beside several others.
_TIMEOUT = 3600.0
# Seconds for the git of a killed `up` to finish its checkout.
_STRAGGLER = 120.0
# Of a failed set-up's output, in characters.
_ENDING = 2000


@attrs.frozen
class _Ready:
    made: dict[str, int] = attrs.Factory(dict)
    """The files that the set-up changed, and when. They are no work until they change again."""


def place_of(team: Team, role: str) -> tuple[str, str]:
    """A role's directory and branch. No other member's sandbox can write there."""
    digest = hashlib.sha256(os.fsencode(team.root)).hexdigest()[:8]
    directory = places.chosen("members") / f"{team.channel}-{digest}" / role
    return str(directory), f"parley/{team.channel}/{role}"


def lane_policy(root: Path) -> Policy | None:
    try:
        return policy.load(root)
    except ParleyError as error:
        if error.code in ("no_policy", "git_failed"):  # A team needs no repository.
            return None
        raise


class _Repository:
    """As it was when this was made."""

    def __init__(self, team: Team) -> None:
        self.root = root = Path(team.root)
        self.listed, self.tips = worktrees.listed(root), branches.tips(root)
        self.rules = lane_policy(root)
        # With no lane, the person merges into the branch that they are on.
        self.main = (
            forecast.next_base(root, self.rules)
            if self.rules
            else line(git(root, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)))
        )

    @cached_property
    def has_other_filters(self) -> bool:
        return not all(map(rescue.is_safe, rescue.filters(self.root)))

    def is_ours(self, place: Path) -> bool:
        return self.listed.get(place, {}).get("locked") == worktrees.MARK

    def holders(self, branch: str) -> list[Path]:
        ref = f"refs/heads/{branch}"
        return [place for place, fields in self.listed.items() if fields.get("branch") == ref]

    def unlanded(self, tip: str | None) -> list[str]:
        """Its commits that main lacks, also under other ids."""
        if not tip or tip == self.main:
            return []
        mains = [self.main, self.tips.get("main"), self.tips.get("master")]
        book = Records(self.root).read()
        bases = {self.main} if self.rules else {*filter(None, mains)}
        found = (unlanded.of(self.root, book, base, tip).commits for base in bases)
        return min(found, key=len, default=[tip])

    def set_up(self) -> tuple[list[Command], list[str]]:
        """The commands, and the patterns of the files to copy."""
        project = Saved(self.root).project
        return gate.set_up_of(self.rules.setup if self.rules else [], project), project.copy


def check(team: Team, members: Sequence[Member], known: Collection[str]) -> None:
    """Raises ParleyError if one cannot be given its worktree. Work of a `known` role is its own."""
    if not (wanting := [each for each in members if each.worktree]):
        return
    root, needs = Path(team.root), f"{wanting[0].role} is to have a worktree"
    try:
        top_level(root)
    except ParleyError as error:
        raise ParleyError(
            "not_a_repository", f"{needs}, which takes a git repository. {error.message}"
        ) from None
    check_version(root)
    repository = _Repository(team)
    if not repository.main:
        raise ParleyError("no_commit", f"{needs}, but {root} has no commit yet. Make one first.")
    for each in wanting:
        _check_directory(repository, each, each.role in known)
        if not _ready(each):
            _check_branch(repository, each, each.role in known)


def _check_directory(repository: _Repository, member: Member, is_known: bool) -> None:
    place = Path(member.directory)
    if not os.path.lexists(place):
        return
    if not repository.is_ours(place):
        if place.is_symlink() or not (place.is_dir() and clutter.is_empty(place)):
            raise ParleyError(
                "not_ours",
                f"The worktree of {member.role} goes in {place}, which holds files that git does "
                "not know as one of Parley's worktrees. Move them away, and try again.",
            )
    elif not is_known and (ready := _ready(member)) and (work := _work(repository, member, ready)):
        raise ParleyError(
            "dirty_worktree",
            f"The worktree of {member.role} is left from an earlier team, with {work}. Land that "
            f"work or discard it, in {place}. Or give the role another name.",
        )


def _check_branch(repository: _Repository, member: Member, is_known: bool) -> None:
    branch, ours = member.branch, f"{member.branch.lower()}/"
    needs = f"{member.role} is to work on the branch {branch}"
    for place in repository.holders(branch):
        if place != Path(member.directory):
            there = shlex.quote(str(place))
            fix = f"git -C {there} switch --detach"
            if not borrowing.pointed_to(place).exists():  # The project has been moved.
                fix = f"git worktree repair && {fix}"
            raise ParleyError(
                "branch_taken",
                f"{needs}, which is checked out in {place}. To free it: "
                + (fix if place.exists() else f"git worktree remove -f -f {there}"),
            )
    for other in repository.tips:
        theirs = f"{other.lower()}/"
        if other == branch:
            commits = [] if is_known else repository.unlanded(repository.tips[branch])
            problem = f"which exists already, with {_not_landed(commits)}" if commits else ""
        else:  # git keeps branches as files, and a Mac ignores their case.
            is_clash = ours.startswith(theirs) or theirs.startswith(ours)
            problem = f"which git cannot have beside {other}" if is_clash else ""
        if problem:
            rename = shlex.join(["git", "branch", "-m", other, f"old-{other.replace('/', '-')}"])
            raise ParleyError("branch_taken", f"{needs}, {problem}. To set that aside: {rename}")


def commands(team: Team, members: Sequence[Member]) -> list[str]:
    """The set-up that `ensure` would run."""
    return [*map(str, _Repository(team).set_up()[0])] if _missing(members) else []


def ensure(team: Team, members: Sequence[Member], note: Note) -> None:
    """Makes those that are not ready, side by side. Call it after `check`, under the team's lock.

    If one fails, the others are finished first, so that a repeat has less to do.
    """
    if not (missing := _missing(members)):
        return
    repository = _Repository(team)
    setup, copy = repository.set_up()
    if not {*map(str, setup)} <= {*team.setup}:
        raise ParleyError(
            "confirmation_required",
            "The set-up commands have changed since they were shown. See them: parley team up",
        )
    places.prepared("members")
    also = ", and setting each up" if setup else ""
    note(f"Making a worktree for {named([each.role for each in missing])}{also}.")
    failures: list[Exception] = []

    async def make(member: Member, limit: trio.CapacityLimiter) -> None:
        try:
            async with limit:
                await _make(repository, member, setup, copy, note)
        except (ParleyError, OSError) as error:
            failures.append(error)

    async def make_all() -> None:
        limit = trio.CapacityLimiter(max(4, os.cpu_count() or 1))
        async with trio.open_nursery() as nursery:
            for each in missing:
                nursery.start_soon(make, each, limit)

    signals.run(make_all)
    if failures:
        raise failures[0]


async def _make(
    repository: _Repository, member: Member, setup: list[Command], copy: list[str], note: Note
) -> None:
    root, place = repository.root, Path(member.directory)
    if kept := await trio.to_thread.run_sync(_create, repository, member):
        note(worktrees.kept_in_words(kept))
    withheld = repository.rules.withheld if repository.rules else []
    checks = Checks(place, _TIMEOUT, _processes(place), withheld=withheld)
    try:
        if failed := await preparation.prepare(checks, checkout=root, setup=setup, copy=copy):
            raise _setup_failed(member, failed)
    except BaseException:
        with suppress(OSError):
            worktrees.settle(place)
        raise
    # With its filter off, a file may look changed.
    looks = setup or repository.has_other_filters
    made = (await trio.to_thread.run_sync(worktrees.contents, root, place)).changed if looks else []
    ready = _Ready({each: rescue.changed_at(place / each) for each in made})
    data = record_formats.encode(attrs.asdict(ready))
    Folder(str(worktrees.own_directory(place))).replace(_READY, data, durably=True)


def _create(repository: _Repository, member: Member) -> list[str]:
    """On its branch, which starts again from main unless it has work. Returns the refs kept."""
    root, place = repository.root, Path(member.directory)
    _end_stragglers(place)
    tip = repository.tips.get(member.branch, "")
    start = tip if repository.unlanded(tip) else repository.main
    kept = worktrees.create(root, place, head=start, tree=start, sandboxed=True)
    ref = f"refs/heads/{member.branch}"
    git(root, "update-ref", "--no-deref", "-m", "parley team", ref, start, tip)
    git(place, "symbolic-ref", "HEAD", ref)
    return kept


def _end_stragglers(place: Path) -> None:
    """A killed command's set-up is ended. Its git, which nothing recorded, is let finish."""
    if not place.exists():
        return
    process_trees.end_recorded(_processes(place))
    ask = process_table.ask
    every = filter(None, map(process_table.find, process_table.pids()))
    gits = [each for each in every if ask(each.name) == "git" and ask(each.cwd) == str(place)]
    until(lambda: not any(map(process_table.is_alive, gits)), _STRAGGLER)


def _setup_failed(member: Member, failed: Check) -> ParleyError:
    printed = (failed.done.stdout + failed.done.stderr).decode(errors="replace").strip()[-_ENDING:]
    return ParleyError(
        "setup_failed",
        f"The set-up failed in the worktree of {member.role}, {member.directory}: "
        f"{failure(failed)}. Mend that, and run: parley team up"
        + (f"\nIts output ends:\n{printed}" if printed else ""),
    )


def remove(team: Team, member: Member) -> str:
    """With its branch. If either holds work, both stay, and this returns what that work is."""
    if not member.worktree:
        return ""
    place = Path(member.directory)
    if not Path(team.root, ".git").exists():
        return f"lost its repository, which was in {team.root}" if place.exists() else ""
    repository, ready = _Repository(team), _ready(member)
    if place.exists() and not repository.is_ours(place):
        if ready or not clutter.is_empty(place):
            return "files that git no longer knows as one of Parley's worktrees"
    elif ready and (work := _work(repository, member, ready)):
        return work
    tip = repository.tips.get(member.branch)
    if not ready and (commits := repository.unlanded(tip)):
        return f"{_not_landed(commits)}, on {member.branch}"
    if ready:
        worktrees.settle(place)
        (worktrees.own_directory(place) / _READY).unlink()
    else:
        _end_stragglers(place)
    kept = worktrees.remove(repository.root, place)
    if tip and repository.holders(member.branch) in ([], [place]):
        git(repository.root, "update-ref", "--no-deref", "-d", f"refs/heads/{member.branch}", tip)
    with suppress(OSError):
        clutter.remove_if_empty(place.parent)
    return f"work that is now only in {', '.join(kept)}" if kept else ""


def _work(repository: _Repository, member: Member, ready: _Ready) -> str:
    """In words. Empty if there is none."""
    place = Path(member.directory)
    found = worktrees.contents(repository.root, place)
    tips = {found.head, repository.tips.get(member.branch)} - {"(initial)"}
    commits = {commit for tip in tips for commit in repository.unlanded(tip)}
    edited = [p for p in found.changed if rescue.changed_at(place / p) != ready.made.get(p)]
    parts = [_not_landed(commits)] if commits else []
    if edited:
        parts.append(f"uncommitted changes to {named(edited, 3)}")
    if found.submodules_ahead:
        parts.append(f"unpushed commits in the submodule {named(found.submodules_ahead, 3)}")
    if astray := found.submodules_astray:
        parts.append(f"files in {named(astray, 3)}, which is no longer that submodule's checkout")
    return ", and ".join(parts)


def _not_landed(commits: Collection[str]) -> str:
    if len(commits) == 1:
        return "1 commit that has not landed"
    return f"{len(commits)} commits that have not landed"


def _missing(members: Sequence[Member]) -> list[Member]:
    return [each for each in members if each.worktree and not _ready(each)]


def _ready(member: Member) -> _Ready | None:
    place = Path(member.directory)
    if not place.is_dir() or clutter.is_empty(place):
        return None
    try:
        return record_formats.load(worktrees.own_directory(place) / _READY, _Ready, repair="")
    except ParleyError as error:
        if error.code == "newer_format":
            raise
        return _Ready()  # A damaged record still shows that an agent may have worked there.


def _processes(place: Path) -> Path:
    return worktrees.own_directory(place) / "processes"
