"""The rules of a run: entries in, state out. This file does no I/O.

    plan -> critique -> build -> integrate -> review -> good
     ^---------'          ^--- triage <-'--------'

    each unit, in build:  assign -> work -> gate -> (merge) -> done
                                      ^-------'

1. A step is claimed before it starts, and only the step that is due can be claimed.
2. A claim is finished once. Resuming voids the open ones; an unfinished step uses up no bound.
3. The state is nothing but the entries replayed, so no restart can reset a count.
4. Whatever the tables do not list is refused.
"""

from collections import Counter
from typing import Literal

from attrs import Factory, define, frozen

from parley_client.errors import ParleyError

Event = Literal["begin", "claim", "finish", "pause", "resume", "undo"]
# `crash`: a role gave no usable answer. `fatal`: no retry could make the run sound again.
Result = Literal["ok", "bad", "crash", "paused", "fatal"]

RUN_STEPS = {
    ("plan", "ok"): "critique",
    ("plan", "bad"): "plan",
    ("plan", "crash"): "plan",
    ("critique", "ok"): "build",
    ("critique", "bad"): "plan",
    ("critique", "crash"): "critique",
    ("integrate", "ok"): "review",
    ("integrate", "bad"): "triage",
    ("review", "ok"): "good",
    ("review", "bad"): "triage",
    ("review", "crash"): "review",
    ("triage", "ok"): "build",
    ("triage", "crash"): "triage",
}
UNIT_STEPS = {
    ("assign", "ok"): "work",
    ("work", "ok"): "gate",
    ("work", "bad"): "work",
    ("gate", "ok"): "merge",
    ("gate", "bad"): "work",
    ("merge", "ok"): "done",
}
ROLES = {
    "plan": "coordinator",
    "critique": "critic",
    "work": "worker",
    "review": "reviewer",
    "triage": "coordinator",
}
# One crash can be chance. Three in a row are not, and each is paid for.
MOST_CRASHES = 3


@frozen(kw_only=True)
class Terms:
    """What a run may do, fixed when it begins."""

    attempts: int
    revisions: int
    rounds: int
    worktrees: bool = False
    cost: float | None = None


@frozen(kw_only=True)
class Spending:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0
    """Those whose cost was not reported, and so is not in `cost`."""

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=self.cost + other.cost,
            unpriced_calls=self.unpriced_calls + other.unpriced_calls,
        )


@define(kw_only=True)
class Entry:
    """A step fills in its own as it goes. The ledger keeps a copy, which never changes."""

    event: Event
    at: str = ""
    step: str = ""
    unit: str = ""
    claim: int = 0
    """The place in the ledger of the claim that this finishes."""
    result: Result | None = None
    reason: str = ""
    evidence: dict[str, str] = Factory(dict)
    """File name to SHA-256."""
    tree: str = ""
    """What the step was about."""
    left: str = ""
    """The tree in the project, after a step that may have written there."""
    failure: str = ""
    """Equal for two failures that are the same."""
    units: dict[str, list[str]] = Factory(dict)
    """A contract's units and all that each comes after; for a triage, the units to repair."""
    thread: str = ""
    advice_seen: int = 0
    spent: Spending | None = None
    terms: Terms | None = None


@define
class UnitState:
    after: list[str]
    step: str = "assign"
    base: str = ""
    """The run's tree when the unit became ready, however long it then waits for a worker."""
    failures: int = 0
    thread: str = ""


