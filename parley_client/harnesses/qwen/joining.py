"""Qwen Code: a headless run, and what keeps a notice in the inbox from the model."""

from collections.abc import Mapping

from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.qwen import home, settings
from parley_client.harnesses.table import BY_NAME

_ROW = BY_NAME["qwen"]


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    """A headless run has neither an inbox nor a record."""
    session = variables.get(_ROW.sid_variables[0])
    if not session or variables.get(_ROW.address_variable):
        return False
    return all(record.session != session for record in home.records())


def doubt(variables: Mapping[str, str], has_bridge: bool) -> str | None:
    return settings.against_notices(settings.in_effect(Reader()))
