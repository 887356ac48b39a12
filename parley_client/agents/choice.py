"""Which harnesses can be asked a question, and the choice of one by what it can do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import Capability, OneShot
from parley_client.harnesses.table import HARNESSES, Harness


class Agent(NamedTuple):
    """A harness that has a `one_shot` module. It need not be installed."""

    harness: Harness
    one_shot: OneShot

    def can(self, *needs: Capability) -> bool:
        return self.one_shot.CAPABILITIES.issuperset(needs)

    def can_run(self, model: str) -> bool:
        """False only for another harness's model: gateways invent names, so unknown ones pass."""
        return self._owns(model) or not any(other._owns(model) for other in _agents())

    def _owns(self, model: str) -> bool:
        return re.match(self.one_shot.OWN_MODELS, model, re.IGNORECASE) is not None


def choose(*needs: Capability) -> Agent:
    """The first in the table of harnesses that can do all of this."""
    for agent in _agents():
        if agent.can(*needs):
            return agent
    wanted = " and ".join(need.value for need in needs)
    raise ParleyError("unsupported", f"Parley knows no agent that can {wanted}.")


def _agents() -> Iterator[Agent]:
    for harness in HARNESSES:
        if one_shot := harness.module("one_shot"):
            yield Agent(harness, one_shot)
