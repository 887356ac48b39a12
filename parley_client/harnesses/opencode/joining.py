"""OpenCode: telling `opencode run`, which loads our plugin as a terminal does."""

from collections.abc import Mapping

from parley_client.harnesses.processes import arguments_of
from parley_client.harnesses.table import BY_NAME


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    return "run" in arguments_of(BY_NAME["opencode"])
