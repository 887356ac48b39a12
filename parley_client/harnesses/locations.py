"""Directories that an environment variable can move."""

import os


def located(variable: str, default: str = "") -> str:
    """An absolute path. It is empty if the variable is blank and there is no default."""
    path = os.environ.get(variable, "").strip() or default
    return path and os.path.abspath(os.path.expanduser(path))
