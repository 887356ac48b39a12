"""The user's `config.json`, which is shared with the .NET tool."""

import json
import os
import sys
from typing import Any, TypeVar

from parley_client.errors import ParleyError

T = TypeVar("T")

KEYS = ("trace", "updates", "wake")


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
            data = file.read()
        # Not `handwritten.load`: every call comes here, and most can do without that import.
        text = data.decode(json.detect_encoding(data))
        value = json.loads(text, object_pairs_hook=_folded) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        from parley_client.handwritten import explain

        raise invalid(explain(error)) from error
    if not isinstance(value, dict):
        raise invalid("it must hold a JSON object")
    return value


def _folded(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key.lower() in found:
            raise ValueError(f"the key {json.dumps(key[:80])} appears twice in one object")
        found[key.lower()] = value
    return found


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
