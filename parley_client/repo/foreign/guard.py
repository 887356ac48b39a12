"""Keeps a set-up's pip and uv out of the user's Pythons, even where it names one by its path.

Every Python of a set-up imports a copy of this as `sitecustomize`. Run as a script, it stands in
front of uv, and its first argument is the real one.
"""

from __future__ import annotations

import os
import sys

_INSTALLING = ("pip._internal.commands.install", "pip._internal.commands.uninstall")


def _within(path: str, variable: str) -> bool:
    folders = filter(None, os.environ.get(variable, "").split("\n"))
    return any((os.path.realpath(path) + "/").startswith(each + "/") for each in folders)


def _refuse_if_theirs(prefix: str) -> None:
    """Another virtual environment, such as one that a build makes for itself, is nobody's."""
    is_virtual = os.path.exists(os.path.join(prefix, "pyvenv.cfg"))
    if not _within(prefix, "SET_UP_OURS") and (not is_virtual or _within(prefix, "SET_UP_THEIRS")):
        sys.exit(
            f"Parley: a set-up may not install into {os.path.realpath(prefix)}. "
            "Use plain `pip` or `uv pip`, which install into the worktree's own environment."
        )


class _Watcher:
    """Finds no module, but hears which are wanted."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _INSTALLING:
            _refuse_if_theirs(sys.prefix)
        elif name == "uv.__main__":
            if _uv_pip_verb(sys.argv):  # It would install into the Python that starts it.
                _refuse_if_theirs(sys.prefix)
            sys.argv[1:] = _for_uv(sys.argv[1:])


def _uv_pip_verb(arguments: list[str]) -> int:
    """Where `install` is in `uv pip install`, or the like. Otherwise 0."""
    rest = range(arguments.index("pip") + 1, len(arguments)) if "pip" in arguments else ()
    found = (at for at in rest if arguments[at] in ("install", "uninstall", "sync"))
    return 0 if "run" in arguments[:1] else next(found, 0)


def _for_uv(arguments: list[str]) -> list[str]:
    own = os.path.join(os.environ["SET_UP_OURS"].split("\n")[0], ".venv")
    if os.path.exists(os.path.join(own, "pyvenv.cfg")):  # It may be newer than this command.
        _refuse_if_theirs(own)
        if _within(os.environ.get("VIRTUAL_ENV", ""), "SET_UP_LENDING"):
            os.environ["VIRTUAL_ENV"] = own
    verb = _uv_pip_verb(arguments)
    if (verb or "--active" in arguments) and os.environ.get("VIRTUAL_ENV"):
        _refuse_if_theirs(os.environ["VIRTUAL_ENV"])
    if not verb:
        if os.path.exists(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):
            _refuse_if_theirs(os.environ["UV_PROJECT_ENVIRONMENT"])
        return arguments
    if "/" in os.environ.get("UV_PYTHON", ""):
        del os.environ["UV_PYTHON"]
    spaced = ("-p=" + each[2:] if each[:3] in ("-p/", "-p.") else each for each in arguments)
    words = [word for each in spaced for word in each.split("=", 1)]
    for at, word in enumerate(words[1:]):
        if words[at] in ("-p", "--python") and "/" in word:
            path = os.path.abspath(word)
            _refuse_if_theirs(path if os.path.isdir(path) else path.rsplit("/", 2)[0])
    # uv's own settings can ask for the system's Python too.
    rest = (each for each in arguments[verb + 1 :] if each not in ("--system", "--no-system"))
    return [*arguments[: verb + 1], "--no-system", *rest]


def _customize() -> None:
    sys.meta_path.insert(0, _Watcher)
    # Homebrew's and Debian's Pythons have a `sitecustomize` of their own.
    here, path, ours = os.path.dirname(__file__), sys.path[:], sys.modules.pop(__name__)
    sys.path[:] = [each for each in path if each != here]
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours
    sys.path[:] = [here, *sys.path] if sys.path != path else path


if __name__ == "__main__":
    os.execv(sys.argv[1], [sys.argv[1], *_for_uv(sys.argv[2:])])
elif __name__ == "sitecustomize":
    _customize()
