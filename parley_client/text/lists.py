"""A list of names in a sentence."""

from collections.abc import Sequence


def named(items: Sequence[object], most: int = 10) -> str:
    """More than `most` would bury the advice that follows, so the rest are only counted."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown
