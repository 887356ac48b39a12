"""Git directories that read another's objects and settings, and write only their own.

A submodule in a worktree has one. So has the worktree itself while its set-up runs: git shares
settings and hooks between worktrees, and husky, pre-commit and their like would write the user's.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parley_client.repo.git import common_dir, git, line, users_setting

# For git in a git directory, whose `core.worktree` may have gone.
HERE = ("--git-dir=.", "--work-tree=.")


def pointed_to(work_tree: Path) -> Path:
    """The git directory that a work tree's `.git` is or names. It need not exist."""
    dot_git = work_tree / ".git"
    if dot_git.is_file():
        return (work_tree / line(dot_git.read_bytes()).removeprefix("gitdir: ")).resolve()
    return dot_git


def point(work_tree: Path, directory: Path) -> None:
    dot_git = work_tree / ".git"
    if dot_git.is_dir() and not dot_git.is_symlink():
        shutil.rmtree(dot_git)
    dot_git.unlink(missing_ok=True)
    dot_git.write_bytes(b"gitdir: %b\n" % os.fsencode(directory))


def share_filter_data(directory: Path, *lenders: Path, with_keys: bool = True) -> None:
    """git-crypt looks for its key in a worktree's own git directory, where there is none."""
    for name in ("git-crypt", "lfs") if with_keys else ("lfs",):
        if found := [each / name for each in lenders if (each / name).is_dir()]:
            (directory / name).unlink(missing_ok=True)
            (directory / name).symlink_to(found[0])


def borrow(directory: Path, lender: Path, head: str, settings: str = "") -> None:
    """Make or renew `directory`, detached at `head`, with the refs that `lender` has now."""
    for folder in ("objects/info", "refs", "hooks", "info"):
        (directory / folder).mkdir(parents=True, exist_ok=True)
    config = _include(lender / "config") + "[core]\nrepositoryformatversion = 1\nbare = false\n"
    config += settings
    if len(head) == 64:
        config += "[extensions]\nobjectformat = sha256\n"
    refs = git(lender, *HERE, "for-each-ref", "--format=%(objectname) %(refname)")
    (directory / "packed-refs").write_bytes(refs)
    (directory / "config").write_bytes(os.fsencode(config))
    (directory / "objects/info/alternates").write_bytes(os.fsencode(f"{lender / 'objects'}\n"))
    (directory / "HEAD").write_text(f"{head}\n")
    for name in ("shallow", "info/exclude", "info/attributes"):
        (directory / name).unlink(missing_ok=True)
        if (lender / name).is_file():
            shutil.copyfile(lender / name, directory / name)


@contextmanager
def stand_in(worktree: Path) -> Iterator[dict[str, str]]:
    """Meanwhile git in `worktree`, given these variables, writes no setting or hook of the user's.

    A kill leaves only the worktree's `.git` astray, which `worktrees` does not rely on.
    """
    real, common = pointed_to(worktree), common_dir(worktree)
    # It outlasts the set-up, which may clone submodules into it.
    directory = real / "set-up/.git"
    # Not otherwise: pre-commit refuses to install where this is set.
    has_hooks = users_setting(worktree, "core.hooksPath", "path")
    settings = f"hooksPath = {_quoted(directory / 'hooks')}\n" if has_hooks else ""
    head = line(git(worktree, "rev-parse", "HEAD"))
    borrow(directory, common, head, settings + "sparseCheckout = false\n")
    share_filter_data(directory, real, common)
    if common.name == ".git":  # A script finds the checkout's files beside the common directory.
        for name in set(os.listdir(common.parent)).difference(os.listdir(directory.parent)):
            (directory.parent / name).symlink_to(common.parent / name)
    shutil.copy2(real / "index", directory / "index")
    personal = directory / "personal-config"
    personal.write_bytes(os.fsencode("".join(map(_include, _personal_files()))))
    point(worktree, directory)
    try:
        yield {"GIT_CONFIG_GLOBAL": str(personal)}
    finally:
        if worktree.is_dir():
            point(worktree, real)


def _personal_files() -> list[Path]:
    if chosen := os.environ.get("GIT_CONFIG_GLOBAL"):
        return [Path(chosen).absolute()]
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [folder / "git/config", Path.home() / ".gitconfig"]


def _include(file: Path) -> str:
    return f"[include]\npath = {_quoted(file)}\n"


def _quoted(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
