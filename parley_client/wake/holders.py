"""Telling a task's sender that its holder is gone, or has left the task unfinished."""

import math

from parley_client.store.home import Store
from parley_client.wake.couriers import Courier


def tell_senders(store: Store, channel: str, courier: Courier) -> float:
    """Call it without the channel's lock. Returns the seconds until it should be called again."""
    return math.inf
