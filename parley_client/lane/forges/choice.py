"""Which forge hosts the policy's remote."""

from pathlib import Path

from parley_client.lane.forges.interface import Forge
from parley_client.lane.policy import Policy


def forge_of(root: Path, rules: Policy) -> Forge:
    raise NotImplementedError
