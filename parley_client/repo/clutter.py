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
from contextlib import contextmanager, suppress
from pathlib import Path

NAME = r"(?:\.DS_Store|\.localized|Icon\r|[Tt]humbs\.db|ehthumbs\.db|[Dd]esktop\.ini|\._[^/\x00]+)"
# How `.DS_Store`, `._NAME`, a cache of thumbnails and `desktop.ini` begin.
_BEGINNINGS = (b"\x00\x00\x00\x01", b"\x00\x05\x16\x07", b"\xd0\xcf\x11\xe0", b"\xff\xfe\r\x00")
_NAMED = re.compile(NAME)


def has_its_name(path: str | Path) -> bool:
    return bool(_NAMED.fullmatch(os.path.basename(path)))


def is_clutter(path: Path) -> bool:
    """Never a link, a directory or a program. One that has gone again counts."""
    if not has_its_name(path):
        return False
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            return False
        # Source may be called `._NAME`. On exFAT and many shares, every file is executable.
        if path.name.startswith("._") or mode & stat.S_IXUSR:
            with path.open("rb") as file:
                start = file.read(4)
            return any(each.startswith(start) for each in _BEGINNINGS)
        return True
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
    """These files lie in `keeping` meanwhile. After a kill, call `put_back`."""
    try:
        for path in paths:
            (keeping / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.move(root / path, keeping / path)
        yield
    finally:
        put_back(root, keeping)


def put_back(root: Path, keeping: Path) -> None:
    """A file is dropped if its folder has gone, or a newer one has its place."""
    with suppress(OSError):  # What is left stays for the next time.
        for kept in [each for each in keeping.rglob("*") if each.is_file() or each.is_symlink()]:
            place = root / kept.relative_to(keeping)
            folder = place.parent
            if folder.is_dir() and folder.resolve() == folder and not os.path.lexists(place):
                shutil.move(kept, place)
        shutil.rmtree(keeping)
