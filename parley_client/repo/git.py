"""The one way to run git: so that no setting, hook or variable hides a change from it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from parley_client.errors import ParleyError

# Modes in a tree.
ABSENT, LINK, GITLINK = "000000", "120000", "160000"

_SETTINGS = (
    # These would run a program.
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    # These would hide a change.
    "core.fileMode=true",
    "core.symlinks=true",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    # These would tie our index to files in the repository.
    "core.splitIndex=false",
    "index.sparse=false",
    # These would fail a look or alter a patch. Line-ending conversion itself stays the user's.
    "core.safecrlf=false",
    "core.quotePath=true",
    "diff.suppressBlankEmpty=false",
    "apply.ignoreWhitespace=no",
    "apply.whitespace=nowarn",
)
# Since 2.54 the configuration can define hooks too, and 2.55 brought these switches for them.
# They are the events that our commands cause, but for `pre-push`, which is meant to run.
_NO_HOOKS = tuple(
    f"hook.{event}.enabled=false"
    for event in ("post-checkout", "post-index-change", "reference-transaction")
)
_OPTIONS = (word for setting in (*_SETTINGS, *_NO_HOOKS) for word in ("-c", setting))
_COMMAND = ("git", "--no-replace-objects", *_OPTIONS)
_VARIABLES = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Every other GIT_ variable is dropped. These say who the user is, where their settings and their
# git are, and how they reach a remote, but not which repository to look at.
_INHERITED = re.compile(
    r"GIT_(AUTHOR_|COMMITTER_|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|EXEC_PATH"
    r"|SSH|ASKPASS|SSL_|PROXY_|HTTP_)"
)
# Beyond a checkout of the largest repositories; a look that takes longer is stuck.
_TIMEOUT = 1800
# The first with `merge-tree --write-tree`, which is the newest thing that we use.
_OLDEST = (2, 38)


def git(
    root: Path,
    *arguments: str,
    stdin: bytes = b"",
    index: Path | None = None,
    env: Mapping[str, str] | None = None,
    ok: tuple[int, ...] = (0,),
) -> bytes:
    """git's output. An exit code outside `ok` raises ParleyError `git_failed`."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or _INHERITED.match(name)
    }
    variables |= {**_VARIABLES, **(env or {})}
    if index:
        variables["GIT_INDEX_FILE"] = str(index.absolute())
    try:
        done = subprocess.run(
            [*_COMMAND, *arguments],
            cwd=root,
            env=variables,
            input=stdin,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ParleyError("git_failed", f"Could not run git in {root}: {error}") from error
    # git only warns of a directory that it cannot read, and takes it for empty.
    if done.returncode not in ok or b"could not open directory" in done.stderr:
        said = " ".join(done.stderr.decode(errors="replace").split())[-600:]
        raise ParleyError("git_failed", f"git failed in {root}: {said}")
    return done.stdout


def line(output: bytes) -> str:
    return os.fsdecode(output.removesuffix(b"\n"))


def names(output: bytes) -> list[str]:
    """The entries of -z output. Bytes that are not UTF-8 become surrogates, as in `os`."""
    return os.fsdecode(output).split("\0")[:-1]


def listing(paths: Iterable[str]) -> bytes:
    """Input for -z --stdin."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def check_version(root: Path) -> None:
    said = line(git(root, "version"))
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ParleyError("missing_program", f"This needs git {oldest} or later, not {said}.")


def top_level(directory: Path) -> Path:
    """The root of the work tree that holds `directory`. Raises `git_failed` if there is none."""
    return Path(line(git(directory, "rev-parse", "--show-toplevel")))


def git_dir(root: Path) -> Path:
    """The work tree's own, with its HEAD and its index."""
    return Path(line(git(root, "rev-parse", "--absolute-git-dir")))


def common_dir(root: Path) -> Path:
    """The one that all worktrees share, with the objects, the configuration and the hooks."""
    return (root / line(git(root, "rev-parse", "--git-common-dir"))).resolve()


def configuration(root: Path) -> bytes:
    """As `git config --list -z`. Stored seals hash this, so it lacks what we have added since."""
    added = listing(setting.replace("=", "\n") for setting in _NO_HOOKS)
    return git(root, "config", "--list", "-z").removesuffix(added)


def users_setting(root: Path, key: str, kind: str) -> str | None:
    """What the user chose for a key that we override. `kind` is `bool` or `path`."""
    *theirs, _ours = names(git(root, "config", "-z", f"--type={kind}", "--get-all", key))
    return theirs[-1] if theirs else None


@contextmanager
def scratch_index(root: Path, tree: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="parley-") as directory:
        index = Path(directory, "index")
        git(root, "read-tree", tree, index=index)
        yield index


def keep(root: Path, group: str, tree: str) -> None:
    """Save a tree from `git gc`, with a ref under refs/parley/GROUP/. No commit is made."""
    git(root, "update-ref", "--no-deref", f"refs/parley/{group}/{tree}", tree)


def release(root: Path, group: str) -> None:
    """Undo every `keep` of a group."""
    orders = git(root, "for-each-ref", "--format=delete %(refname)", f"refs/parley/{group}/")
    git(root, "update-ref", "--no-deref", "--stdin", stdin=orders)
