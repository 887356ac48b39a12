"""Each rule of the channel, once.

An operation is a function of a `Store` and keyword arguments, in and out as plain JSON data. The
daemon serves it under its name with dots for underscores. It must be safe to repeat, since a client
cannot know how far a dying daemon got. One that waits returns None until it has its answer.
"""

from collections.abc import Callable


def method_name(operation: Callable[..., object]) -> str:
    return operation.__name__.replace("_", ".")
