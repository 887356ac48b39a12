"""A run's settings: its agents, and each option's range, default and environment variable."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from parley_client.agents.choice import Agent, choose
from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import Capability

# The coordinator, the critic and the reviewer are readers.
READER = choose(Capability.READ_ONLY, Capability.SCHEMA)
WORKER = choose(Capability.CONFINED_WRITES)
AGENTS = (READER, WORKER)


@attrs.frozen
class Settings:
    """Each field is the flag of the same name. Plain data, so a ledger can keep it."""

    workers: int = 3
    max_worker_attempts: int = 2
    max_plan_revisions: int = 2
    max_rounds: int = 3
    max_units: int = 12
    command_timeout: int = 600
    role_timeout: int = 1800
    worker_model: str = WORKER.one_shot.DEFAULT_MODEL
    orch_model: str = READER.one_shot.DEFAULT_MODEL
    review_model: str = READER.one_shot.DEFAULT_MODEL
    max_cost: float | None = None
    allow_dirty: bool = False
    worktrees: bool = False
    worktree_setup: str | None = None
    # A harness's name. The defaults are for the runs of a release, which stored none.
    worker_agent: str = WORKER.harness.name
    orch_agent: str = READER.harness.name
    review_agent: str = READER.harness.name
    max_tokens: int | None = None
    outputs: list[str] = attrs.Factory(list)
    """Patterns of files that checks may write, beyond those in the project file."""


class Bound(NamedTuple):
    low: int
    high: int
    help: str


class Model(NamedTuple):
    variable: str
    agent: Agent
    whose: str


BOUNDS = {
    "workers": Bound(1, 8, "units built at once, each in its own worktree"),
    "max_worker_attempts": Bound(1, 5, "tries at a unit in each round"),
    "max_plan_revisions": Bound(0, 5, "times a rejected plan may be revised"),
    "max_rounds": Bound(1, 10, "rounds of building and review"),
    "max_units": Bound(1, 32, "units in the contract"),
    "command_timeout": Bound(30, 3600, "seconds for each verification command"),
    "role_timeout": Bound(30, 3600, "seconds for each call of an agent"),
}
MODELS = {
    "worker_model": Model("BUILD_IT_OUT_WORKER_MODEL", WORKER, "the workers'"),
    "orch_model": Model("BUILD_IT_OUT_ORCH_MODEL", READER, "the coordinator's"),
    "review_model": Model("BUILD_IT_OUT_REVIEW_MODEL", READER, "the critic's and reviewer's"),
}
DEFAULTS = Settings()

# A run's label names a directory and, with a prefix, a channel of at most 100 characters.
_RUN_ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# The task is in every prompt, and the coordinator must repeat it exactly.
MAX_TASK_BYTES = 64 * 1024


def resolve(given: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """From flags (`vars(args)` will do; None is "not given"), then variables, then defaults."""
    values = {
        name: given[name] for name in attrs.fields_dict(Settings) if given.get(name) is not None
    }
    for name, model in MODELS.items():
        if name in values:
            _check_model(values[name], model, f"`{name}`")
        elif chosen := environ.get(model.variable, "").strip():
            _check_model(chosen, model, model.variable)
            values[name] = chosen
    settings = Settings(**values)
    for name, bound in BOUNDS.items():
        if not bound.low <= (value := getattr(settings, name)) <= bound.high:
            raise _usage(f"`{name}` must be from {bound.low} to {bound.high}, not {value}")
    if settings.max_cost is not None and not 0 < settings.max_cost < math.inf:
        raise _usage("`max_cost` must be a number of US dollars above 0")
    if settings.worktree_setup is not None and not settings.worktrees:
        raise _usage("`worktree_setup` needs `worktrees`")
    return settings


def check_run_id(label: str) -> str:
    if not re.fullmatch(_RUN_ID, label):
        raise _usage(
            f"{label[:80]!r} is not a run id: use up to 64 letters, digits, '-' and '_', "
            "starting with a letter or digit"
        )
    return label


def check_task(task: str) -> str:
    if not task.strip():
        raise _usage("The task is empty")
    try:
        size = len(task.encode())
    except UnicodeEncodeError:
        raise _usage("The task is not valid UTF-8") from None
    if size > MAX_TASK_BYTES:
        raise _usage(
            f"The task is over {MAX_TASK_BYTES // 1024} KiB: "
            "put the details in a file of the project, and name that file in the task"
        )
    return task


def _check_model(name: str, model: Model, source: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][!-~]{0,199}", name):
        raise _usage(f"{source}: {name[:80]!r} is not a model name")
    if not model.agent.can_run(name):
        program = model.agent.harness.program
        raise _usage(f"{source} must name a model that `{program}` can run, not {name}")


def _usage(message: str) -> ParleyError:
    return ParleyError("usage", message + ".")
