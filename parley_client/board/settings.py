"""A run's settings: its agents, and each option's range, default and environment variable."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from parley_client.agents import choice
from parley_client.agents.choice import Choice
from parley_client.board.ledger import Bound, State, Terms
from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import Capability
from parley_client.repo import patterns
from parley_client.repo.project_file import ProjectFile, Role

# The usual agents. The coordinator, the critic and the reviewer are readers.
READER = choice.usual(writes=False)
WORKER = choice.usual(writes=True)


@attrs.frozen
class Settings:
    """Each field but the last is the flag of that name. Plain data, so a ledger can keep it."""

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
    unchosen: list[str] = attrs.Factory(list)
    """The names of the agents and models above that no person chose."""


class Range(NamedTuple):
    low: int
    high: int
    help: str


class Seat(NamedTuple):
    """The roles that share an agent and a model, which are `SEAT_agent` and `SEAT_model`."""

    variable: str
    whose: str
    writes: bool = False


BOUNDS = {
    "workers": Range(1, 8, "units built at once, each in its own worktree"),
    "max_worker_attempts": Range(1, 5, "tries at a unit in each round"),
    "max_plan_revisions": Range(0, 5, "times a rejected plan may be revised"),
    "max_rounds": Range(1, 10, "rounds of building and review"),
    "max_units": Range(1, 32, "units in the contract"),
    "command_timeout": Range(30, 3600, "seconds for each verification command"),
    "role_timeout": Range(30, 3600, "seconds for each call of an agent"),
}
RAISABLE = (*(name for name in BOUNDS if name != "workers"), "max_cost", "max_tokens")
SETTING_OF: dict[Bound, str] = {
    "attempts": "max_worker_attempts",
    "revisions": "max_plan_revisions",
    "rounds": "max_rounds",
    "cost": "max_cost",
    "tokens": "max_tokens",
}
SEATS = {
    "worker": Seat("BUILD_IT_OUT_WORKER_MODEL", "the workers'", writes=True),
    "orch": Seat("BUILD_IT_OUT_ORCH_MODEL", "the coordinator's"),
    "review": Seat("BUILD_IT_OUT_REVIEW_MODEL", "the critic's and reviewer's"),
}
_SEAT_OF = {"coordinator": "orch", "critic": "review", "worker": "worker", "reviewer": "review"}
DEFAULTS = Settings()

# A run's label names a directory and, with a prefix, a channel of at most 100 characters.
_RUN_ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# The task is in every prompt, and the coordinator must repeat it exactly.
MAX_TASK_BYTES = 64 * 1024


def resolve(
    given: Mapping[str, Any], environ: Mapping[str, str], project_file: ProjectFile | None = None
) -> Settings:
    """From flags (`vars(args)` will do; None is "not given"), variables, the file, defaults."""
    settings = Settings(**_among(given, as_flags(DEFAULTS)))
    for name, seat in SEATS.items():
        agent, model = _options(name)
        inherited = environ.get(seat.variable, "").strip() if given.get(model) is None else ""
        chosen = choice.for_role(
            writes=seat.writes,
            agent=given.get(agent),
            model=inherited or given.get(model),
            configured=project_file.roles.get(name) if project_file else None,
            options=(agent, model),
            model_variable=seat.variable if inherited else "",
        )
        settings = _seating(settings, name, chosen)
    return _checked(settings)


def amend(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """With the flags of `resume`: other agents and models, higher bounds and further outputs."""
    raised = _among(given, RAISABLE)
    outputs = list(dict.fromkeys([*settings.outputs, *(given.get("outputs") or ())]))
    amended = _checked(attrs.evolve(settings, outputs=outputs, **raised))
    for name, value in raised.items():
        if value < (was := getattr(settings, name) or 0):  # One that it lacked may be added.
            raise _usage(f"`{name}` can only be raised, and it is {was}")
    for name, seat in SEATS.items():
        agent, model = _options(name)
        if not _among(given, (agent, model)):
            continue
        was = seated(settings, name)
        chosen = choice.for_role(
            writes=seat.writes,
            agent=given.get(agent),
            model=given.get(model),
            configured=Role(was.agent.harness.name, was.model if was.chose_model else ""),
            options=(agent, model),
        )
        chose_agent = was.chose_agent or given.get(agent) is not None
        amended = _seating(amended, name, chosen._replace(chose_agent=chose_agent))
    return amended


def as_flags(settings: Settings) -> dict[str, Any]:
    return attrs.asdict(settings, filter=lambda field, _: field.name != "unchosen")


def _among(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: given[name] for name in names if given.get(name) is not None}


def _checked(settings: Settings) -> Settings:
    for name, bound in BOUNDS.items():
        if not bound.low <= (value := getattr(settings, name)) <= bound.high:
            raise _usage(f"`{name}` must be from {bound.low} to {bound.high}, not {value}")
    if settings.max_cost is not None and not 0 < settings.max_cost < math.inf:
        raise _usage("`max_cost` must be a number of US dollars above 0")
    if settings.max_tokens is not None and settings.max_tokens < 1:
        raise _usage("`max_tokens` must be above 0")
    for pattern in settings.outputs:
        if why := patterns.problem(pattern):
            raise _usage(f"The output {pattern[:80]!r} {why}")
    if settings.worktree_setup is not None and not settings.worktrees:
        raise _usage("`worktree_setup` needs `worktrees`")
    return settings


def seated(settings: Settings, seat: str) -> Choice:
    agent, model = _options(seat)
    return Choice(
        choice.named(getattr(settings, agent)),
        getattr(settings, model),
        chose_agent=agent not in settings.unchosen,
        chose_model=model not in settings.unchosen,
    )


def _seating(settings: Settings, seat: str, chosen: Choice) -> Settings:
    agent, model = _options(seat)
    chose = dict.fromkeys(settings.unchosen, False)
    chose |= {agent: chosen.chose_agent, model: chosen.chose_model}
    values: dict[str, Any] = {agent: chosen.agent.harness.name, model: chosen.model}
    return attrs.evolve(settings, unchosen=[name for name in chose if not chose[name]], **values)


def _options(seat: str) -> tuple[str, str]:
    return f"{seat}_agent", f"{seat}_model"


def cast(settings: Settings) -> list[dict[str, str]]:
    """Each role's agent and model, and what confines it, which is empty if nothing does."""
    return [
        {
            "role": role,
            "agent": agent.harness.name,
            "title": agent.harness.title,
            "model": model,
            "confinement": agent.one_shot.confinement(SEATS[_SEAT_OF[role]].writes),
        }
        for role, (agent, model, *_) in _by_role(settings).items()
    ]


