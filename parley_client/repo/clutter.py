"""Clutter: the files that Finder and Explorer drop into a folder unasked, such as `.DS_Store`.

Unless git tracks it, clutter is nobody's work: no snapshot's tree holds it and it is in nothing's
way. A worker could give such a name to a file of its own, so the board's gate runs its commands
with new clutter set aside.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

NAME = r"(?:\.DS_Store|\.localized|Icon\r|[Tt]humbs\.db|ehthumbs\.db|[Dd]esktop\.ini|\._[^/\x00]+)"
# Where a disk cannot hold a file's attributes, macOS keeps them in `._NAME`, which begins so.
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
_NAMED = re.compile(NAME)


def has_its_name(path: str | Path) -> bool:
    return bool(_NAMED.fullmatch(os.path.basename(path)))


def is_clutter(path: Path) -> bool:
    """Never a link, a directory or a program. One that has gone again counts."""
    if not has_its_name(path):
        return False
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode) or mode & stat.S_IXUSR:
            return False
        if not path.name.startswith("._"):
            return True
        with path.open("rb") as file:
            return _APPLE_DOUBLE.startswith(file.read(len(_APPLE_DOUBLE)))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def is_empty(directory: Path) -> bool:
    """But for clutter."""
    return all(map(is_clutter, directory.iterdir()))


def remove_if_empty(directory: Path) -> None:
    """For a directory of our own, where no clutter is tracked."""
    if is_empty(directory):
        shutil.rmtree(directory)


@contextmanager
def set_aside(root: Path, paths: Iterable[str], keeping: Path) -> Iterator[None]:
    """These files lie in `keeping` meanwhile. Each goes back if its place is still there, free."""

    def put_back(kept: Path, place: Path) -> None:
        with suppress(OSError):
            if place.parent.resolve() == place.parent and not os.path.lexists(place):
                shutil.move(kept, place)
            kept.unlink(missing_ok=True)

    with ExitStack() as afterwards:
        for number, path in enumerate(paths):
            keeping.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.move(root / path, keeping / str(number))
                afterwards.callback(put_back, keeping / str(number), root / path)
        yield
