"""Keeps what someone left in a worktree of ours under a ref, before we reuse or remove it."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo import clutter
from parley_client.repo.git import git, line, listing, names

REFS = "refs/parley/kept"
# Neither filter runs anything that a file of the tree names.
SAFE_FILTER = re.compile(r"lfs|git-crypt(-[\w-]+)?")
_ALL_FILES = ("-uall", "--ignore-submodules=all")
_AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Parley"), ("EMAIL", "parley@localhost"))
}


def filters(work_tree: Path, env: dict[str, str] | None = None) -> list[str]:
    """The settings that would run a program when git reads a file."""
    query = ("config", "-z", "--get-regexp", r"^filter\..*\.(clean|process|required)$")
    return names(git(work_tree, *query, env=env, ok=(0, 1)))


def is_safe(setting: str) -> bool:
    """Of one of `filters`. Any other may be a script of the tree, or load one."""
    return bool(SAFE_FILTER.fullmatch(_driver(setting).removeprefix("filter.")))


def _driver(setting: str) -> str:
    return setting.partition("\n")[0].rpartition(".")[0]


def status(work_tree: Path, env: dict[str, str], *options: str) -> tuple[str, dict[str, bool]]:
    """HEAD, and each path that differs from it, with whether git tracks that."""
    query = ("status", "--porcelain=v2", "--branch", "-z", "--no-renames", *options)
    head, paths = "", {}
    for entry in names(git(work_tree, *query, env=env)):
        if entry.startswith("# branch.oid "):
            head = entry.split()[2]
        elif fields := {"?": 1, "1": 8, "u": 10}.get(entry[0]):
            paths[entry.split(" ", fields)[-1]] = entry[0] != "?"
    return head, paths


def unsaved(
    work_tree: Path, directory: Path, allowed_filters: Collection[str]
) -> tuple[str, list[str]]:
    """HEAD, and the files that `keep` would commit."""
    env = {"GIT_DIR": str(directory), "GIT_WORK_TREE": str(work_tree)}
    env |= _without(set(filters(work_tree, env)).difference(allowed_filters))
    head, paths = status(work_tree, env, *_ALL_FILES)
    return head, _but_clutter(work_tree, paths)


def _but_clutter(work_tree: Path, paths: dict[str, bool]) -> list[str]:
    return [path for path in paths if paths[path] or not clutter.is_clutter(work_tree / path)]


def keep(
    work_tree: Path,
    directory: Path,
    *,
    head: str,
    known: Collection[str],
    since: int,
    allowed_filters: Collection[str] | None,
    lasting: str = "refs",
) -> str | None:
    """Returns the ref, if there was anything to keep. `directory` is the git directory.

    Not worth a ref are the commit `head`, the trees `known`, and files that last changed before
    `since`, in nanoseconds. Only `allowed_filters` run, or with None, all. Only the refs under
    `lasting` outlive the worktree.
    """
    env = {"GIT_DIR": str(directory), "GIT_WORK_TREE": str(work_tree)}
    if allowed_filters is not None:
        env |= _without(set(filters(work_tree, env)).difference(allowed_filters))
    with tempfile.TemporaryDirectory(prefix="parley-") as scratch:
        index = env["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
        shutil.copy2(directory / "index", index)
        try:
            now, paths = status(work_tree, env, *_ALL_FILES)
        except ParleyError:  # A damaged index must not hold the worktree for ever.
            os.unlink(index)
            git(work_tree, "read-tree", "HEAD", env=env)
            now, paths = status(work_tree, env, *_ALL_FILES)
        parents = [] if now == "(initial)" else [now]
        edited = [
            path for path in _but_clutter(work_tree, paths) if changed_at(work_tree / path) > since
        ]
        commit = _commit(work_tree, env, edited, parents, known) if edited else ""
    if not commit:
        holding = ("for-each-ref", "--count=1", "--contains", now, lasting)
        if not parents or now == head or git(work_tree, *holding, env=env):
            return None
        commit = now
    git(work_tree, "update-ref", "--no-deref", ref := f"{REFS}/{commit[:12]}", commit, env=env)
    return ref


def _commit(
    work_tree: Path,
    env: dict[str, str],
    paths: list[str],
    parents: list[str],
    known: Collection[str],
) -> str:
    files = [each for path in paths for each in _files(work_tree, path)]
    gone = [path for path in files if not _is_file(work_tree, path)]
    update = ("update-index", "-z", "--replace")
    git(work_tree, *update, "--force-remove", "--stdin", stdin=listing(gone), env=env)
    there = listing(set(files).difference(gone))
    git(work_tree, *update, "--add", "--stdin", stdin=there, env=env)
    tree = line(git(work_tree, "write-tree", env=env))
    if tree in known:
        return ""
    options = [*(word for parent in parents for word in ("-p", parent)), "--no-gpg-sign"]
    message = os.fsencode(f"Keep the uncommitted work in {work_tree.name}\n")
    return line(git(work_tree, "commit-tree", *options, tree, stdin=message, env=env | _AUTHOR))


def _files(work_tree: Path, path: str) -> list[str]:
    """git lists a repository inside another as one directory."""
    if not path.endswith("/"):
        return [path]
    inside = (each.relative_to(work_tree) for each in (work_tree / path).rglob("*"))
    return [str(each) for each in inside if ".git" not in each.parts]


def _is_file(work_tree: Path, path: str) -> bool:
    place = work_tree / path
    return place.parent.resolve() == place.parent and (place.is_symlink() or place.is_file())


def changed_at(path: Path) -> int:
    """In nanoseconds. A deletion shows in the directory above."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime_ns


def _without(settings: Collection[str]) -> dict[str, str]:
    drivers = {*map(_driver, settings)}
    keys = [f"{driver}.{key}" for driver in drivers for key in ("clean", "process", "required")]
    env = {"GIT_CONFIG_COUNT": str(len(keys))}
    for number, key in enumerate(keys):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return env
