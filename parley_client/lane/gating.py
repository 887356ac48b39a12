"""Runs a gate on one exact commit, in a warm worktree of the lane's own, and gives a receipt."""

import hashlib
import json
import os
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import attrs
import platformdirs

from parley_client.errors import ParleyError
from parley_client.lane import merging, skips
from parley_client.repo import (
    commands,
    process_trees,
    signals,
    worktrees,
)
from parley_client.repo.checks import Check, Checks, Unsound
from parley_client.repo.differences import changes
from parley_client.repo.git import git, line, names
from parley_client.text.lists import named

# Beyond a full release suite; a gate that takes longer is stuck, and holds up everyone.
_TIMEOUT = 2 * 3600
# Per stream and command, in the stored log.
_LOG_LIMIT = 4 * 1024 * 1024
# The end of the log, where runners sum up. It travels in a message.
_EXCERPT = 3000
# A change to one of these may change what `setup` installs.
_DEPENDENCIES = re.compile(
    r".*[.-]lock(b|file|\.\w+)?|(requirements|constraints).*\.(txt|in)|package\.json|go\.(mod|sum)"
    r"|(pyproject|Cargo)\.toml|setup\.(py|cfg)|Gemfile|Pipfile|pom\.xml|.*\.(gradle(\.kts)?|csproj)"
    r"|environment\.ya?ml|\.gitmodules|\.gitignore"
)


@attrs.frozen
class Receipt:
    commit: str
    tree: str
    commands: list[str]
    status: str
    """`passed`, `failed`, or `skipped` when there was no command to run."""
    exit_status: int | None = None
    skips: int | None = None
    """Tests that the runner says it skipped. None if it does not say."""
    log: str | None = None
    log_sha256: str | None = None
    seconds: float = 0.0
    problem: str = ""
    """Why it failed, in a clause."""
    excerpt: str = ""
    """The end of a failed gate's log."""

    @property
    def red(self) -> bool:
        return self.status == "failed"

    @property
    def verified(self) -> bool:
        return self.status == "passed"


def run(
    root: Path,
    state: Path,
    commit: str,
    gate: Sequence[str],
    setup: Sequence[str] = (),
    *,
    purpose: str = "land",
) -> Receipt:
    """Each `purpose` has its own worktree, for one caller at a time. `state` keeps the logs.

    A command that cannot start, a failed `setup` and a gate that edits tracked files are all red:
    gating bare main tells whether a delivery is to blame.
    """
    tree = merging.tree_of(root, commit)
    if not gate:
        return Receipt(commit, tree, [], "skipped")
    began = time.monotonic()
    work = _Worktree(root, state, purpose)
    work.switch(commit, setup)
    problem = work.set_up(commit, setup) or work.gate(gate) or work.tampering(commit)
    output = work.log
    digest = hashlib.sha256(output).hexdigest()
    log = state / "logs" / f"{digest}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(output)
    text = output.decode(errors="replace")
    return Receipt(
        commit=commit,
        tree=tree,
        commands=list(gate),
        status="failed" if problem else "passed",
        exit_status=work.exit_status,
        skips=skips.count(text),
        log=str(log),
        log_sha256=digest,
        seconds=round(time.monotonic() - began, 3),
        problem=problem,
        excerpt=text[-_EXCERPT:] if problem else "",
    )


def worktree(state: Path, purpose: str = "land") -> Path:
    """Outside the project, whose settings and dependencies a tool would find by looking up."""
    key = hashlib.sha256(os.fsencode(state.resolve())).hexdigest()[:16]
    return platformdirs.user_cache_path("parley").resolve() / "lane" / key / purpose


class _Worktree:
    """The gate's worktree, and what has been run in it. Each stage returns its problem, or ""."""

    def __init__(self, root: Path, state: Path, purpose: str) -> None:
        self._root = root
        self._place = worktree(state, purpose)
        self._processes = self._place.with_suffix(".processes")
        self._stamp = self._place.with_suffix(".json")
        self._checks = Checks(self._place, _TIMEOUT, self._processes, _LOG_LIMIT)
        self._unlogged = 0

    @property
    def log(self) -> bytes:
        return b"".join(
            os.fsencode(f"$ {check.text}\n") + check.done.stdout + check.done.stderr
            for check in self._checks.ran[self._unlogged :]
        )

    @property
    def exit_status(self) -> int | None:
        return self._checks.ran[-1].done.code if self._checks.ran else None

    def switch(self, commit: str, setup: Sequence[str]) -> None:
        place = self._place
        self._processes.mkdir(parents=True, exist_ok=True)
        process_trees.end_recorded(self._processes)  # A killed lane's gate may still be running.
        try:
            stamp = json.loads(self._stamp.read_bytes())
            if not (worktrees.is_ours(self._root, place) and (place / ".git").is_file()):
                raise FileNotFoundError
            git(place, "checkout", "-q", "--force", "--detach", commit)
            if stamp["setup"] != list(setup) or (setup and self._outdated(stamp, commit)):
                self._stamp.unlink()
                stamp["made"] = []
            spared = ["--exclude=/" + re.sub(r"([\\*?\[ ])", r"\\\1", p) for p in stamp["made"]]
            git(place, "clean", "-ffdq", *spared)
        except (OSError, ValueError, ParleyError):  # New, or left broken by a kill or a gate.
            self._stamp.unlink(missing_ok=True)
            worktrees.create(self._root, place, head=commit, tree=commit)

    def _outdated(self, stamp: dict[str, str], commit: str) -> bool:
        named = {os.path.normpath(word) for text in stamp["setup"] for word in commands.split(text)}
        return not merging.exists(self._root, stamp["commit"]) or any(
            each.path in named or _DEPENDENCIES.fullmatch(os.path.basename(each.path))
            for each in changes(self._root, stamp["commit"], commit)
        )

    def set_up(self, commit: str, setup: Sequence[str]) -> str:
        if self._stamp.exists():
            return ""
        if setup:
            if failed := signals.run(partial(self._checks.set_up, setup, with_credentials=True)):
                return f"setup {_failure(failed)}"
            if problem := self.tampering(commit, "setup"):
                return problem
        untracked = ("ls-files", "-z", "--others", "--exclude-standard", "--directory")
        made = names(git(self._place, *untracked)) if setup else []
        self._stamp.write_text(json.dumps({"commit": commit, "setup": [*setup], "made": made}))
        self._unlogged = len(self._checks.ran)  # A set-up that passed is no part of the evidence.
        return ""

    def gate(self, gate: Sequence[str]) -> str:
        checkout = next(iter(worktrees.listed(self._root)))
        verify = partial(self._checks.verify, gate, checkout=checkout, setup_option="setup")
        try:
            failed = signals.run(verify)
        except Unsound as error:
            return f"`{error.text}` could not start: {error}"
        return _failure(failed) if failed else ""

    def tampering(self, commit: str, who: str = "the gate") -> str:
        """A pass says nothing of the commit if other files than its own were tested."""
        if not (self._place / ".git").is_file():
            return f"{who} removed its worktree's .git"
        if line(git(self._place, "rev-parse", "HEAD")) != commit:
            return f"{who} moved HEAD"
        status = ("status", "--porcelain", "-z", "-uno", "--no-renames")
        listed = names(git(self._place, *status, env={"GIT_OPTIONAL_LOCKS": "1"}))
        edited = named([repr(entry[3:]) for entry in listed])
        return edited and f"{who} changed the tree: {edited}"


def _failure(check: Check) -> str:
    return check.failure if check.started else f"`{check.text}` could not start"
