"""What the critic, the reviewer and the coordinator (about blockers) answer.

We check each answer ourselves. One that is missing, malformed or at odds with itself raises
`Invalid`, and so is never GOOD.
"""

from collections.abc import Collection, Sequence

import attrs

from parley_client.board import schemas
from parley_client.board.schemas import TEXT, Invalid, list_of, quoted, record

SCHEMA = record(
    verdict={"type": "string", "enum": ["GOOD", "BAD"]},
    blockers=list_of(record(unit=TEXT, path=TEXT, problem=TEXT)),
    suggestions=list_of(TEXT),
)
REPAIRS_SCHEMA = record(
    repairs=list_of(
        record(blocker={"type": "integer"}, unit=TEXT, advice=TEXT, optional=["advice"])
    )
)


@attrs.frozen
class Blocker:
    """`unit` and `path` are the judge's pointers, and may be empty."""

    unit: str
    path: str
    problem: str


@attrs.frozen
class Verdict:
    """`attrs.asdict` gives the answer back."""

    verdict: str
    blockers: tuple[Blocker, ...]
    suggestions: tuple[str, ...]

    @property
    def good(self) -> bool:
        return self.verdict == "GOOD"


@attrs.frozen
class Repair:
    """A blocker given to a sealed unit. An empty `unit` says that none of them can fix it."""

    unit: str
    blocker: Blocker
    advice: str = ""


def parse(answer: object) -> Verdict:
    """`answer` is JSON text or bytes, or already parsed."""
    data = schemas.decode(answer, "verdict")
    if problems := list(schemas.mismatches(data, SCHEMA)):
        raise Invalid("verdict", problems)
    blockers = tuple(Blocker(**blocker) for blocker in data["blockers"])
    verdict = Verdict(data["verdict"], blockers, tuple(data["suggestions"]))
    if verdict.good == bool(blockers):
        problems.append("it is GOOD but has blockers" if blockers else "it is BAD with no blocker")
    problems += (
        f"blockers[{index}] names no problem"
        for index, blocker in enumerate(blockers)
        if not blocker.problem.strip()
    )
    if problems:
        raise Invalid("verdict", problems)
    return verdict


def parse_repairs(
    answer: object, blockers: Sequence[Blocker], unit_ids: Collection[str]
) -> list[Repair]:
    """The coordinator's answer to `prompts.assign`. It may drop no blocker and invent no unit."""
    data = schemas.decode(answer, "assignment")
    if problems := list(schemas.mismatches(data, REPAIRS_SCHEMA)):
        raise Invalid("assignment", problems)
    rows = data["repairs"]
    numbers = range(1, len(blockers) + 1)
    for row in rows:
        if row["blocker"] not in numbers:
            problems.append(f"there is no blocker {row['blocker']}")
        if row["unit"] and row["unit"] not in unit_ids:
            problems.append(f"the sealed contract has no unit {quoted(row['unit'])}")
    assigned = {row["blocker"] for row in rows}
    problems += (f"blocker {number} is left out" for number in numbers if number not in assigned)
    if problems:
        raise Invalid("assignment", problems)
    return [Repair(r["unit"], blockers[r["blocker"] - 1], r.get("advice", "")) for r in rows]
