"""A run in hand: what its steps read, and how each is claimed and recorded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

import trio
from attrs import Factory, define, evolve, frozen

from parley_client.board import contract
from parley_client.board.artifacts import Artifacts, encode, process_records
from parley_client.board.ledger import ROLES, Entry, Result, State
from parley_client.board.mirror import Mirror
from parley_client.board.settings import Settings
from parley_client.repo.checks import Checks
from parley_client.repo.project_file import ProjectFile
from parley_client.repo.snapshots import Snapshot
from parley_client.structuring import structure

T = TypeVar("T")

# A reason is a line of progress. The evidence has the whole of it.
_REASON_LENGTH = 1000
# Of each message. Advice is a note, and must not crowd the task out of a prompt.
_ADVICE_LENGTH = 8000
# The ledger is rewritten at each step, so what agents said must not swell it. The evidence has all.
_SAID_LENGTH = 4000
_MOST_REMARKS = 20


class Observer(Protocol):
    def opened(self, run: str, artifacts: str, channel: str) -> None: ...
    def cast(self, chosen: Settings) -> None: ...
    def update(self, state: State) -> None: ...
    def warn(self, text: str) -> None: ...
    def clear(self) -> None: ...


@frozen
class Brief:
    task: str
    project: str
    settings: Settings
    project_file: ProjectFile = Factory(ProjectFile)

    @staticmethod
    def of(artifacts: Artifacts, state: State) -> "Brief":
        """With the settings as the latest `resume` left them."""
        stored = artifacts.read_json(state.entries[0].evidence, "run.json")
        stored["settings"] |= state.settings
        return structure(stored, Brief, forbid_extra_keys=False)


class Ended(Exception):
    """The step has its result."""


@define
class Step:
    """A claimed step gathers here what will go on record, however it ends."""

    name: str
    unit: str
    claim: int
    entry: Entry
    evidence: dict[str, Any] = Factory(dict)
    files: dict[str, bytes] = Factory(dict)

    def end(self, result: Result, reason: str = "") -> NoReturn:
        self.entry.result, self.entry.reason = result, reason
        raise Ended

    def stop(self, words: str) -> NoReturn:
        """The worker says that it cannot go on. Asked again, it would say the same."""
        self.entry.said = words
        self.end("paused", f"The worker of unit {self.unit} stopped: {' '.join(words.split())}")


async def blocking(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """In a thread, so that other units go on."""
    return await trio.to_thread.run_sync(lambda: function(*args, **kwargs))


class Run:
    def __init__(self, artifacts: Artifacts, state: State, mirror: Mirror, observer: Observer):
        self.artifacts = artifacts
        self.state = state
        self.mirror = mirror
        self.observer = observer
        self.brief = Brief.of(artifacts, state)
        self.project = Path(self.brief.project)
        self.process_records = process_records(self.project)
        self.baseline = Snapshot.from_json(self.read(state.entries[0], "baseline.json"))

    @property
    def settings(self) -> Settings:
        return self.brief.settings

    def amend(self, settings: Settings) -> None:
        self.brief = evolve(self.brief, settings=settings)

    @property
    def contract(self) -> contract.Contract:
        return contract.sealed(self.artifacts.read(self._planned.evidence, "contract.json"))

    @property
    def _planned(self) -> Entry:
        return self.state.last("plan") or self.state.entries[0]

    def read(self, entry: Entry | None, suffix: str = ".json") -> Any:
        assert entry is not None, "the ledger's order puts that step before this one"
        return self.artifacts.read_json(entry.evidence, suffix)

    def anchors(self, *more: Entry | None) -> dict[str, str]:
        """The hashes of the task, the baseline, the contract, its approval, and `more`."""
        entries = (self.state.entries[0], self._planned, self.state.last("critique"), *more)
        return {name: sha for entry in entries if entry for name, sha in entry.evidence.items()}

    def advice(self, step: Step) -> list[str]:
        """What the operator sent to the step's role."""
        if step.unit:  # All of it, since units share the role and a worker may start afresh.
            messages = self.mirror.advice(ROLES[step.name], 0)[-_MOST_REMARKS:]
        else:
            messages = self.mirror.advice(ROLES[step.name], self.state.advice_seen)
            step.entry.advice_seen = max((message.seq for message in messages), default=0)
        step.evidence["advice"] = texts = [message.text[:_ADVICE_LENGTH] for message in messages]
        return texts

    def checks(self, directory: Path) -> Checks:
        timeout = self.settings.command_timeout
        return Checks(
            directory,
            timeout,
            self.process_records,
            scratch=self.artifacts.scratch,
            pass_variables=self.brief.project_file.pass_variables,
        )

    def claim(self, name: str, unit: str) -> Step:
        self.record(Entry(event="claim", step=name, unit=unit))
        claim = self.state.claims[unit]
        return Step(name, unit, claim, Entry(event="finish", step=name, unit=unit, claim=claim))

    def finish(self, step: Step) -> None:
        # The claim's number is in each name, so a repeated step never meets an earlier file.
        stem = "-".join(filter(None, [f"{step.claim:03}", step.name, step.unit]))
        entry = step.entry
        remarks = {"said": entry.said, "suggestions": entry.suggestions, "notes": entry.notes}
        report: dict[str, Any] = {"result": entry.result, "reason": entry.reason}
        report |= {key: value for key, value in remarks.items() if value} | step.evidence
        entry.evidence = self.artifacts.write(f"{stem}.json", encode(report))
        for name, data in step.files.items():
            entry.evidence |= self.artifacts.write(f"{stem}.{name}", data)
        entry.reason, entry.said = (
            _cut(entry.reason, _REASON_LENGTH),
            _cut(entry.said, _SAID_LENGTH),
        )
        entry.suggestions, entry.notes = _few(entry.suggestions), _few(entry.notes)
        self.record(entry)

    def record(self, entry: Entry) -> None:
        self.artifacts.record(self.state, entry)
        self.publish()

    def publish(self) -> None:
        self.mirror.catch_up(self.state)
        self.observer.update(self.state)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _few(remarks: list[str]) -> list[str]:
    kept = [_cut(remark, _REASON_LENGTH) for remark in remarks[:_MOST_REMARKS]]
    if more := len(remarks) - len(kept):
        kept.append(f"The step's evidence has {more} more.")
    return kept