def programs(settings: Settings) -> list[str]:
    return list(dict.fromkeys(each.agent.harness.program for each in _by_role(settings).values()))


def titles(settings: Settings) -> str:
    return _joined(each.agent.harness.title for each in _by_role(settings).values())


def check_installed(settings: Settings) -> None:
    for name, seat in SEATS.items():
        agent, _, chosen, _ = seated(settings, name)
        choice.check_installed(agent, writes=seat.writes, option=_options(name)[0], chosen=chosen)


def warnings(settings: Settings) -> list[str]:
    """What the user should know before an agent is paid for."""
    found = []
    for name, seat in SEATS.items():
        agent, model, chose_agent, _ = seated(settings, name)
        if not chose_agent:
            found.append(choice.stand_in_note(agent, writes=seat.writes))
        found.append(agent.one_shot.MODEL_WARNINGS.get(model, ""))
    try:
        check_installed(settings)
    except ParleyError as missing:  # Only a dry run gets this far.
        found.append(missing.message)
    agents = {role: chosen.agent for role, chosen in _by_role(settings).items()}
    unpriced = {role: agent for role, agent in agents.items() if not agent.can(Capability.COST)}
    if settings.max_cost is not None and unpriced:
        roles = _joined("workers" if role == "worker" else role for role in unpriced)
        silent = _joined(agent.harness.title for agent in unpriced.values())
        advice = " Give `max_tokens` to bound that too." if settings.max_tokens is None else ""
        found.append(f"`max_cost` does not count the {roles}: {silent} reports no cost.{advice}")
    return list(dict.fromkeys(filter(None, found)))


def _by_role(settings: Settings) -> dict[str, Choice]:
    return {role: seated(settings, seat) for role, seat in _SEAT_OF.items()}


def _joined(words: Iterable[str]) -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last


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


def _usage(message: str) -> ParleyError:
    return ParleyError("usage", message + ".")


def terms(chosen: Settings, version: int) -> Terms:
    limits: dict[str, Any] = {bound: getattr(chosen, name) for bound, name in SETTING_OF.items()}
    return Terms(**limits, worktrees=chosen.worktrees, version=version)


def raised(state: State) -> dict[str, int] | None:
    """Settings under which a blocked run would go on. None if no settings could do that."""
    if not state.bound:
        return None
    # Money and tokens go in large steps, so a limit just above what is spent would not last.
    enough = {"cost": math.ceil(2 * state.cost), "tokens": 2 * state.unpriced_tokens}
    wanted = {
        SETTING_OF[bound]: enough.get(bound) or attrs.asdict(state.terms)[bound] + 1
        for bound in state.shortfall(state.terms)
    }
    in_range = all(name not in BOUNDS or wanted[name] <= BOUNDS[name].high for name in wanted)
    return wanted if in_range else None
