"""Which harnesses can be asked a question, and which of them gets a role, with which model."""

import re
import shutil
from functools import cache
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import OWN_CHOICE, Capability, OneShot
from parley_client.harnesses.table import HARNESSES, Harness
from parley_client.repo.project_file import FILE, Role


class Agent(NamedTuple):
    """A harness that has a `one_shot` module. It need not be installed."""

    harness: Harness
    one_shot: OneShot

    @property
    def installed(self) -> bool:
        return shutil.which(self.harness.program) is not None

    def can(self, *needs: Capability) -> bool:
        return self.one_shot.CAPABILITIES.issuperset(needs)

    def can_take(self, *, writes: bool) -> bool:
        return self.can(Capability.WRITES if writes else Capability.READ_ONLY)

    def can_run(self, model: str) -> bool:
        """False only for another harness's model: gateways invent names, so unknown ones pass."""
        serves_any_provider = self.one_shot.DEFAULT_MODEL == OWN_CHOICE
        is_claimed = any(each._owns(model) for each in _agents())
        return serves_any_provider or self._owns(model) or not is_claimed

    def _owns(self, model: str) -> bool:
        return re.match(self.one_shot.OWN_MODELS, model, re.IGNORECASE) is not None


class Choice(NamedTuple):
    agent: Agent
    model: str
    chose_agent: bool
    """A person named it."""
    chose_model: bool


@cache
def _agents() -> list[Agent]:
    return [Agent(each, module) for each in HARNESSES if (module := each.module("one_shot"))]


NAMES = sorted(each.harness.name for each in _agents())


def usual(*, writes: bool) -> Agent:
    """The first in the table of harnesses that can do all that such a role can use."""
    reading = (Capability.READ_ONLY, Capability.SCHEMA, Capability.COST)
    needs = (Capability.CONFINED_WRITES,) if writes else reading
    return next(each for each in _agents() if each.can(*needs))


def named(name: str, source: str = "The run") -> Agent:
    """By its name or its title, in any case, with or without spaces and hyphens."""
    for agent in _agents():
        if _plain(name) in (_plain(agent.harness.name), _plain(agent.harness.title)):
            return agent
    raise ParleyError("usage", f"{source} must name one of {', '.join(NAMES)}, not {name[:80]!r}.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def for_role(
    *,
    writes: bool,
    agent: str | None = None,
    model: str | None = None,
    configured: Role | None = None,
    options: tuple[str, str] = ("agent", "model"),
    model_variable: str = "",
) -> Choice:
    """What the caller was given, then what the project file says, then what is installed.

    Errors name `agent` and `model` by `options`, or the model by the variable that it came from.
    """
    configured = configured or Role()
    in_file = named(configured.agent, f"An agent in {FILE}") if configured.agent else None
    chosen = in_file if agent is None else named(agent, f"`{options[0]}`")
    taker = chosen or _unasked(writes)
    if not taker.can_take(writes=writes):
        raise ParleyError("unsupported", f"{taker.harness.title} cannot take this role.")
    if model is not None:
        _check_model(taker, model, model_variable or f"`{options[1]}`", options[0])
    elif configured.model:
        # The file's model is for the file's agent, and `agent` may have replaced that.
        fits = taker == in_file if in_file else agent is None or taker.can_run(configured.model)
        if fits:
            model = configured.model
            _check_model(taker, model, f"A model in {FILE}", options[0])
    if model and model.lower() == OWN_CHOICE:
        model = OWN_CHOICE
    return Choice(taker, model or taker.one_shot.DEFAULT_MODEL, bool(chosen), bool(model))


def _unasked(writes: bool) -> Agent:
    """Never a worker that nothing confines. If none will do, `check_installed` says why."""
    preferred = usual(writes=writes)
    if preferred.installed:
        return preferred
    others = [each for each in _installed(writes) if not writes or each.one_shot.confinement(True)]
    # One that keeps to a schema by itself wastes fewer calls.
    return max(others, key=lambda each: each.can(Capability.SCHEMA), default=preferred)


def _installed(writes: bool) -> list[Agent]:
    return [each for each in _agents() if each.can_take(writes=writes) and each.installed]


def _check_model(agent: Agent, model: str, source: str, agent_option: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][!-~]{0,199}", model):
        raise ParleyError("usage", f"{source}: {model[:80]!r} is not a model name.")
    if not agent.can_run(model):
        raise ParleyError(
            "usage",
            f"{source} must name a model that {agent.harness.title} can run, not {model}. "
            f"To use another agent, give `{agent_option}` too.",
        )


def check_installed(agent: Agent, *, writes: bool, option: str, chosen: bool = True) -> None:
    """And that a sandbox confines a worker which no person has `chosen`."""
    title, program = agent.harness.title, agent.harness.program
    if agent.installed:
        if writes and not chosen and not agent.one_shot.confinement(True):
            raise ParleyError(
                "missing_program",
                f"No sandbox confines {title} here. To use it all the same, choose "
                f"{agent.harness.name} with `{option}` or in {FILE}.",
            )
        return
    words = f"{title} is not installed: there is no `{program}` on PATH."
    if others := _installed(writes):
        names = " or ".join(each.harness.name for each in others)
        words += f" Install it, or choose {names} with `{option}` or in {FILE}."
    else:
        words += f" Install it, or another agent to choose with `{option}`."
    if writes and (free := [each for each in others if not each.one_shot.confinement(True)]):
        titles = " or ".join(each.harness.title for each in free)
        words += f" No sandbox confines {titles} here, so that choice is never made for you."
    raise ParleyError("missing_program", words)


def stand_in_note(agent: Agent, *, writes: bool) -> str:
    """Why an agent that nobody chose has the role. Empty for the usual one."""
    preferred, title = usual(writes=writes), agent.harness.title
    if agent == preferred:
        return ""
    if [each for each in _agents() if each.installed] == [agent]:
        return f"Only {title} is installed, so it is used."
    return f"{preferred.harness.title} is not installed, so {title} is used in its place."
