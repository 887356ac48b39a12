"""Paths that come from an environment variable or a setting."""

import os


def located(variable: str, default: str = "") -> str:
    """An absolute path. It is empty if the variable is blank and there is no default."""
    path = os.environ.get(variable, "").strip() or default
    return path and os.path.abspath(os.path.expanduser(path))


def real_path(written: str) -> str:
    """Of a path as a person wrote it. Empty if no file can have that name."""
    try:
        return os.path.realpath(os.path.expanduser(written))
    except ValueError:
        return ""
