"""A ledger entry in words: the same for progress, `board show` and the channel."""

from parley_client.board.ledger import ROLES, Entry

DOING = {
    "plan": "planning",
    "critique": "checking the plan",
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
    return ": ".join(filter(None, [entry.unit, what, entry.reason]))
