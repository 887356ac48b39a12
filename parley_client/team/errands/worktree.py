"""A member's worktree, with a private copy of its index.

In the worktree, git only compares and lists. What it stores or checks out goes through a private
directory. It never runs in a submodule or a nested repository, whose settings are the member's.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo import borrowing, clutter
from parley_client.repo.differences import Change, changes
from parley_client.repo.git import ABSENT, GITLINK, git, line, listing, names
from parley_client.team.errands import files
from parley_client.team.errands.caller import Errand
from parley_client.team.errands.filters import Filters
from parley_client.text.lists import named

_CHANGED = ("ls-files", "-z", "--modified", "--deleted")
_NEW = ("ls-files", "-z", "--others", "--exclude-standard")


class Worktree:
    def __init__(self, errand: Errand, main: str) -> None:
        self.top = Path(errand.member.directory).resolve()
        self.entry = _entry(errand.common, self.top)
        """Its own git directory. git is never pointed there: some sandboxes can write it."""
        self.left_out: dict[str, str] = {}
        """What `stage` did not take, and why."""
        self._errand, self._filters = errand, Filters(errand.root, main)
        self._index = errand.root.with_name("index")

    def stage(self, head: str) -> str:
        """Like `git add --all`, on the copy of the index. Returns the tree."""
        if (lock := self.entry / "index.lock").exists():
            raise ParleyError(
                "busy", f"Another git holds {lock}. If that lasts, ask the person to delete it."
            )
        try:
            shutil.copy2(self.entry / "index", self._index)
            entries = self._entries()
        except (OSError, ParleyError):  # Missing, damaged, or split in two files.
            self._index.unlink(missing_ok=True)
            self._git("read-tree", head)
            entries = self._entries()
        submodules = {path for path, mode in entries.items() if mode == GITLINK}
        for path in submodules:
            if self._has_edits(path):
                self.left_out[path] = "edits inside a submodule"
        self._refresh()
        paths = {*names(self._git(*_CHANGED, tree=self.top))} - submodules
        paths.update(filter(self._is_work, names(self._git(*_NEW, tree=self.top))))
        rules = {path for path in paths if os.path.basename(path) == ".gitattributes"}
        self._take(rules, {})
        self._take(paths - rules, self._filters.of(paths - rules, self._index))
        return line(self._git("write-tree"))

    def switch(self, old: str, new: str) -> None:
        """From the tree that `stage` gave to another. All is prepared before a file is touched."""
        changed = changes(self._errand.root, old, new)
        self._check_nothing_is_lost(changed)
        self._git("read-tree", "-m", "-i", new)
        coming = {each.path: each for each in changed if each.new_mode not in (ABSENT, GITLINK)}
        fresh = Path(tempfile.mkdtemp(dir=self._index.parent))
        self._git("checkout-index", "-z", "--stdin", stdin=listing(coming), tree=fresh)
        for path, name in self._filters.of(coming, self._index).items():
            if not (fresh / path).is_symlink():
                (fresh / path).write_bytes(self._filters.load(name, path, coming[path].new_id))
        for each in changed:
            if each.old_mode == GITLINK:
                files.remove_empty(self.top, each.path)
            elif each.new_mode in (ABSENT, GITLINK) and each.old_mode != ABSENT:
                files.remove(self.top, each.path)
        for each in changed:
            if each.path in coming:
                files.copy(fresh, self.top, each.path)
            elif each.new_mode == GITLINK:
                files.make_directory(self.top, each.path)

    def save_index(self) -> None:
        """Under git's own lock, so that `git status` in the worktree agrees with the branch."""
        self._refresh()
        lock = self.entry / "index.lock"
        with lock.open("xb") as file:
            file.write(self._index.read_bytes())
            file.flush()
            # git compares the index's time with its files', to know which it must read again.
            written = self._index.stat().st_mtime_ns
            os.utime(file.fileno(), ns=(written, written))
        lock.replace(self.entry / "index")

    def _take(self, paths: Collection[str], filtered: dict[str, str]) -> None:
        if not paths:
            return
        copies = Path(tempfile.mkdtemp(dir=self._index.parent))
        there = {path for path in paths if files.copy(self.top, copies, path)}
        cleaned = {path for path in there if path in filtered and not (copies / path).is_symlink()}
        rows = []
        for path in cleaned:
            mode = "100755" if (copies / path).stat().st_mode & stat.S_IXUSR else "100644"
            blob = self._filters.store(filtered[path], path, copies / path)
            rows.append(f"{mode} {blob}\t{path}")
        update = ("update-index", "-z", "--add", "--replace")
        self._git(*update, "--force-remove", "--stdin", stdin=listing({*paths} - there))
        self._git(*update, "--stdin", stdin=listing(there - cleaned), tree=copies)
        self._git(*update, "--index-info", stdin=listing(rows))

    def _is_work(self, path: str) -> bool:
        """Of a file that git neither tracks nor ignores."""
        place = self.top / path
        if path.endswith("/"):
            self.left_out[path] = "a repository of its own"
        elif place.is_symlink() and not Path(os.path.realpath(place)).is_relative_to(self.top):
            self.left_out[path] = "a link that leads out of the worktree"
        else:
            found = place.lstat()
            # While a command runs, a sandbox may hold a name with an empty read-only file.
            is_placeholder = found.st_mode == stat.S_IFREG | 0o444 and not found.st_size
            return not (is_placeholder or clutter.is_clutter(place))
        return False

    def _has_edits(self, submodule: str) -> bool:
        """Only its index is read, as data."""
        place = self.top / submodule
        index = borrowing.pointed_to(place) / "index"
        if place.resolve() != place or not index.is_file():
            return False
        found = names(self._git(*_CHANGED, *_NEW[2:], tree=place, index=index))
        return not all(clutter.is_clutter(place / each) for each in found)

    def _check_nothing_is_lost(self, changed: list[Change]) -> None:
        going = {each.path for each in changed if each.old_mode != ABSENT}
        found = set()
        for each in changed:
            if each.old_mode == ABSENT and each.new_mode != GITLINK:
                place = self.top / each.path
                inside = () if place.is_symlink() else place.rglob("*")
                for other in (*place.parents[: each.path.count("/")], place, *inside):
                    if other.is_symlink() or other.is_file():
                        found.add(str(other.relative_to(self.top)))
        if in_the_way := sorted(found - going):
            raise ParleyError(
                "in_the_way",
                f"Main's files would replace {named(in_the_way)}, which your branch does not "
                "track. Move that away, and call this again.",
            )

    def _entries(self) -> dict[str, str]:
        rows = names(self._git("ls-files", "--stage", "-z"))
        return {row.partition("\t")[2]: row[:6] for row in rows}

    def _refresh(self) -> None:
        env = self._filters.off(but_the_safe=True) | self._place(self.top)
        asked = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        git(self.top, *asked, env=env, index=self._index, ok=(0, 1))

    def _git(
        self,
        *arguments: str,
        stdin: bytes = b"",
        tree: Path | None = None,
        index: Path | None = None,
    ) -> bytes:
        tree = tree or self._errand.root
        env = self._filters.off() | self._place(tree)
        return git(tree, *arguments, stdin=stdin, env=env, index=index or self._index)

    def _place(self, tree: Path) -> dict[str, str]:
        return {"GIT_DIR": str(self._errand.common), "GIT_WORK_TREE": str(tree)}


def _entry(common: Path, top: Path) -> Path:
    for back in common.glob("worktrees/*/gitdir"):
        if (back.parent / line(back.read_bytes())).parent.resolve() == top and top.is_dir():
            return back.parent
    raise ParleyError(
        "no_worktree", f"git has no worktree at {top}. Ask the person to run: parley team up"
    )