class State:
    def __init__(self, begin: Entry) -> None:
        if begin.event != "begin" or begin.terms is None:
            raise _refused("it has no beginning")
        self.entries = [begin]
        self.terms = begin.terms
        self.ready_made = bool(begin.units)
        self.step = "critique" if self.ready_made else "plan"
        self.units = {name: UnitState(after) for name, after in begin.units.items()}
        self.tree = begin.tree
        """The baseline, and every unit that has passed."""
        self.left = begin.tree
        """What the run last left in the project, work that has not passed included."""
        self.writer = ""
        """The unit that may have changed the project since then. This outlives a crash."""
        self.claims: dict[str, int] = {}
        """The open ones, by unit. The run's own is under the empty name."""
        self.reason = ""
        self.paused = False
        self.undone = False
        self.revisions = 0
        self.round = 1
        self.crashes = 0
        self.advice_seen = 0
        self.spent: dict[str, Spending] = {}
        self._failures: Counter[tuple[str, ...]] = Counter()

    @property
    def ended(self) -> bool:
        return self.step in ("good", "blocked") or self.undone

    @property
    def cost(self) -> float:
        return sum(spending.cost for spending in self.spent.values())

    def due(self) -> list[tuple[str, str]]:
        """The steps that may be claimed now, each with its unit."""
        if self.ended or self.paused:
            return []
        if self.step != "build":
            return [] if self.claims else [(self.step, "")]
        ready = [(unit.step, name) for name, unit in self._ready().items()]
        ready.sort(key=lambda each: each[0] == "assign")  # What has begun goes first.
        if not self.terms.worktrees:  # So each change in the shared tree has one author.
            del ready[1:]
        return [
            (step, name)
            for step, name in ready
            if name not in self.claims and (step != "merge" or self.writer in ("", name))
        ]

    def _ready(self) -> dict[str, UnitState]:
        done = {name for name, unit in self.units.items() if unit.step == "done"}
        return {n: u for n, u in self.units.items() if n not in done and done >= set(u.after)}

    def last(self, *steps: str, unit: str = "", result: Result = "ok") -> Entry | None:
        """The latest of `steps` to finish with `result`."""
        found = (e for e in reversed(self.entries) if e.step in steps and e.unit == unit)
        return next((entry for entry in found if entry.result == result), None)

    def apply(self, entry: Entry) -> None:
        """Take the next entry, or raise and stay as it was."""
        match entry.event:
            case "claim" if (entry.step, entry.unit) in self.due():
                self.claims[entry.unit] = len(self.entries)
                if entry.step == ("merge" if self.terms.worktrees else "work"):
                    self.writer = entry.unit
            case "finish" if self._is_claimed(entry):
                self._finish(entry)
            case "pause" if not self.ended:
                self.paused, self.reason = True, entry.reason
            case "resume" if not self.ended:
                self._void_claims()
                self.paused, self.reason = False, ""
            case "undo":
                self.undone = True
            case _:
                raise _refused(" ".join(f"{entry.event} {entry.step} {entry.unit}".split()))
        if entry.left:
            self.left = entry.left
            if (entry.step, entry.result) != ("merge", "paused"):
                self.writer = ""
        for unit in self._ready().values():
            unit.base = unit.base or self.tree
        self.entries.append(entry)

    def _void_claims(self) -> None:
        for claim in self.claims.values():  # A call that was cut short still cost something.
            self._charge(self.entries[claim].step, Spending(calls=1, unpriced_calls=1))
        self.claims = {}

    def _charge(self, step: str, spent: Spending | None) -> None:
        if spent and (role := ROLES.get(step)):
            self.spent[role] = self.spent.get(role, Spending()) + spent

    def _is_claimed(self, entry: Entry) -> bool:
        is_open = self.claims.get(entry.unit) == entry.claim
        return is_open and self.entries[entry.claim].step == entry.step

    def _finish(self, entry: Entry) -> None:
        table = UNIT_STEPS if entry.unit else RUN_STEPS
        following = table.get((entry.step, entry.result or ""), "")
        if not following and entry.result not in ("paused", "fatal"):
            raise _refused(f"{entry.step} ending {entry.result}")
        if following in ("review", "good") and entry.tree != self.tree:
            raise _refused(f"{entry.step} of another tree")
        is_repair = (entry.step, entry.result) == ("triage", "ok")
        if is_repair and not (entry.units and entry.units.keys() <= self.units.keys()):
            raise _refused("a repair outside the contract")
        del self.claims[entry.unit]
        self._charge(entry.step, entry.spent)
        if entry.step == "work" and (entry.thread or entry.result == "bad"):
            self.units[entry.unit].thread = entry.thread
        if self.ended:  # A parallel step that finished late: only its cost counts.
            return
        if entry.result == "fatal":
            self._block(entry.reason)
        elif entry.result == "paused":
            self.paused, self.reason = True, entry.reason
        elif exhausted := self._count(entry):
            self._block(f"{exhausted}: {entry.reason}")
        elif entry.unit:
            self._move_unit(entry, following)
        else:
            self._move_run(entry, following)
        limit = self.terms.cost
        if limit is not None and not self.ended and self.cost >= limit:
            self._block(f"The run has cost ${self.cost:.2f}, and `max_cost` is ${limit:.2f}")

    def _count(self, entry: Entry) -> str:
        """Charge a failure to its bound. Says which bound, if that was the last of it."""
        self.crashes = self.crashes + 1 if entry.result == "crash" else 0
        if self.crashes == MOST_CRASHES:
            return f"The {ROLES[entry.step]} gave no usable answer {MOST_CRASHES} times"
        if entry.result != "bad":
            return ""
        if entry.unit:
            self.units[entry.unit].failures += 1
        if entry.failure:
            key = (entry.step, entry.unit, entry.tree, entry.failure)
            self._failures[key] += 1
            if self._failures[key] == 2:
                return f"The same failure on the same tree twice ({entry.unit or entry.step})"
        if entry.unit:
            if self.units[entry.unit].failures == self.terms.attempts:
                return f"Unit {entry.unit} used all its attempts ({self.terms.attempts})"
            return ""
        if entry.step in ("plan", "critique"):
            if self.ready_made:  # It is the user's, and nobody else may revise it.
                return "The critic rejected the contract"
            if self.revisions == self.terms.revisions:
                return f"No plan was approved within the plan revisions ({self.terms.revisions})"
            self.revisions += 1
            return ""
        if self.round == self.terms.rounds:
            return f"The run used all its rounds ({self.round})"
        return ""

    def _move_unit(self, entry: Entry, following: str) -> None:
        if following == "merge" and not self.terms.worktrees:
            following = "done"
        self.units[entry.unit].step = following
        if following == "done":
            self.tree = entry.tree
        if all(unit.step == "done" for unit in self.units.values()):
            self.step = "integrate"

    def _move_run(self, entry: Entry, following: str) -> None:
        self.step = following
        if entry.result != "crash":
            self.advice_seen = max(self.advice_seen, entry.advice_seen)
        if following == "good":
            self.reason = entry.reason
        elif (entry.step, entry.result) == ("plan", "ok"):
            self.units = {name: UnitState(after) for name, after in entry.units.items()}
        elif (entry.step, entry.result) == ("triage", "ok"):
            self.round += 1
            for name in entry.units:
                self.units[name] = UnitState(self.units[name].after, thread=self.units[name].thread)

    def _block(self, reason: str) -> None:
        self.step, self.reason, self.paused = "blocked", reason, False


def replay(entries: list[Entry]) -> State:
    if not entries:
        raise _refused("it has no beginning")
    state = State(entries[0])
    for entry in entries[1:]:
        state.apply(entry)
    return state


def _refused(what: str) -> ParleyError:
    return ParleyError("ledger_refused", f"The ledger does not allow this: {what}.")
