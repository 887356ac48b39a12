"""What changed between two snapshots, as paths and as text for a reviewer."""

import os
import tempfile
from pathlib import Path

import attrs

from parley_client.repo.clutter import is_clutter
from parley_client.repo.git import git, git_dir, line, listing, names, scratch_index
from parley_client.repo.snapshots import Snapshot, changed_keys

# A rename is a deletion and an addition, so that both of its paths are checked.
DIFF = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none")
PATCH = (*DIFF, "--patch", "--full-index", "--no-ext-diff", "--no-textconv")


@attrs.frozen
class Change:
    path: str
    status: str
    """A added, D deleted, M modified, T changed in type."""
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str


@attrs.frozen
class Differences:
    """False if nothing differs. Only `files` can be reviewed, carried in a patch, or undone."""

    files: list[Change]
    head_moved: bool
    """HEAD names another commit or another branch."""
    staged: bool
    seal: list[str]
    protected: list[str]
    nested: list[str]
    escaping: list[str]
    hidden: list[str]
    """New paths that are ignored only thanks to a new rule."""

    def __bool__(self) -> bool:
        return any(attrs.astuple(self, recurse=False))

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.files]

    @property
    def violations(self) -> list[str]:
        """One clause for each change that no scope can allow. Staging alone is not one."""
        named = {
            "git's settings changed": self.seal,
            "a protected ignored file changed": self.protected,
            "a submodule or nested repository changed": self.nested,
            "a new link leaves the project": self.escaping,
            "a new ignore rule hides a new path": self.hidden,
        }
        moved = ["HEAD moved"] if self.head_moved else []
        return moved + [f"{what}: {path!r}" for what, paths in named.items() for path in paths]


def between(root: Path, before: Snapshot, after: Snapshot) -> Differences:
    """Both are snapshots of the work tree at `root`."""
    if not (before.released and after.released):
        before, after = before.as_released(), after.as_released()
    return Differences(
        files=changes(root, before.tree, after.tree),
        head_moved=(before.head, before.branch) != (after.head, after.branch),
        staged=before.staged != after.staged,
        seal=changed_keys(before.seal, after.seal),
        protected=changed_keys(before.protected, after.protected),
        nested=changed_keys(before.nested, after.nested),
        escaping=sorted(path for path, _ in after.escaping.items() - before.escaping.items()),
        hidden=_hidden(root, before, after),
    )


def changes(root: Path, old_tree: str, new_tree: str, *, only: str = "") -> list[Change]:
    """`only` is a glob that the paths must match."""
    if old_tree == new_tree:
        return []
    asked = (*DIFF, "-z", old_tree, new_tree, "--", *([f":(glob){only}"] if only else []))
    fields = names(git(root, *asked, env={"GIT_LITERAL_PATHSPECS": "0"}))
    found = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
        found.append(Change(path, status, old_mode, new_mode, old_id, new_id))
    return found


def uncommitted(root: Path, snapshot: Snapshot) -> list[str]:
    """The paths that make a snapshot just taken dirty: changed, untracked or staged."""
    head = snapshot.head or line(git(root, "mktree"))
    options = ("--name-only", "-z", "--no-renames", "--ignore-submodules=none")
    paths = {change.path for change in changes(root, head, snapshot.tree)}
    paths.update(names(git(root, "diff-index", "--cached", *options, head)))
    if snapshot.nested:
        paths.update(work_in(root, *snapshot.nested))
    return sorted(paths)


def work_in(root: Path, *only: str) -> list[str]:
    """What `git status` lists, without untracked clutter, also that inside a submodule."""
    options = ("-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none")
    found = []
    for entry in names(git(root, "status", "--porcelain=2", *options, "--", *only)):
        path = entry.split(" ", {"?": 1, "1": 8, "u": 10}.get(entry[0], 0))[-1].rstrip("/")
        if entry.startswith("?"):
            counts = not is_clutter(root / path)
        elif entry.startswith("1 .M S."):  # A submodule at its commit, whose files differ.
            counts = bool(work_in(root / path))
        else:
            counts = not entry.startswith("#")
        if counts:
            found.append(path)
    return found


def text_diff(root: Path, old_tree: str, new_tree: str) -> str:
    """The same text whatever the settings, new files included. No attribute hides content."""
    patch = git(root, *PATCH, "--text", old_tree, new_tree)
    sections = patch.split(b"\ndiff --git ")
    for number, section in enumerate(sections):
        # One NUL must not hide a source file, so only what is not UTF-8 either counts as binary.
        if b"\0" in section and section.decode(errors="ignore").encode() != section:
            sections[number] = section.partition(b"\n@@ ")[0] + b"\n(binary content left out)"
    return b"\ndiff --git ".join(sections).decode(errors="backslashreplace").replace("\0", "\\x00")


def _hidden(root: Path, before: Snapshot, after: Snapshot) -> list[str]:
    new = set(after.ignored) - set(before.ignored)
    return sorted(new - ignored_at(root, before, new))


def exposed(root: Path, before: Snapshot, tree: str) -> set[str]:
    """Paths that `tree` adds but the earlier rules ignored. They may have been there all along."""
    added = {change.path for change in changes(root, before.tree, tree) if change.status == "A"}
    return ignored_at(root, before, added)


def ignored_at(root: Path, before: Snapshot, paths: set[str]) -> set[str]:
    """Those of `paths` that the rules of `before` ignore, whether they exist or not."""
    if not paths:
        return set()
    # Ask git again, in a directory that holds only the earlier rules.
    with tempfile.TemporaryDirectory() as directory, scratch_index(root, before.tree) as index:
        tracked = names(git(root, "ls-files", "-z", index=index))
        rules = listing(path for path in tracked if os.path.basename(path) == ".gitignore")
        prefix = f"--prefix={directory}/"
        git(root, "checkout-index", prefix, "-z", "--stdin", stdin=rules, index=index)
        for path, text in before.ignored_rules.items():
            Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
            Path(directory, path).write_bytes(os.fsencode(text))
        # check-ignore refuses literal pathspecs; "./" keeps a leading colon from being magic.
        env = {
            "GIT_DIR": str(git_dir(root)),
            "GIT_WORK_TREE": directory,
            "GIT_LITERAL_PATHSPECS": "0",
        }
        asked = listing(f"./{path}" for path in paths)
        check = ("check-ignore", "--no-index", "-z", "--stdin")
        covered = names(git(Path(directory), *check, stdin=asked, env=env, ok=(0, 1)))
    return {path.removeprefix("./") for path in covered}
