"""Between a run's settings and the ledger's terms: which is which bound, and how to raise it."""

import math
from typing import Any

import attrs

from parley_client.board.ledger import Bound, State, Terms
from parley_client.board.settings import BOUNDS, Settings

SETTING: dict[Bound, str] = {
    "attempts": "max_worker_attempts",
    "revisions": "max_plan_revisions",
    "rounds": "max_rounds",
    "cost": "max_cost",
    "tokens": "max_tokens",
}


def terms(chosen: Settings, version: int) -> Terms:
    limits: dict[str, Any] = {bound: getattr(chosen, name) for bound, name in SETTING.items()}
    return Terms(**limits, worktrees=chosen.worktrees, version=version)


def raised(state: State) -> dict[str, int] | None:
    """Settings under which a blocked run would go on. None if no settings could do that."""
    if not state.bound:
        return None
    # Money and tokens go in large steps, so a limit just above what is spent would not last.
    enough = {"cost": math.ceil(2 * state.cost), "tokens": 2 * state.unpriced_tokens}
    wanted = {
        SETTING[bound]: enough.get(bound) or attrs.asdict(state.terms)[bound] + 1
        for bound in state.shortfall(state.terms)
    }
    in_range = all(name not in BOUNDS or wanted[name] <= BOUNDS[name].high for name in wanted)
    return wanted if in_range else None
