"""The user's `config.json`, which is shared with the .NET tool."""

import os
import sys
from typing import Any, TypeVar

from parley_client.errors import ParleyError

T = TypeVar("T")

KEYS = ("notify", "trace", "updates", "wake")


def path() -> str:
    # Every call reads this file, and importing platformdirs costs as much as a whole call.
    if explicit := os.environ.get("PARLEY_CONFIG", "").strip():
        return os.path.expanduser(explicit)
    if sys.platform == "win32":
        base = os.environ.get("APPDATA") or "~/AppData/Roaming"
    elif sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        base = os.environ.get("XDG_CONFIG_HOME", "").strip() or "~/.config"
    return os.path.join(os.path.expanduser(base), "parley-cli", "config.json")


def read() -> dict[str, Any]:
    """The settings, with keys in lower case. No file means none."""
    try:
        with open(path(), "rb") as file:
            document = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise invalid(str(error)) from error
    from parley_client import handwritten  # Late: most users have no such file.

    try:
        value = handwritten.load(document, fold_case=True)
    except handwritten.Empty:
        return {}
    except handwritten.Unreadable as error:
        raise invalid(str(error)) from error
    if not isinstance(value, dict):
        raise invalid("it must hold a JSON object")
    return value


def section(name: str, shape: type[T]) -> T | None:
    """One top-level object, checked against `shape`."""
    data = read().get(name)
    if data is None:
        return None
    from parley_client.structuring import Mismatch, structure

    try:
        return structure(data, shape)
    except Mismatch as error:
        raise invalid(f'in "{name}", {error}') from error


def invalid(cause: str) -> ParleyError:
    return ParleyError("bad_config", f"Ignoring {path()}: {cause}.")
