"""Which store a call went to, for a caller who may have meant another."""

from parley_client.errors import ParleyError
from parley_client.operations.channels import channels_list
from parley_client.store.channel import no_such_channel
from parley_client.transport.router import AnyRouter


def place_of(router: AnyRouter) -> str:
    return "at PARLEY_SOCKET" if router.store is None else router.store.path


def about_missing(router: AnyRouter, channel: str) -> str | None:
    """What to say if the store has no such channel."""
    if router.store is None:
        if any(router.call(channels_list, only=[channel]).values()):
            return None
        return no_such_channel(place_of(router), channel, "PARLEY_SOCKET")
    try:
        exists = any(router.store.fingerprint(channel))
    except (OSError, ParleyError):  # The caller's own work will say what is wrong.
        return None
    return None if exists else no_such_channel(place_of(router), channel)
