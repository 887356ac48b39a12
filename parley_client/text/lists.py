"""A list of names in a sentence."""

from collections.abc import Sequence


def named(items: Sequence[str], most: int = 10) -> str:
    """More than `most` would bury the advice that follows, so the rest are only counted."""
    more = len(items) - most
    return ", ".join(items[:most]) + f" and {more} more" * (more > 0)
