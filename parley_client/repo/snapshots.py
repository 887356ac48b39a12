"""The state of a work tree as plain data, taken without touching the user's index.

A `WorkTree` keeps an index of its own in a cache directory. A snapshot runs `git add --all` on that
index and writes it as a tree, so one id stands for every tracked and untracked file, and only the
files whose size or time changed are read again. What a tree cannot hold is recorded beside it:
HEAD, the user's index, git's settings, protected ignored files, submodules and escaping links.

It does not see empty directories, special files, permission bits other than the executable one,
ignored files that are not protected, or writes through a link that already left the tree.
Untracked `clutter` is listed, but is no part of the state.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs

from parley_client.errors import ParleyError
from parley_client.repo import clutter, git_settings, ignored_files
from parley_client.repo.git import GITLINK, LINK, git, line, listing, names, top_level
from parley_client.structuring import structure

# The end of an entry of `ls-files --stage -z`.
_CLUTTER_NAME = re.compile(rb"[\t/]%b\x00" % clutter.NAME.encode())


@attrs.frozen
class Snapshot:
    """Paths are relative to the root. Compare two with `differences.between`."""

    head: str | None
    """None before the first commit."""
    branch: str | None
    """A full ref name; None if HEAD is detached."""
    tree: str
    """Every tracked and untracked file. `git.keep` it if it is needed later."""
    staged: str
    """A hash of the entries of the user's index."""
    seal: dict[str, str]
    protected: dict[str, str]
    nested: dict[str, str]
    """Submodules and nested repositories, each with a digest of its own state."""
    escaping: dict[str, str]
    """Links that lead out of the tree or into .git, and where to."""
    ignored: list[str]
    ignored_rules: dict[str, str]
    """The text of each .gitignore that is itself ignored, and so is not in `tree`."""
    clutter: dict[str, str] = attrs.Factory(dict)
    """What was left out as clutter, with fingerprints."""
    released: dict[str, dict[str, str]] = attrs.Factory(dict)
    """`seal` and `nested` as a release took them. Empty if a release took this snapshot."""

    def to_json(self) -> dict[str, Any]:
        """Dump it with `ensure_ascii` on: names that are not UTF-8 hold surrogates."""
        return attrs.asdict(self)

    @staticmethod
    def from_json(data: object) -> "Snapshot":
        return structure(data, Snapshot, forbid_extra_keys=False)

    @property
    def digest(self) -> str:
        """A SHA-256 of the state, which build products in ignored places do not change."""
        state = self.to_json() | {"ignored": None, "ignored_rules": None}
        del state["clutter"], state["released"]
        return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()

    def as_released(self) -> "Snapshot":
        """What a release would have taken, to which every key of git's configuration counted."""
        if not self.released:
            return self
        seal, nested = self.released["seal"], self.released["nested"]
        return attrs.evolve(self, seal=seal, nested=nested, released={})


def require_seal(root: Path, sealed: Snapshot | None) -> git_settings.Seals:
    """Raises ParleyError `seal_broken` unless git's settings are still those of `sealed`."""
    seals = git_settings.seals(root)
    if sealed:
        now = seals.current if sealed.released else seals.released
        if broken := changed_keys(sealed.seal, now):
            raise ParleyError("seal_broken", f"git's settings changed: {', '.join(broken)}.")
    return seals


