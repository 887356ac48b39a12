"""Checks the library's arguments, so that a wrong one is the same error on every route.

Each function returns plain JSON data. Directly, Python would make do with many a wrong type, which
the daemon then refuses.
"""

import os
from collections.abc import Iterable
from datetime import datetime
from numbers import Real
from typing import Any, SupportsIndex

from parley_client.errors import ParleyError

# The daemon takes no larger number.
_TOO_LARGE = 2**63


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _wrong(name, "a string", value)
    return value


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def number(name: str, value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise _wrong(name, "a whole number", value)
    if abs(whole := value.__index__()) >= _TOO_LARGE:
        raise ParleyError("usage", f"`{name}` is too large.")
    return whole


def optional_number(name: str, value: object) -> int | None:
    return None if value is None else number(name, value)


def numbers(name: str, value: object) -> list[int]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [number(name, each) for each in value]
    return [number(name, value)]


def limit(value: object) -> int:
    if (most := number("limit", value)) < 0:
        raise ParleyError("usage", "`limit` cannot be negative. 0 is no limit.")
    return most


def timeout(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or value != value:
        raise _wrong("timeout", "0 or more seconds, or None for no limit", value)
    return float(value) if value < _TOO_LARGE else None


def roles(name: str, value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    listed: list[Any] = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(each, str) for each in listed):
        raise _wrong(name, "a role or a list of roles", value)
    return listed


def moment(name: str, value: datetime | None) -> float | None:
    try:
        return None if value is None else value.timestamp()
    except (AttributeError, TypeError, ValueError, OverflowError, OSError):
        raise _wrong(name, "a datetime that this system can count", value) from None


def optional_function(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise _wrong(name, "a function", value)


def path(name: str, value: Any) -> str | None:
    given = optional_text(name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if given and "\0" in given:
        raise _wrong(name, "a path", value)
    return given


def _wrong(name: str, wanted: str, value: object) -> ParleyError:
    return ParleyError("usage", f"`{name}` must be {wanted}, not {value!r:.40}.")
