"""Worktrees of our own: made detached, filled from a tree, and marked so that we remove no other.

Whatever reuses or removes one first keeps the work in it, and returns the refs for the caller to
name. `preparation` makes one ready for checks and agents.
"""

import os
import re
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import attrs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.repo import borrowing, clutter, copies, decrypting, rescue, submodules
from parley_client.repo.git import common_dir, git, line, names
from parley_client.store.folder import Folder

# The reason on git's lock, which also keeps `git worktree prune` away.
MARK = "in use by Parley"
_WHOLE = ("-c", "core.sparseCheckout=false")
# git fails on reading the entry of a worktree that another git is still adding.
_REGISTRY = threading.Lock()
_OWN = ".parley"
_FILTER_FAILED = re.compile(r"smudge filter (\S+) failed|external filter '\"?([^ '\"]+)|(git-lfs)")


@attrs.frozen
class _Filled:
    """What we put in a worktree. One that a release made has no such record."""

    entry: str = ""
    """Its git directory, since anything that runs in it can change its `.git`."""
    head: str = ""
    tree: str = ""
    filters: list[str] = attrs.Factory(list)


def create(
    root: Path,
    path: Path,
    *,
    head: str,
    tree: str,
    known: Collection[str] = (),
    unread: bool = False,
    sandboxed: bool = False,
) -> list[str]:
    """A worktree at `path`, outside the project, with HEAD at `head` and the files of `tree`.

    It replaces one that we made there before, as `remove` does; give it a new `WorkTree` cache.
    It has no ignored files. In an `unread` one, encrypted files stay encrypted. In one for a
    `sandboxed` agent, `contents` and `remove` run no filter but the safe ones.
    """
    kept = remove(root, path, known=known)
    place = path.resolve()
    options = ("--detach", "--no-checkout", "--lock", "--reason", MARK)
    with _naming(kept):
        with _REGISTRY:
            git(root, *_WHOLE, "worktree", "add", *options, str(place), head)
        entry = borrowing.pointed_to(place)
        if unread:
            decrypting.turn_off(entry)
        else:
            borrowing.share_filter_data(entry, borrowing.pointed_to(root), entry.parent.parent)
        _check_out(place, "read-tree", "--reset", "-u", tree)
        filters = [each for each in rescue.filters(place) if not sandboxed or rescue.is_safe(each)]
        _record(place, _Filled(str(entry), head, tree, filters))
        _fill_submodules(root, place)
    return kept


def switch(root: Path, path: Path, commit: str, *, spared: Collection[str] = ()) -> list[str]:
    """Reuse our worktree for `commit`. Ignored files stay, and so do the untracked paths `spared`.

    One that is missing or damaged is made anew, and then its `own_directory` holds nothing of the
    caller's.
    """
    place, kept = path.parent.resolve() / path.name, []
    filled = _filled(place)
    with suppress(OSError, ParleyError):
        entry = borrowing.pointed_to(place)
        if _is_entry_of(entry, place) and line((entry / "locked").read_bytes()) == MARK:
            kept = _keep(root, place, entry, filled, (), trusting=True)
            try:
                _record(place, attrs.evolve(filled, entry=str(entry), head=commit, tree=""))
                _reuse(root, place, commit, spared)
            except (OSError, ParleyError):
                (entry / "index").unlink(missing_ok=True)  # So nothing is kept a second time.
            else:
                return kept
    with _naming(kept):
        return kept + create(root, path, head=commit, tree=commit)


def _reuse(root: Path, place: Path, commit: str, spared: Collection[str]) -> None:
    before = [each for each, _ in submodules.checked_out(place)]
    _check_out(place, "checkout", "-q", "--force", "--detach", commit)
    _fill_submodules(root, place)
    now = [each for each, _ in submodules.checked_out(place)]
    for dropped in set(before).difference(now):
        if (dropped / ".git").exists():  # git leaves the files of a dropped submodule behind.
            raise FileExistsError(dropped)
    for each in (place, *now):
        prefix = "" if each == place else f"{each.relative_to(place)}/"
        inside = (name.removeprefix(prefix) for name in spared if name.startswith(prefix))
        patterns = (re.sub(r"([\\*?\[ ])", r"\\\1", name) for name in inside)
        git(each, "clean", "-ffdq", *(f"--exclude=/{pattern}" for pattern in patterns))


