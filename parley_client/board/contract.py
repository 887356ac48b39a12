"""Contract version 2: the plan that a run seals, and every reason to refuse one."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from parley_client.board import schemas, scope
from parley_client.board.runnable import Runnable, check_name
from parley_client.board.schemas import TEXT, Invalid, list_of, quoted, record
from parley_client.board.settings import BOUNDS
from parley_client.errors import ParleyError
from parley_client.repo import commands, patterns
from parley_client.repo.commands import Command
from parley_client.repo.project_file import CHECK_NAME, ProjectFile

VERSION = 2
SCHEMA = record(
    version={"type": "integer", "enum": [VERSION]},
    task=TEXT,
    units=list_of(
        record(
            id=TEXT,
            goal=TEXT,
            scope=list_of(TEXT),
            after=list_of(TEXT),
            verify=list_of(TEXT),
            acceptance=list_of(TEXT),
            optional=["after"],
        )
    ),
    verify=list_of(TEXT),
)
# An id becomes part of file and role names, also where letter case is ignored.
_ID = r"[a-z0-9][a-z0-9_-]{0,39}"
# Every pair of patterns is compared; this keeps that to a few seconds at worst.
MAX_PATTERNS = 512


@attrs.frozen
class Unit:
    id: str
    goal: str
    scope: tuple[str, ...]
    after: tuple[str, ...]
    verify: tuple[str, ...]
    acceptance: tuple[str, ...]


@attrs.frozen
class Contract:
    version: int
    task: str
    units: tuple[Unit, ...]
    verify: tuple[str, ...]

    @property
    def ids(self) -> list[str]:
        return [unit.id for unit in self.units]

    @property
    def scope(self) -> list[str]:
        """Everything that the run may change."""
        return [pattern for unit in self.units for pattern in unit.scope]

    @property
    def commands(self) -> list[str]:
        """Every entry of a "verify", once."""
        texts = [*(text for unit in self.units for text in unit.verify), *self.verify]
        return list(dict.fromkeys(texts))

    def unit(self, unit_id: str) -> Unit:
        return self.units[self.ids.index(unit_id)]

    def before(self, unit_id: str) -> set[str]:
        """The units that it comes after, directly or not."""
        after = {unit.id: unit.after for unit in self.units}
        found: set[str] = set()
        pending = [unit_id]
        while pending:
            new = set(after.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def ordered(self) -> list[Unit]:
        """The units as written, except that none precedes one that it comes after."""
        done: dict[str, Unit] = {}
        for _ in self.units:
            unit = next(u for u in self.units if u.id not in done and done.keys() >= set(u.after))
            done[unit.id] = unit
        return list(done.values())

    def dump(self) -> bytes:
        """The canonical form, the same however the file was saved. `parse` reads it back."""
        return (json.dumps(attrs.asdict(self), indent=2, ensure_ascii=False) + "\n").encode()


def read(path: str | os.PathLike[str]) -> bytes:
    """A contract file's bytes, for `parse`; no more of them than it takes to refuse a huge one."""
    try:
        with open(path, "rb") as file:
            return file.read(schemas.MAX_BYTES + 1)
    except OSError as error:
        raise ParleyError("usage", f"Cannot read the contract {path}: {error.strerror}.") from error


def parse(
    document: object,
    *,
    task: str | None = None,
    max_units: int = BOUNDS["max_units"].high,
    project: Path | None = None,
    runnable: Runnable | None = None,
) -> Contract:
    """Validates JSON text or bytes, or parsed JSON. Raises `Invalid`, with every problem.

    With `task`, the contract must hold that very text. With `project`, scopes are also checked
    against the tree as it is now. With `runnable`, each command must be one that can start.
    """
    data = schemas.decode(document, "contract")
    problems = list(schemas.mismatches(data, SCHEMA))
    if isinstance(data, dict):
        contract = _salvage(data)
        found = list(_problems(contract, task, max_units, project))
        found += _start_problems(contract, runnable) if runnable else []
        # What is missing or of the wrong type has been reported; it is not also "empty".
        problems += [text for text in found if not (problems and text.endswith(" is empty"))]
    if problems:
        raise Invalid("contract", problems)
    return contract


def sealed(document: bytes) -> Contract:
    """One that a run has accepted. It stays valid, although a later Parley may refuse more."""
    return _salvage(json.loads(document))


def command(text: str, project_file: ProjectFile) -> Command:
    """What an entry of "verify" runs."""
    name = check_name(text)
    return project_file.checks[name] if name in project_file.checks else Command.of(text)


