"""The lane's two optional git hooks: one adds the trailer, one guards main.

The lane's own git runs no hooks, so its moves pass the guard. A hook that was there before is
set aside, runs first, and is put back on removal.
"""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.repo.git import common_dir, users_setting

_MARK = "# Written by `parley lane`, which replaces or removes this file as a whole."
_KEPT = ".before-parley"


class Hook(NamedTuple):
    name: str
    body: str
    """Shell, in which `$main` and `$trailer` are the policy's and `$kept` is the earlier hook."""


TRAILER = Hook(
    "commit-msg",
    r"""if [ -x "$kept" ]; then "$kept" "$@" || exit; fi
# An empty message must stay empty, since that is how a commit is called off.
[ -n "$(sed '/ ------* >8 ------*$/,$d' "$1" | git stripspace --strip-comments)" ] || exit 0
branch=$(git branch --show-current)
exec git -c trailer.separators=: interpret-trailers --in-place --no-divider \
    --if-exists doNothing --if-missing add --trailer "$trailer: ${branch:-detached}" "$1"
""",
)

GUARD = Hook(
    "reference-transaction",
    r"""updates=$(cat)
if [ -x "$kept" ]; then printf '%s\n' "$updates" | "$kept" "$@" || exit; fi
[ "$1" = prepared ] || exit 0

# `git gc` drops the loose ref once it is packed. A real deletion also locks packed-refs.
is_packing() {
    packed=$(git rev-parse --git-path packed-refs)
    case $new in *[!0]*) return 1 ;; esac
    [ ! -e "$packed.lock" ] && grep -qsxF "$old $main" "$packed"
}

# One new commit, made where main is checked out. One that a branch has is a delivery.
is_direct_commit() {
    [ "$(git symbolic-ref -q HEAD)" = "$main" ] &&
        [ "$(git rev-parse "$new^@" 2>/dev/null)" = "$now" ] &&
        [ -n "$(git rev-list -1 "$new" --not --all)" ] &&
        { [ -z "$trailer" ] || [ -n "$(git -c trailer.separators=: rev-list -1 \
            --no-commit-header --encoding=UTF-8 \
            --format="%(trailers:key=$trailer,valueonly)" "$new")" ]; }
}

printf '%s\n' "$updates" | while read -r old new ref; do
    [ "$ref" = "$main" ] || continue
    now=$(git rev-parse -q --verify "$main") || continue
    if [ "$new" = "$now" ] || is_packing || is_direct_commit; then continue; fi
    echo "Only the lane moves $main, apart from a new commit${trailer:+ with a $trailer trailer}" \
        "where it is checked out. Use: parley lane submit BRANCH --as ROLE" >&2
    echo "git may already have changed your files. See: git status" >&2
    exit 1
done
""",
)


def install(root: Path, hook: Hook, main: str, trailer: str | None) -> Path:
    """`main` is a full ref name."""
    path = _path(root, hook)
    kept = path.with_name(path.name + _KEPT)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    foreign = os.path.lexists(path) and not _is_ours(path)
    if foreign and os.path.lexists(kept):
        raise ParleyError("hook_exists", f"Both {path} and {kept} exist. Merge or remove one.")
    values = f"main={shlex.quote(main)} trailer={shlex.quote(trailer or '')}"
    draft.write_text(f'#!/bin/sh\n{_MARK}\n{values} kept="$0{_KEPT}"\n{hook.body}', "utf-8")
    draft.chmod(0o755)
    if foreign:
        path.rename(kept)
    draft.replace(path)
    _check_that_git_runs(root, path)
    return path


def remove(root: Path, hook: Hook) -> bool:
    """Whether it was installed."""
    path = _path(root, hook)
    if not _is_ours(path):
        return False
    kept = path.with_name(path.name + _KEPT)
    if os.path.lexists(kept):
        kept.replace(path)
    else:
        path.unlink()
    return True


def _path(root: Path, hook: Hook) -> Path:
    return common_dir(root) / "hooks" / hook.name


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().splitlines()[1:2] == [_MARK.encode()]


def _check_that_git_runs(root: Path, path: Path) -> None:
    """Another hooks directory may be tracked, or shared by repositories, so we never write it."""
    chosen = users_setting(root, "core.hooksPath", "path")
    if not chosen or (used := (root / chosen).resolve() / path.name) == path:
        return
    call = f'"$(git rev-parse --git-common-dir)/hooks/{path.name}" "$@"'
    if not (used.is_file() and call.encode() in used.read_bytes()):
        raise ParleyError(
            "hooks_elsewhere",
            f"The hook is written, but core.hooksPath keeps git from running it. "
            f"End the script {used} with: {call}",
        )