class WorkTree:
    """`root` is the top of a work tree. `cache` is a directory outside it, for this one alone.

    One process uses a cache at a time. It may be kept across restarts.
    """

    def __init__(self, root: Path, cache: Path) -> None:
        self.root = root.resolve()
        self._cache = cache.absolute()
        self._index = self._cache / "index"
        # The files named as clutter that count all the same: those that git or we already had.
        self._counted = self._cache / "counted"
        self._lock = threading.Lock()

    def snapshot(self, *, fresh: bool = False, sealed: Snapshot | None = None) -> Snapshot:
        """`fresh` rereads every file instead of trusting sizes and times: use it for a last look.

        With `sealed`, git's settings must still be that snapshot's, or ParleyError `seal_broken`
        is raised before a filter planted in them can run.
        """
        with self._lock, ThreadPoolExecutor() as pool:
            try:
                return self._snapshot(pool, fresh, sealed)
            except OSError as error:
                raise ParleyError("git_failed", f"Could not read {self.root}: {error}") from error

    def _snapshot(self, pool: ThreadPoolExecutor, fresh: bool, sealed: Snapshot | None) -> Snapshot:
        root, index = self.root, self._index
        # Without its .git, git would answer for whatever repository lies above.
        if top_level(root) != root:
            raise ParleyError("git_failed", f"{root} is not the top of a git work tree.")
        seals = require_seal(root, sealed)
        staged = pool.submit(git, root, "ls-files", "--stage", "-z")
        branch = pool.submit(git, root, "symbolic-ref", "-q", "HEAD", ok=(0, 1))
        head = line(git(root, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1))) or None
        self._update_index(head, fresh)
        entries, left_out = self._without_clutter()
        ignoring = pool.submit(ignored_files.ignored, root, index)
        tree = pool.submit(git, root, "write-tree", index=index)
        targets = {path: Path(os.path.realpath(root / path)) for path in _with_mode(entries, LINK)}
        ignored = self._sift(ignoring.result(), left_out)
        nested = {p: self._nested(p, fresh, left_out) for p in _with_mode(entries, GITLINK)}
        return Snapshot(
            head=head,
            branch=line(branch.result()) or None,
            tree=line(tree.result()),
            staged=hashlib.sha256(staged.result()).hexdigest(),
            seal=seals.current,
            protected=ignored_files.protected(root, ignored),
            nested={path: digest for path, (digest, _) in nested.items()},
            escaping={
                path: str(target)
                for path, target in targets.items()
                if not target.is_relative_to(root) or ".git" in target.relative_to(root).parts
            },
            ignored=ignored,
            ignored_rules={
                path: os.fsdecode((root / path).read_bytes())
                for path in ignored
                if os.path.basename(path) == ".gitignore" and (root / path).is_file()
            },
            clutter={path: ignored_files.fingerprint(root / path) for path in left_out},
            released={
                "seal": seals.released,
                "nested": {path: digest for path, (_, digest) in nested.items()},
            },
        )

    def _update_index(self, head: str | None, fresh: bool) -> None:
        root, index = self.root, self._index
        self._cache.mkdir(parents=True, exist_ok=True)
        for lock in self._cache.glob("*.lock"):  # Left by a kill.
            lock.unlink()
        forced = self._cache / "tracked-but-ignored"
        if not index.exists():
            options = ("-z", "--cached", "--ignored", "--exclude-standard")
            forced.write_bytes(git(root, "ls-files", *options))
            self._seed(head or "--empty")
        elif fresh:
            self._seed(line(git(root, "write-tree", index=index)))
        if not self._counted.exists():
            known = (git(root, "ls-files", "--stage", "-z", index=each) for each in (None, index))
            self._counted.write_bytes(listing(_named_as_clutter(b"".join(known))))
        git(root, "add", "--all", "--sparse", index=index)
        if (root / ".gitmodules").exists():  # Newer gits skip a submodule with `ignore = all`.
            entries = git(root, "ls-files", "--stage", "-z", index=index)
            update = ("update-index", "--remove", "--ignore-skip-worktree-entries", "-z", "--stdin")
            git(root, *update, stdin=listing(_with_mode(entries, GITLINK)), index=index)
        # Once such a file has been deleted, `add` would never see it come back.
        if present := [path for path in names(forced.read_bytes()) if (root / path).is_file()]:
            git(root, "update-index", "--add", "-z", "--stdin", stdin=listing(present), index=index)

    def _without_clutter(self) -> tuple[bytes, list[str]]:
        """Takes it out of our index again. Returns the entries that stay, and the paths that go."""
        root, index = self.root, self._index
        entries, found = git(root, "ls-files", "--stage", "-z", index=index), list[str]()
        self._sift(_named_as_clutter(entries) - set(names(self._counted.read_bytes())), found)
        if found:
            remove = ("update-index", "--force-remove", "-z", "--stdin")
            git(root, *remove, stdin=listing(found), index=index)
            entries = git(root, "ls-files", "--stage", "-z", index=index)
        return entries, found

    def _sift(self, paths: Iterable[str], left_out: list[str]) -> list[str]:
        """Those that are not clutter, in order. The others are added to `left_out`."""
        kept: list[str] = []
        for path in sorted(paths):
            (left_out if clutter.is_clutter(self.root / path) else kept).append(path)
        return kept

    def _seed(self, tree: str) -> None:
        """An index with no file times, so that `add` reads everything."""
        root, draft = self.root, self._cache / "draft"
        draft.unlink(missing_ok=True)
        git(root, "read-tree", tree, index=draft)
        if git(root, "config", "--bool", "core.sparseCheckout", ok=(0, 1)) == b"true\n":
            # What a sparse checkout leaves out is not deleted. git drops the mark if it appears.
            flagged = names(git(root, "ls-files", "-t", "-z"))
            left_out = {entry[2:] for entry in flagged if entry.startswith("S ")}
            left_out.intersection_update(names(git(root, "ls-files", "-z", index=draft)))
            absent = listing(path for path in left_out if not os.path.lexists(root / path))
            git(root, "update-index", "--skip-worktree", "-z", "--stdin", stdin=absent, index=draft)
        draft.replace(self._index)

    def _nested(self, path: str, fresh: bool, left_out: list[str]) -> tuple[str, str]:
        """A digest of its state, and the one that a release took."""
        if os.path.lexists(self.root / path / ".git"):
            cache = self._cache / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
            inner = WorkTree(self.root / path, cache).snapshot(fresh=fresh)
            left_out += [f"{path}/{each}" for each in inner.clutter]
            return inner.digest, inner.as_released().digest
        # git does not look into a submodule that is not checked out.
        files = self._sift(ignored_files.files_under(self.root, path), left_out)
        state = [(file, ignored_files.fingerprint(self.root / file)) for file in files]
        digest = hashlib.sha256(json.dumps(state).encode()).hexdigest()
        return digest, digest


def changed_keys(before: dict[str, str], after: dict[str, str]) -> list[str]:
    changed = {key for key, _ in before.items() ^ after.items()}
    # A snapshot that a release stored may list clutter.
    return sorted(key for key in changed if key in after or not clutter.has_its_name(key))


def _named_as_clutter(entries: bytes) -> set[str]:
    ends = (found.end() - 1 for found in _CLUTTER_NAME.finditer(entries))
    whole = (entries[entries.rfind(b"\0", 0, end) + 1 : end] for end in ends)
    return {os.fsdecode(entry.partition(b"\t")[2]) for entry in whole}


def _with_mode(entries: bytes, mode: str) -> list[str]:
    # Splitting at the mode spares a Python loop over every file.
    found = (b"\0" + entries).split(f"\0{mode} ".encode())[1:]
    return [os.fsdecode(part[part.index(b"\t") + 1 :].partition(b"\0")[0]) for part in found]
