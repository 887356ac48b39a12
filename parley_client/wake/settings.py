"""The numbers of the wake policy, from "wake" in `config.json`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from parley_client import config
from parley_client.errors import ParleyError
from parley_client.trace import trace


class Settings(NamedTuple):
    limit: int = 30
    window_seconds: float = 300
    # The first gap outlasts the half minute in which a harness may drop lookalike messages.
    repeat_seconds: Sequence[float] = (60, 180, 600)
    grace_seconds: float = 45
    # For a role that is limited. The last gap goes on for as long as the limit does.
    retry_seconds: Sequence[float] = (60, 180, 600, 1800, 3600)


class _Section(TypedDict, total=False):
    limit: int
    window_seconds: float
    repeat_seconds: list[float]
    grace_seconds: float
    retry_seconds: list[float]


def read() -> Settings:
    settings = Settings(**(config.section("wake", _Section) or {}))
    gaps = *settings.repeat_seconds, *settings.retry_seconds
    if min(settings.limit, settings.window_seconds, *gaps) <= 0:
        raise config.invalid('in "wake", the limit and all times must be above 0')
    if settings.grace_seconds < 0:
        raise config.invalid('in "wake", "grace_seconds" cannot be negative')
    return settings


def current() -> Settings:
    """A mistake in the file must not stop anybody from being woken. `doctor` reports it."""
    try:
        return read()
    except ParleyError as error:
        trace(error.message)
        return Settings()
