"""The files that git ignores, and fingerprints of the protected ones, such as `.env`."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from parley_client.repo.clutter import is_clutter
from parley_client.repo.git import git, names

# Tools fill these as they run, and some make them ignore themselves.
_CACHES = re.compile(
    r"node_modules|bower_components|vendor|\.?venv|site-packages|__pycache__|htmlcov|target"
    r"|\.(git|tox|nox|cache|gradle|next|nuxt|turbo|yarn|pnpm-store|terraform|hypothesis|eggs|pixi)"
    r"|\.[\w-]+[_-]cache"
)
_PROTECTED = re.compile(
    r"\.env.*|.*\.env|\.(netrc|npmrc|pypirc|pgpass|htpasswd)|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|.*\.(db|sqlite3?|duckdb|pem|key|crt|cer|der|p8|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)"
    r"|(.*[/._-])?(credentials?|secrets?|tokens?)([/._-].*)?",
    re.IGNORECASE | re.DOTALL,
)
# What a build makes from a source file that has such a name.
_COMPILED = (".pyc", ".o", ".d", ".class", ".map", ".js", ".ts", ".html")


def fingerprint(path: Path) -> str:
    """Of the content and permissions. A link counts with the file behind it."""
    try:
        target = f"{os.readlink(path)} -> " if path.is_symlink() else ""
        if not path.exists():
            return f"{target}absent"
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):  # Opening a FIFO would hang.
            return f"{target}{mode:o}"
        with path.open("rb") as file:
            return f"{target}{mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    except PermissionError:  # Such as a key that a container wrote.
        status = path.lstat()
        return f"unreadable {status.st_size} {status.st_ctime_ns}"


def ignored(root: Path, index: Path) -> list[str]:
    """Ignored paths outside caches. A directory that a rule names stands for all within it."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    paths = sorted(names(git(root, "ls-files", *options, index=index)))
    return [
        path
        for path, following in pairwise([*paths, ""])
        if not (path.endswith("/") and following.startswith(path))
        and not any(map(_CACHES.fullmatch, path.split("/")[:-1]))
    ]


def files_under(root: Path, path: str) -> Iterator[str]:
    for directory, directories, files in os.walk(root / path):
        directories[:] = [name for name in directories if not _CACHES.fullmatch(name)]
        prefix = os.path.relpath(directory, root)
        yield from (f"{prefix}/{name}" for name in files)


def protected(root: Path, ignored_paths: list[str]) -> dict[str, str]:
    return {
        path: fingerprint(root / path)
        for entry in ignored_paths
        for path in (files_under(root, entry) if entry.endswith("/") else [entry])
        if (_PROTECTED.fullmatch(path) or _PROTECTED.fullmatch(os.path.basename(path)))
        and not path.endswith(_COMPILED)
        and not is_clutter(root / path)
    }
