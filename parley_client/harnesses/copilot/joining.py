"""Copilot: telling `copilot -p`, which loads our extension as a terminal does."""

from collections.abc import Mapping

from parley_client.harnesses.processes import arguments_of
from parley_client.harnesses.table import BY_NAME


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    flags = {each.partition("=")[0] for each in arguments_of(BY_NAME["copilot"])}
    return not flags.isdisjoint({"-p", "--prompt"})
