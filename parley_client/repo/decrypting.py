"""Keeps what git-crypt and its like would decrypt out of a worktree that nobody has read.

Nothing says which filters decrypt, so all that change a file on its way out are off, but Git LFS.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from parley_client.repo.borrowing import HERE, pointed_to
from parley_client.repo.git import git, listing, names

_VIEW = "without-filters"
_SHARED = ("objects", "refs", "packed-refs", "reftable", "logs", "shallow", "info", "lfs")
# A `git gc` there would not know what the other worktrees need.
_NO_PRUNING = "\n[extensions]\npreciousObjects = true\n[gc]\nauto = 0\n"


def drivers(directory: Path) -> set[str]:
    """The names of those filters, in the settings of a git directory."""
    query = ("config", "-z", "--get-regexp", r"^filter\..*\.(smudge|process)$")
    pairs = (entry.partition("\n") for entry in names(git(directory, *HERE, *query, ok=(0, 1))))
    keys = (key for key, _, program in pairs if program not in ("", "cat"))
    return {key.removeprefix("filter.").rpartition(".")[0] for key in keys} - {"lfs"}


def settings_without(off: Iterable[str]) -> str:
    quoted = (name.replace("\\", "\\\\").replace('"', '\\"') for name in off)
    return "".join(
        f'[filter "{name}"]\nsmudge =\nclean =\nprocess =\nrequired = false\n'
        f'[diff "{name}"]\ntextconv = git hash-object --no-filters\ncachetextconv = false\n'
        for name in quoted
    )


def turn_off(entry: Path) -> None:
    """For the worktree with this git directory, which still shares objects and refs.

    git would read settings for one worktree only after a change to the user's own.
    """
    common, view = entry.parent.parent, entry / _VIEW
    view.mkdir()
    if off := drivers(entry):
        for name in _SHARED:
            (view / name).symlink_to(common / name)
        shutil.copyfile(common / "HEAD", view / "HEAD")
        theirs = (common / "config").read_bytes()
        (view / "config").write_bytes(theirs + os.fsencode(_NO_PRUNING + settings_without(off)))
        (entry / "commondir").write_text(f"{_VIEW}\n")


def is_off(worktree: Path) -> bool:
    return (pointed_to(worktree) / _VIEW).is_dir()


def filtered(worktree: Path, paths: Iterable[str], by: Collection[str]) -> list[str]:
    fields = names(git(worktree, "check-attr", "-z", "--stdin", "filter", stdin=listing(paths)))
    return [path for path, driver in zip(fields[::3], fields[2::3], strict=True) if driver in by]