def untracked(place: Path) -> list[str]:
    """The paths that `switch` would delete, those in submodules included."""
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory")
    found = names(git(place, *listing))
    for inner, _ in submodules.checked_out(place):
        found += [f"{inner.relative_to(place)}/{name}" for name in names(git(inner, *listing))]
    return found


@attrs.frozen
class Contents:
    """What a worktree holds that would go with it."""

    head: str
    changed: list[str]
    """The files that differ from HEAD, also in submodules. None is ignored, a copy or clutter."""
    submodules_ahead: list[str]
    """Those with a commit that is neither pushed nor in the user's clone."""
    submodules_astray: list[str]
    """Those with files, and no git directory of ours. Whoever made theirs chose its settings."""


def contents(root: Path, place: Path) -> Contents:
    """It changes nothing, and runs no filter that came after the worktree."""
    filled = _filled(place)
    entry = _entry(root, place, filled)
    if entry is None or borrowing.pointed_to(place) != entry:
        raise ParleyError("not_ours", f"{place} is no longer a worktree of {root}.")
    head, changed = rescue.unsaved(place, entry, filled.filters)
    ahead, astray, paths = [], [], [*map(Path, submodules.declared(place))]
    for path in paths:
        inner = place / path
        if not inner.is_dir() or clutter.is_empty(inner):
            continue
        directory = borrowing.pointed_to(inner).resolve()
        if not (directory.is_relative_to(entry) and (directory / "HEAD").is_file()):
            astray.append(str(path))
            continue
        paths += [path / each for each in submodules.declared(inner)]
        changed += [
            f"{path}/{each}" for each in rescue.unsaved(inner, directory, filled.filters)[1]
        ]
        if submodules.has_own_commits(directory, root / path):
            ahead.append(str(path))
    given = copies.given(copies_record(place))
    return Contents(head, [each for each in changed if each not in given], ahead, astray)


def settle(path: Path) -> None:
    """Say that what lies in the worktree now is nobody's work: a gate left it there."""
    own_directory(path).mkdir(exist_ok=True)
    (own_directory(path) / "settled").touch()


def remove(root: Path, path: Path, *, known: Collection[str] = ()) -> list[str]:
    """Delete our worktree. Files that make up one of the trees `known` need no keeping.

    Nothing there is fine. Anything that we did not make raises ParleyError `not_ours`.
    """
    place, kept = path.parent.resolve() / path.name, []
    with _REGISTRY:
        fields = listed(root).get(place)
        ours = fields.get("locked") == MARK if fields else _is_forgotten(root, place)
        if place.is_symlink() or (not ours and place.exists() and not _is_vacant(place)):
            raise ParleyError("not_ours", f"Parley did not make {path}, and leaves it alone.")
        try:
            filled = _filled(place)
            if ours and fields and (entry := _entry(root, place, filled)):
                kept = _keep(root, place, entry, filled, known, trusting=False)
                (entry / "index").unlink(missing_ok=True)  # Or half a removal would pass for work.
            if place.exists() and (ours or os.listdir(place)):
                shutil.rmtree(place)  # git will not remove one that is damaged or half made.
            if own_directory(place).exists():
                shutil.rmtree(own_directory(place))
        except OSError as error:
            said = f"Could not remove {path}: {error}. {kept_in_words(kept)}"
            raise ParleyError("git_failed", said.strip()) from error
        if ours and fields:
            git(root, "worktree", "remove", "--force", "--force", str(place))
    return kept


def kept_in_words(refs: Collection[str]) -> str:
    return f"Work left in a worktree is kept as {', '.join(refs)}." if refs else ""


def own_directory(path: Path) -> Path:
    """Beside the worktree, for what belongs to it but is no part of the tree. It goes with it."""
    return path.with_name(f".{path.name}{_OWN}")


def copies_record(path: Path) -> Path:
    return own_directory(path) / "copies"


def within(folder: Path) -> list[Path]:
    """The places in `folder` that may be worktrees."""
    found = (each for each in folder.glob("*") if each.is_dir())
    own = re.compile(rf"\.(.+){re.escape(_OWN)}")
    return sorted(
        {folder / (m[1] if (m := own.fullmatch(each.name)) else each.name) for each in found}
    )


def missing_submodules(root: Path, place: Path) -> list[str]:
    """A sentence for each submodule that lacks its commit."""
    return _fill_submodules(root, place, only_empty=True)


def _fill_submodules(root: Path, place: Path, *, only_empty: bool = False) -> list[str]:
    if not (place / ".gitmodules").is_file():
        return []
    home = borrowing.pointed_to(place) / "submodules"
    return submodules.fill(place, home, checkouts(root), only_empty, decrypting.is_off(place))