def _salvage(data: dict[str, Any]) -> Contract:
    """The well-formed parts, so that a slip in one place hides no problem in another."""

    def text(value: object) -> str:
        return value if isinstance(value, str) else ""

    def items(value: object) -> list[Any]:
        return value if isinstance(value, list) else []

    def texts(value: object) -> tuple[str, ...]:
        return tuple(item for item in items(value) if isinstance(item, str))

    lists = ("scope", "after", "verify", "acceptance")
    units = tuple(
        Unit(text(unit.get("id")), text(unit.get("goal")), *(texts(unit.get(key)) for key in lists))
        for unit in items(data.get("units"))
        if isinstance(unit, dict)
    )
    return Contract(VERSION, text(data.get("task")), units, texts(data.get("verify")))


def _problems(
    contract: Contract, task: str | None, max_units: int, project: Path | None
) -> Iterator[str]:
    if not contract.task.strip():
        yield "task is empty"
    elif task is not None and contract.task != task:
        pairs = enumerate(itertools.zip_longest(contract.task, task))
        at = next(place for place, (theirs, ours) in pairs if theirs != ours)
        yield (
            f"task must be the run's task exactly: from character {at + 1} it has "
            f"{quoted(contract.task[at:])} in place of {quoted(task[at:])}"
        )
    yield from _command_problems(contract.verify, "verify")
    if not contract.units:
        yield "units is empty"
    if len(contract.units) > max_units:
        yield f"there are {len(contract.units)} units, and `max_units` is {max_units}"
    if len(contract.scope) > MAX_PATTERNS:
        yield f"there are over {MAX_PATTERNS} scope patterns: use wildcards"
    if len(contract.scope) > MAX_PATTERNS or len(contract.units) > BOUNDS["max_units"].high:
        return
    for unit_id, count in Counter(contract.ids).items():
        if unit_id and count > 1:
            yield f"{count} units have the id {quoted(unit_id)}"
    for unit in contract.units:
        for problem in _unit_problems(unit, contract, project):
            yield f"unit {quoted(unit.id)}: {problem}"
    yield from _order_problems(contract)


def _unit_problems(unit: Unit, contract: Contract, project: Path | None) -> Iterator[str]:
    if not unit.id:
        yield "id is empty"
    elif not re.fullmatch(_ID, unit.id):
        yield "id must be up to 40 of a-z, 0-9, '-' and '_', starting with a letter or digit"
    if not unit.goal.strip():
        yield "goal is empty"
    if not unit.scope:
        yield "scope is empty"
    for pattern in unit.scope:
        if why := scope.problem(pattern) or (project and patterns.problem_in(project, pattern)):
            yield f"scope {quoted(pattern)} {why}"
    for other in unit.after:
        if other not in contract.ids:
            yield f"after names {quoted(other)}, which is no unit's id"
    yield from _command_problems(unit.verify, "verify")
    if not any(criterion.strip() for criterion in unit.acceptance):
        yield "acceptance is empty"


def _command_problems(texts: Sequence[str], where: str) -> Iterator[str]:
    if not texts:
        yield f"{where} is empty"
    for text in texts:
        if why := _refusal(text):
            yield f"{where}: {why}"


def _refusal(text: str) -> str | None:
    if (name := check_name(text)) is not None:
        whole = re.fullmatch(CHECK_NAME, name)
        return None if whole else f"{quoted(text)} must be check:NAME, with no space or argument"
    try:
        commands.parse(text)
    except ParleyError as error:
        return error.message
    return None


def _start_problems(contract: Contract, runnable: Runnable) -> list[str]:
    found = (runnable.problem(text) for text in contract.commands if not _refusal(text))
    return [f"verify: {why}" for why in dict.fromkeys(found) if why]


def _order_problems(contract: Contract) -> Iterator[str]:
    before = {unit_id: contract.before(unit_id) for unit_id in contract.ids}
    if looped := [quoted(unit_id) for unit_id in before if unit_id in before[unit_id]]:
        yield f"after makes a cycle through {', '.join(looped)}"
    usable = [(u.id, [p for p in u.scope if not scope.problem(p)]) for u in contract.units]
    for (one, mine), (other, theirs) in itertools.combinations(usable, 2):
        if one in before[other] or other in before[one]:
            continue
        if shared := patterns.overlap(mine, theirs):
            yield (
                f"units {quoted(one)} and {quoted(other)} overlap ({quoted(shared[0])} and "
                f"{quoted(shared[1])}): narrow a scope, or put one unit after the other"
            )
