"""Checks a worktree's submodules out at its own commits, from objects that are already here.

`git submodule update` would use the network, and write the settings that all worktrees share. So
each submodule borrows from one of the user's clones of it, in whichever worktree has the commit.
"""

import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo import borrowing, decrypting
from parley_client.repo.borrowing import HERE
from parley_client.repo.git import GITLINK, git, line, names


def declared(work_tree: Path) -> dict[str, str]:
    """The commit of each, by its path. Without `.gitmodules`, git is not even asked."""
    if not (work_tree / ".gitmodules").is_file():
        return {}
    entries = names(git(work_tree, "ls-files", "--stage", "-z"))
    found = (entry.partition("\t") for entry in entries if entry.startswith(GITLINK))
    return {path: fields.split()[1] for fields, _, path in found}


def fill(
    work_tree: Path, home: Path, theirs: Sequence[Path], only_empty: bool, unread: bool
) -> list[str]:
    """Nested ones too. Returns a sentence for each whose commit is missing, and leaves it empty.

    Their git directories go in `home`. `theirs` are the user's work trees of the same repository.
    One that the user has cloned nowhere stays empty, as it is for them.
    """
    missing = []
    for path, commit in declared(work_tree).items():
        place = work_tree / path
        if place.resolve() != place:
            continue
        clones = [each / path for each in theirs if (each / path / ".git").exists()]
        own = home / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        present = borrowing.pointed_to(place)
        if only_empty and place.is_dir() and any(place.iterdir()):
            if present.exists():
                missing += fill(place, own / "nested", clones, only_empty, unread)
            continue
        lenders = [*map(borrowing.pointed_to, clones), *_stored(work_tree, path, theirs)]
        if lender := next((each for each in lenders if _has(each, commit)), None):
            if present != own:
                _empty(place, own)
            common = line(git(lender, *HERE, "rev-parse", "--git-common-dir"))
            settings = decrypting.settings_without(decrypting.drivers(lender)) if unread else ""
            borrowing.borrow(own, (lender / common).resolve(), commit, settings)
            borrowing.share_filter_data(own, lender, with_keys=not unread)
            borrowing.point(place, own)
        elif present == own or not _has(present, commit):  # Otherwise the set-up cloned it.
            _empty(place, own)
            if lenders:
                fetch = f"git -C {shlex.quote(str(clones[0] if clones else lenders[0]))} fetch"
                missing.append(
                    f"Submodule {path} needs commit {commit[:12]}, which no clone of it here has. "
                    f"Push that commit if need be, and then run: {fetch}"
                )
            continue
        whole = ("-c", "core.sparseCheckout=false")
        git(place, *whole, "checkout", "-q", "--force", "--detach", commit)
        missing += fill(place, own / "nested", clones, only_empty, unread)
    return missing


def checked_out(work_tree: Path) -> Iterator[tuple[Path, str]]:
    """Each that has files, at any depth, with the commit that it should be at."""
    for path, commit in declared(work_tree).items():
        place = work_tree / path
        if place.resolve() == place and (borrowing.pointed_to(place) / "HEAD").is_file():
            yield place, commit
            yield from checked_out(place)


def has_own_commits(directory: Path, clone: Path) -> bool:
    """Whether a git directory holds one that no remote has, nor the user's work tree `clone`."""
    offline = {"GIT_ALLOW_PROTOCOL": "none"}  # Its settings may be an agent's.
    unpushed = git(directory, *HERE, "rev-list", "--all", "--not", "--remotes", env=offline)
    if not unpushed or not (clone / ".git").exists():
        return bool(unpushed)
    return b" missing\n" in git(clone, "cat-file", "--batch-check", stdin=unpushed, env=offline)


def _stored(work_tree: Path, path: str, theirs: Sequence[Path]) -> list[Path]:
    """git keeps a clone by its name, even while the user's branch lacks the submodule."""
    query = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    pairs = (entry.partition("\n") for entry in names(git(work_tree, *query, ok=(0, 1))))
    called = [key[len("submodule.") : -len(".path")] for key, _, value in pairs if value == path]
    folders = [borrowing.pointed_to(each) / "modules" for each in theirs]
    return [
        folder / name
        for folder in folders
        for name in called
        # The name is the branch's to choose.
        if not os.path.isabs(name) and ".." not in name.split("/")
        if (folder / name / "HEAD").is_file()
    ]


def _has(directory: Path, commit: str) -> bool:
    try:
        git(directory, *HERE, "cat-file", "-e", f"{commit}^{{tree}}")
    except ParleyError:
        return False
    return True


def _empty(place: Path, own: Path) -> None:
    for each in filter(os.path.exists, (place, own)):
        shutil.rmtree(each)
    place.mkdir(parents=True)
