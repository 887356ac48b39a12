"""What a tool is: a class whose fields are its schema, and whose docstring is for the model."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import attrs

from parley_client.api.session import Session
from parley_client.api.stores import about_missing
from parley_client.transport.router import AnyRouter

MAX_CHARS = 6000
# What a model does not need of a message, since every character costs it.
_UNTOLD = ("sid", "id")


class Context(NamedTuple):
    router: AnyRouter
    sid: str | None
    once_sent: list[Callable[[], None]]
    """What a tool wants done once its result has been written out."""
    after_grace: list[Callable[[], None]]
    """And what a grace period later, when a wait has ceased to hold notices back."""

    def session(self, channel: str, role: str) -> Session:
        return Session(self.router, channel, role, self.sid)

    def doubts_about(self, channel: str) -> list[str]:
        """Advice to go with an empty result, whose cause may be a wrong name or store."""
        text = about_missing(self.router, channel)
        return [text] if text else []


class Effect(NamedTuple):
    """The most that a call can do. Clients go by it when they decide whether to ask the user."""

    read_only: bool = False
    destructive: bool = False
    """It may take something away, and not only add."""
    idempotent: bool = False
    """A repeat changes nothing more."""


LOOKS = Effect(read_only=True, idempotent=True)


class Tool(Protocol):
    EFFECT: ClassVar[Effect]

    def run(self, context: Context) -> dict[str, Any]: ...


def optional(default: Any, description: str) -> Any:
    return attrs.field(default=default, metadata={"description": description})


def told(message: Mapping[str, object]) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key not in _UNTOLD}


def those_set(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
