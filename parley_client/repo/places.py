"""Where worktrees go: outside the project, private, and under a path that any build can take.

Makefiles and node-gyp hand their directory to a shell unquoted, so a space in it fails a sound
project. macOS's state directory has one, and anyone's home directory may.
"""

import hashlib
import os
import re
import stat
import sys
from pathlib import Path
from typing import Literal

import platformdirs

from parley_client.errors import ParleyError
from parley_client.store.folder import Folder

Kind = Literal["board", "reviews", "lane", "members"]

# Quotes, brackets and the like do what a space does, and a colon splits PATH.
_PLAIN = re.compile(r"[\w/.+@,-]+")
# Unlike /tmp, it outlasts a restart, and a worker's sandbox does not make it writable.
SHARED = "/var/tmp"


def usual(kind: Kind) -> Path:
    """In the platform's directories. A release may have left worktrees here, whatever its name."""
    if kind == "lane":
        return platformdirs.user_cache_path("parley").resolve() / "lane"
    state = platformdirs.user_state_path("parley", False).resolve()
    return state / ("board/.worktrees" if kind == "board" else kind)


def chosen(kind: Kind) -> Path:
    """The first plain one of three. Nothing is made or checked: use `prepared` to work there."""
    first = usual(kind)
    # The hash keeps apart what the usual places would have.
    name = f"{kind}-{hashlib.sha256(os.fsencode(first)).hexdigest()[:8]}"
    second = (Path.home() / ".local/state/parley/worktrees").resolve() / name
    plain = (each for each in (first, second) if _PLAIN.fullmatch(str(each)))
    return next(plain, _ours_in_shared() / name)


def prepared(kind: Kind) -> Path:
    place = chosen(kind)
    if place.parent == _ours_in_shared():
        Folder(str(place.parent)).create()
        found = place.parent.lstat()  # Anyone could have made it first.
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != _user() or found.st_mode & 0o077:
            variable = "XDG_CACHE_HOME" if kind == "lane" else "XDG_STATE_HOME"
            raise ParleyError(
                "not_ours",
                f"{place.parent} is not a private directory of yours, so it cannot hold worktrees. "
                f"Remove it, or set {variable} to a path with no space or quote in it.",
            )
    Folder(str(place)).create()
    return place


def _ours_in_shared() -> Path:
    return Path(SHARED).resolve() / f"parley-{_user()}"


def _user() -> int:
    if sys.platform != "win32":
        return os.getuid()
    raise NotImplementedError
