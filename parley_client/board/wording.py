"""A ledger entry in words: the same for progress, `board show` and the channel."""

from parley_client.board.ledger import ROLES, Entry
from parley_client.board.settings import SEATS
from parley_client.text.command_lines import flag
from parley_client.text.lists import named

AGENTS_AND_MODELS = [f"{seat}_{what}" for seat in SEATS for what in ("agent", "model")]
# The settings that a reason may name. No other word is replaced, since reasons also quote agents.
_SETTINGS = (
    *("max_cost", "max_tokens", "max_units", "command_timeout", "role_timeout", "worktree_setup"),
    *AGENTS_AND_MODELS,
)

DOING = {
    "plan": "planning",
    "critique": "checking the plan",
    "baseline": "checking the baseline",
    "assign": "taking a checkpoint",
    "work": "building",
    "gate": "at the gate",
    "merge": "merging",
    "integrate": "gating the whole tree",
    "review": "reviewing",
    "triage": "assigning repairs",
}
_DONE = {
    ("plan", "ok"): "plan ready",
    ("plan", "bad"): "plan invalid",
    ("critique", "ok"): "critic: GOOD",
    ("critique", "bad"): "critic: BAD",
    ("baseline", "ok"): "baseline checked",
    ("assign", "ok"): "assigned",
    ("work", "ok"): "built",
    ("work", "bad"): "worker failed",
    ("gate", "ok"): "gate green",
    ("gate", "bad"): "gate red",
    ("merge", "ok"): "merged",
    ("integrate", "ok"): "final gate green",
    ("integrate", "bad"): "final gate red",
    ("review", "ok"): "review: GOOD",
    ("review", "bad"): "review: BAD",
    ("triage", "ok"): "repairs assigned",
}
_EVENTS = {
    "begin": "started",
    "pause": "paused",
    "resume": "resumed",
    "undo": "undone",
}


def describe(entry: Entry) -> str:
    """It may quote agents and file names, so escape it before showing it."""
    if entry.event == "claim":
        what = DOING[entry.step]
    elif entry.event != "finish":
        what = _EVENTS[entry.event]
    elif entry.result == "crash":
        what = f"{ROLES[entry.step]} failed"
    else:
        stopped = f"{'paused' if entry.result == 'paused' else 'stopped'} at {entry.step}"
        what = _DONE.get((entry.step, entry.result or ""), stopped)
    return ": ".join(filter(None, [entry.unit, what, with_flags(entry.reason)]))


def lines(entry: Entry) -> list[str]:
    """`describe`, and under it what else the user must hear."""
    found = [describe(entry)]
    if entry.said and entry.result != "paused":  # A pause has these words in its reason.
        found.append(f"  the worker said: {' '.join(entry.said.split())}")
    return found + [f"  note: {with_flags(note)}" for note in entry.notes]


def amendment(setting: str, old: object, new: object) -> str:
    """What a `resume` changed."""
    if isinstance(old, list) and isinstance(new, list):
        return f"checks may write {named([each for each in new if each not in old])}"
    return f"{flag(setting)} {new}" + ("" if old is None else f" (was {old})")


def with_flags(reason: str) -> str:
    """For a person, who chose the run's settings as flags, whichever command now shows it."""
    for name in _SETTINGS:
        reason = reason.replace(f"`{name}`", flag(name))
    return reason
