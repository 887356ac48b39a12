"""Parley's library. The names in `__all__` are public; every submodule is private."""

from typing import TYPE_CHECKING

from parley_client.errors import ParleyError
from parley_client.version import __version__

if TYPE_CHECKING:
    from parley_client.api.across import channels, export, inbox, search
    from parley_client.api.channel import Channel
    from parley_client.api.results import ChannelSummary, Mailbox, Member, Message, Task, Wake
    from parley_client.api.trio_channel import TrioChannel

__all__ = [
    "Channel",
    "ChannelSummary",
    "Mailbox",
    "Member",
    "Message",
    "ParleyError",
    "Task",
    "TrioChannel",
    "Wake",
    "__version__",
    "channels",
    "export",
    "inbox",
    "search",
]

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})

    def __getattr__(name: str) -> object:
        # Loaded on demand: each `parley` process imports this package and uses none of these.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from parley_client.api import across, channel, results

        if name == "TrioChannel":  # Apart, since trio is slow to import.
            from parley_client.api.trio_channel import TrioChannel

            return TrioChannel
        return (vars(channel) | vars(across) | vars(results))[name]
