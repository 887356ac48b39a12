"""The rules of a run: entries in, state out. This file does no I/O.

    plan -> critique -> baseline -> build -> integrate -> review -> good
     ^---------'                      ^--- triage <-'--------'

    each unit, in build:  assign -> work -> gate -> (merge) -> done
                                      ^-------'

1. A step is claimed before it starts, and only the step that is due can be claimed.
2. A claim is finished once. Resuming voids the open ones; an unfinished step uses up no bound.
3. The state is nothing but the entries replayed, so no restart can reset a count.
4. A pause waits for any `resume`. A bound that ran out holds the run where it was, until a `resume`
   raises that bound. A `fatal` result and `undo` are final.
5. Whatever the tables do not list is refused.
"""

from collections import Counter
from typing import Any, Literal

from attrs import Factory, define, frozen

from parley_client.errors import ParleyError

Event = Literal["begin", "claim", "finish", "pause", "resume", "undo"]
# `crash`: a role gave no usable answer. `fatal`: no retry could make the run sound again.
Result = Literal["ok", "bad", "crash", "paused", "fatal"]
# The fields of `Terms` that can run out.
Bound = Literal["attempts", "revisions", "rounds", "cost", "tokens"]

RUN_STEPS = {
    ("plan", "ok"): "critique",
    ("plan", "bad"): "plan",
    ("plan", "crash"): "plan",
    ("critique", "ok"): "baseline",
    ("critique", "bad"): "plan",
    ("critique", "crash"): "critique",
    ("baseline", "ok"): "build",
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
    """What a run may do. Only a `resume` changes its bounds."""

    attempts: int
    revisions: int
    rounds: int
    worktrees: bool = False
    cost: float | None = None
    tokens: int | None = None
    """Of the calls that report no cost."""
    version: int = 1
    """The format in which the run began. In 1 there is no `baseline`, and crashes end the run."""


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
    settings: dict[str, Any] = Factory(dict)
    """Those that a `resume` changed, with their new values."""
    said: str = ""
    """Why a worker stopped, in its own words."""
    suggestions: list[str] = Factory(list)
    """A critic's or a reviewer's."""
    notes: list[str] = Factory(list)
    """What the user must hear of, however the step ends."""
    outputs: list[str] = Factory(list)
    """Files that a check wrote, for which the step paused. The user may declare them."""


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
        self.bound: Bound | None = None
        """The one that blocks the run. If none does, BLOCKED is final."""
        self.blocks = 0
        """How often the run has been blocked."""
        self.settings: dict[str, Any] = {}
        """All that a `resume` changed."""
        self.undone = False
        self.revisions = 0
        self.round = 1
        self.crashes = 0
        self.advice_seen = 0
        self.spent: dict[str, Spending] = {}
        self.unpriced_tokens = 0
        self._failures: Counter[tuple[str, ...]] = Counter()
        self._blocked_at = ""
        self._last_straw: Entry | None = None
        """The failure that used up the bound. It is counted, but has not moved the run on."""
        self._late: list[Entry] = []
        """Parallel steps that finished after the block, and are not yet counted."""

    @property
    def ended(self) -> bool:
        return self.step in ("good", "blocked") or self.undone

    @property
    def cost(self) -> float:
        return sum(spending.cost for spending in self.spent.values())

    def shortfall(self, terms: Terms) -> list[Bound]:
        """The bounds that are too low in `terms` for the run to go on."""
        short: list[Bound] = []
        for bound in ("attempts", "revisions", "rounds"):
            if getattr(terms, bound) < getattr(self.terms, bound) + (bound == self.bound):
                short.append(bound)
        if terms.cost is not None and self.cost >= terms.cost:
            short.append("cost")
        if terms.tokens is not None and self.unpriced_tokens >= terms.tokens:
            short.append("tokens")
        return short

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
                self._pause(entry.reason)
            case "resume" if self._may_resume(entry.terms or self.terms):
                self._resume(entry)
            case "undo":
                self.undone, self.bound = True, None
            case _:
                raise _refused(" ".join(f"{entry.event} {entry.step} {entry.unit}".split()))
        if entry.left:
            self.left = entry.left
            if (entry.step, entry.result) != ("merge", "paused"):
                self.writer = ""
        for unit in self._ready().values():
            unit.base = unit.base or self.tree
        self.entries.append(entry)

    def _may_resume(self, terms: Terms) -> bool:
        is_alike = (terms.worktrees, terms.version) == (self.terms.worktrees, self.terms.version)
        return is_alike and (not self.ended or bool(self.bound)) and not self.shortfall(terms)

    def _resume(self, entry: Entry) -> None:
        self._void_claims()
        self.terms = entry.terms or self.terms
        self.settings |= entry.settings
        if self.bound:
            self.step, self.bound = self._blocked_at, None
            last_straw, late = self._last_straw, self._late
            self._last_straw, self._late = None, []
            if last_straw:
                self._move(last_straw)
            for finished in late:
                self._follow(finished)
        if not self.ended:
            self.paused, self.reason = False, ""

    def _void_claims(self) -> None:
        for claim in self.claims.values():  # A call that was cut short still cost something.
            self._charge(self.entries[claim].step, Spending(calls=1, unpriced_calls=1))
        self.claims = {}

    def _charge(self, step: str, spent: Spending | None) -> None:
        if spent and (role := ROLES.get(step)):
            self.spent[role] = self.spent.get(role, Spending()) + spent
            if spent.unpriced_calls:
                self.unpriced_tokens += spent.input_tokens + spent.output_tokens

    def _is_claimed(self, entry: Entry) -> bool:
        is_open = self.claims.get(entry.unit) == entry.claim
        return is_open and self.entries[entry.claim].step == entry.step

    def _finish(self, entry: Entry) -> None:
        following = _following(entry)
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
        self._follow(entry)
        if not self.ended:
            self._check_spending()

    def _follow(self, entry: Entry) -> None:
        if self.ended and not self.bound:  # A parallel step finished late: only its cost counts.
            return
        if entry.result == "fatal":
            self._block(entry.reason)
        elif self.bound:
            self._late.append(entry)
        elif entry.result == "paused":
            self._pause(entry.reason)
        elif entry.result == "crash":
            self._crash(entry)
        else:
            self.crashes = 0
            if entry.result == "bad" and (exhausted := self._count(entry)):
                self._block(f"{exhausted}: {entry.reason}", self._bound_on(entry))
                self._last_straw = entry
            else:
                self._move(entry)

    def _crash(self, entry: Entry) -> None:
        self.crashes += 1
        if self.crashes == MOST_CRASHES:
            self.crashes = 0
            what = f"The {ROLES[entry.step]} gave no usable answer {MOST_CRASHES} times"
            stop = self._block if self.terms.version == 1 else self._pause
            stop(f"{what}: {entry.reason}")

    def _check_spending(self) -> None:
        short, terms = self.shortfall(self.terms), self.terms
        if "cost" in short:
            limit = f"`max_cost` is ${terms.cost:.2f}"
            self._block(f"The run has cost ${self.cost:.2f}, and {limit}", "cost")
        elif "tokens" in short:
            used = f"Calls that report no cost have used {self.unpriced_tokens:,} tokens"
            self._block(f"{used}, and `max_tokens` is {terms.tokens:,}", "tokens")

    def _count(self, entry: Entry) -> str:
        """Charge a failure to its bound. Says which bound, if that was the last of it."""
        if entry.unit:
            self.units[entry.unit].failures += 1
        if entry.failure:
            key = (entry.step, entry.unit, entry.tree, entry.failure)
            self._failures[key] += 1
            if (times := self._failures[key]) > 1:  # What is left of the bound would go in vain.
                often = "twice" if times == 2 else f"{times} times"
                return f"The same failure on the same tree {often} ({entry.unit or entry.step})"
        match self._bound_on(entry):
            case None:
                return "The critic rejected the contract"
            case "attempts" if self.units[entry.unit].failures == self.terms.attempts:
                return f"Unit {entry.unit} used all its attempts ({self.terms.attempts})"
            case "revisions" if self.revisions == self.terms.revisions:
                return f"No plan was approved within the plan revisions ({self.terms.revisions})"
            case "rounds" if self.round == self.terms.rounds:
                return f"The run used all its rounds ({self.round})"
        return ""

    def _bound_on(self, failed: Entry) -> Bound | None:
        """The one that another try would use. Nobody may revise the user's own contract."""
        if failed.step in ("plan", "critique"):
            return None if self.ready_made else "revisions"
        return "attempts" if failed.unit else "rounds"

    def _move(self, entry: Entry) -> None:
        move = self._move_unit if entry.unit else self._move_run
        move(entry, _following(entry))

    def _move_unit(self, entry: Entry, following: str) -> None:
        if following == "merge" and not self.terms.worktrees:
            following = "done"
        self.units[entry.unit].step = following
        if following == "done":
            self.tree = entry.tree
        if all(unit.step == "done" for unit in self.units.values()):
            self.step = "integrate"

    def _move_run(self, entry: Entry, following: str) -> None:
        self.step = "build" if following == "baseline" and self.terms.version == 1 else following
        self.advice_seen = max(self.advice_seen, entry.advice_seen)
        if following == "good":
            self.reason = entry.reason
        elif following == "plan":
            self.revisions += 1
        elif (entry.step, entry.result) == ("plan", "ok"):
            self.units = {name: UnitState(after) for name, after in entry.units.items()}
        elif (entry.step, entry.result) == ("triage", "ok"):
            self.round += 1
            for name in entry.units:
                self.units[name] = UnitState(self.units[name].after, thread=self.units[name].thread)

    def _pause(self, reason: str) -> None:
        """Parallel units may each have a cause, and the user must mend them all."""
        if not self.paused:
            self.paused, self.reason = True, reason
        elif reason not in self.reason:
            self.reason += f"; {reason}"

    def _block(self, reason: str, bound: Bound | None = None) -> None:
        if self.terms.version == 1 and self.terms.worktrees:
            bound = None  # The release removed the worktrees of a blocked run.
        self.blocks += 1
        self._blocked_at, self.bound = self.step, bound
        self.step, self.reason, self.paused = "blocked", reason, False


def _following(entry: Entry) -> str:
    table = UNIT_STEPS if entry.unit else RUN_STEPS
    return table.get((entry.step, entry.result or ""), "")


def replay(entries: list[Entry]) -> State:
    if not entries:
        raise _refused("it has no beginning")
    state = State(entries[0])
    for entry in entries[1:]:
        state.apply(entry)
    return state


def _refused(what: str) -> ParleyError:
    return ParleyError("ledger_refused", f"The ledger does not allow this: {what}.")
