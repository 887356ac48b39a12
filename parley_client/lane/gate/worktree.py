"""The gate's worktree, which is kept between runs so that builds stay warm.

Each run checks the commit out there, and deletes the untracked files that `setup` did not make. A
stamp beside the worktree says what `setup` last ran on, so it runs again only when dependencies may
have changed. A worktree in any doubt is made anew. Afterwards, HEAD and the tracked files must
still be the commit's, or the pass would say nothing of it.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import attrs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.lane.gate import logs
from parley_client.lane.git import merges
from parley_client.repo import (
    places,
    preparation,
    process_trees,
    python_environment,
    rescue,
    signals,
    worktrees,
)
from parley_client.repo.checks import Check, Checks, Unsound
from parley_client.repo.commands import Command
from parley_client.repo.differences import changes
from parley_client.repo.git import GITLINK
from parley_client.repo.project_file import ProjectFile
from parley_client.text.lists import named

# Beyond a full release suite; a gate that takes longer is stuck, and holds up everyone.
_TIMEOUT = 2 * 3600
# Per stream and command, in the stored log.
_LOG_LIMIT = 4 * 1024 * 1024
# A change to one of these may change what `setup` installs.
_DEPENDENCIES = re.compile(
    r".*[.-]lock(b|file|\.\w+)?|(requirements|constraints).*\.(txt|in)|package\.json|go\.(mod|sum)"
    r"|(pyproject|Cargo)\.toml|setup\.(py|cfg)|Gemfile|Pipfile|pom\.xml|.*\.(gradle(\.kts)?|csproj)"
    r"|environment\.ya?ml|\.gitmodules|\.gitignore"
)


def _place(state: Path, purpose: str) -> Path:
    """Outside the project, whose settings and dependencies a tool would find by looking up."""
    key = hashlib.sha256(os.fsencode(state.resolve())).hexdigest()[:16]
    return places.prepared("lane") / key / purpose


@attrs.define
class _Stamp:
    """The last set-up that passed."""

    commit: str
    setup: list[str]
    made: list[str]
    """The untracked paths that it left."""


class Worktree:
    """The gate's worktree, and what has been run in it. Each stage returns its problem, or ""."""

    def __init__(
        self,
        root: Path,
        state: Path,
        purpose: str,
        setup: list[Command],
        project: ProjectFile,
        withheld: Sequence[str],
    ) -> None:
        self._root, self._setup, self._copy = root, setup, project.copy
        self._texts = [each.text if each.literal else str(each) for each in setup]
        self._checkout = next(iter(worktrees.listed(root)))
        self.place = _place(state, purpose)
        self._processes = self.place.with_suffix(".processes")
        self._stamp = self.place.with_suffix(".json")
        # It goes when the worktree is made anew, and a release's worktree has none.
        self._stamped = worktrees.own_directory(self.place) / "stamped"
        self._checks = Checks(
            self.place,
            _TIMEOUT,
            self._processes,
            _LOG_LIMIT,
            pass_variables=project.pass_variables,
            withheld=withheld,
        )
        self._unlogged = 0

    @property
    def log(self) -> bytes:
        return logs.of(self._checks.ran[self._unlogged :])

    @property
    def exit_status(self) -> int | None:
        return self._checks.ran[-1].done.code if self._checks.ran else None

    def switch(self, commit: str) -> list[str]:
        """Returns the refs of the work that it kept."""
        place, kept = self.place, []
        released = places.usual("lane") / place.parent.name / place.name
        if released != place and released.exists():
            process_trees.end_recorded(released.with_suffix(".processes"))
            with suppress(ParleyError):  # It is in nobody's way.
                kept = worktrees.remove(self._root, released)
        self._processes.mkdir(parents=True, exist_ok=True)
        process_trees.end_recorded(self._processes)  # A killed lane's gate may still be running.
        stamp = self._read_stamp()
        if stamp and stamp.commit != commit and python_environment.holds_a_copy(place):
            stamp = None  # The gate would test the earlier commit's code.
        # What another set-up left, such as a link to the user's files, could mislead this one.
        if not stamp or stamp.setup != self._texts or not self._stamped.exists():
            self._stamp.unlink(missing_ok=True)
            return kept + worktrees.create(self._root, place, head=commit, tree=commit)
        if self._setup and self._outdated(stamp, commit):
            self._stamp.unlink()
            stamp.made = []
        kept += worktrees.switch(self._root, place, commit, spared=stamp.made)
        if not self._stamped.exists():
            self._stamp.unlink(missing_ok=True)
        return kept

    def _read_stamp(self) -> _Stamp | None:
        try:
            return record_formats.load(self._stamp, _Stamp, repair="")
        except ParleyError as error:
            if error.code == "newer_format":
                raise
            return None

    def _outdated(self, stamp: _Stamp, commit: str) -> bool:
        named = {
            os.path.normpath(os.path.join(each.directory, word))
            for each in self._setup
            for word in each.words or re.split(r"[\s;&|<>()'\"]+", each.text)
        }
        return not merges.exists(self._root, stamp.commit) or any(
            each.path in named
            or _DEPENDENCIES.fullmatch(os.path.basename(each.path))
            or each.new_mode == GITLINK
            for each in changes(self._root, stamp.commit, commit)
        )

    def prepare(self, commit: str) -> str:
        warm = self._stamp.exists()
        try:
            failed = signals.run(
                partial(
                    preparation.prepare,
                    self._checks,
                    checkout=self._checkout,
                    setup=self._setup,
                    copy=self._copy,
                    warm=warm,
                )
            )
        except ParleyError as error:
            self._stamp.unlink(missing_ok=True)
            return unprepared(error)
        if failed:
            return f"setup {failure(failed)}"
        if warm:
            return ""
        if self._setup and (problem := tampering(self.place, commit, "setup")):
            return problem
        made = worktrees.untracked(self.place) if self._setup else []
        stamp = _Stamp(commit, self._texts, made)
        self._stamp.write_bytes(record_formats.encode(attrs.asdict(stamp)))
        self._stamped.touch()
        self._unlogged = len(self._checks.ran)  # A set-up that passed is no part of the evidence.
        return ""

    def gate(self, gate: Sequence[str | Command]) -> str:
        return verify(self._checks, gate, self._checkout)

    def settle(self) -> None:
        worktrees.settle(self.place)


def verify(checks: Checks, commands: Sequence[str | Command], checkout: Path) -> str:
    """Why the first of them to fail did so, or ""."""
    try:
        failed = signals.run(
            partial(checks.verify, commands, checkout=checkout, setup_option="setup")
        )
    except Unsound as error:
        return f"`{error.text}` could not start: {error}"
    return failure(failed) if failed else ""


def tampering(place: Path, commit: str, who: str = "the gate") -> str:
    """A pass says nothing of the commit if other files than its own were tested."""
    if not (place / ".git").is_file():
        return f"{who} removed its worktree's .git"
    options = ("-uno", "--ignore-submodules=untracked")
    head, paths = rescue.status(place, {"GIT_OPTIONAL_LOCKS": "1"}, *options)
    if head != commit:
        return f"{who} moved HEAD"
    edited = named([*map(repr, paths)])
    return edited and f"{who} changed the tree: {edited}"


def unprepared(error: ParleyError) -> str:
    return f"its worktree could not be prepared: {error.message.removesuffix('.')}"


def failure(check: Check) -> str:
    if check.started:
        return check.failure
    return f"`{check.text}` could not start" + (check.obstacle and f": {check.obstacle}")