def _check_out(place: Path, *arguments: str) -> None:
    try:
        git(place, *_WHOLE, *arguments)
    except ParleyError as error:
        if not (found := _FILTER_FAILED.search(error.message)):
            raise
        name = os.path.basename(next(filter(None, found.groups())))
        raise ParleyError(
            "filter_failed",
            f"git's filter `{name}` could not check the files out in a worktree. See that it is "
            "installed, and has what it needs, as after `git-crypt unlock` or `git lfs fetch`.",
        ) from error


@contextmanager
def _naming(kept: list[str]) -> Iterator[None]:
    """A failure must not hide what was kept before it."""
    try:
        yield
    except ParleyError as error:
        raise ParleyError(error.code, f"{error.message} {kept_in_words(kept)}".strip()) from error


def _keep(
    root: Path, place: Path, entry: Path, filled: _Filled, known: Collection[str], *, trusting: bool
) -> list[str]:
    """Unless `trusting`, no filter runs that came after the worktree: a worker may have set it."""
    if not (entry / "index").exists():  # It was never filled, or is half removed.
        return []
    copies.withdraw(place, copies_record(place))
    settled = own_directory(place) / "settled"
    since = settled.stat().st_mtime_ns if settled.exists() else 0
    if not place.exists():  # Its commits are still there to keep.
        place.mkdir(parents=True)
        since = place.stat().st_ctime_ns
    keep = partial(rescue.keep, since=since, allowed_filters=None if trusting else filled.filters)
    kept = [keep(place, entry, head=filled.head, known=[filled.tree, *known])]
    if (place / ".gitmodules").is_file():
        borrowing.point(place, entry)
        for inner, commit in submodules.checked_out(place):
            directory = borrowing.pointed_to(inner)
            if (directory / "index").exists() and (
                ref := keep(inner, directory, head=commit, known=(), lasting="refs/remotes")
            ):
                kept.append(_bring_home(root, inner.relative_to(place), directory, ref))
    return list(filter(None, kept))


def _bring_home(root: Path, path: Path, directory: Path, ref: str) -> str:
    """A submodule's git directory goes with the worktree, so its ref moves to the user's."""
    clone = root / path if (root / path / ".git").exists() else root
    options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    git(
        clone, "-c", "protocol.file.allow=always", "fetch", *options, str(directory), f"{ref}:{ref}"
    )
    return ref if clone == root else f"{ref} in {clone}"


def _record(place: Path, filled: _Filled) -> None:
    data = record_formats.encode(attrs.asdict(filled))
    Folder(str(own_directory(place))).replace("filled.json", data)


def _filled(place: Path) -> _Filled:
    try:
        file = own_directory(place) / "filled.json"
        return record_formats.load(file, _Filled, repair="") or _Filled()
    except ParleyError as error:
        if error.code == "newer_format":
            raise
        return _Filled()


def _entry(root: Path, place: Path, filled: _Filled) -> Path | None:
    if filled.entry and _is_entry_of(Path(filled.entry), place):
        return Path(filled.entry)
    entries = (common_dir(root) / "worktrees").iterdir()
    return next((each for each in entries if _is_entry_of(each, place)), None)


def _is_entry_of(entry: Path, place: Path) -> bool:
    back = entry / "gitdir"
    return back.is_file() and (entry / line(back.read_bytes())).parent.resolve() == place


def listed(root: Path) -> dict[Path, dict[str, str]]:
    """Every worktree, the main one first, with git's fields: `HEAD`, `branch`, `locked`..."""
    entries = os.fsdecode(git(root, "worktree", "list", "--porcelain", "-z")).split("\0\0")[:-1]
    found = (dict(field.partition(" ")[::2] for field in entry.split("\0")) for entry in entries)
    return {Path(fields["worktree"]): fields for fields in found}


def checkouts(root: Path) -> list[Path]:
    """`root`, and the user's other work trees of its repository."""
    with _REGISTRY:
        found = listed(root)
    theirs = (place for place, fields in found.items() if fields.get("locked") != MARK)
    return list(dict.fromkeys([root, *theirs]))


def _is_vacant(place: Path) -> bool:
    return place.is_dir() and clutter.is_empty(place)


def _is_forgotten(root: Path, place: Path) -> bool:
    """Whether `place`, which git does not list, was this repository's: before a new clone, say."""
    return borrowing.pointed_to(place).is_relative_to(common_dir(root) / "worktrees")
