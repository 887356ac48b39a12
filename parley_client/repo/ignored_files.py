"""The files that git ignores, and fingerprints of the protected ones, such as `.env`."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Set
from itertools import pairwise
from pathlib import Path

from parley_client.repo.clutter import is_clutter
from parley_client.repo.git import git, names, scratch_index

# Tools fill these as they run, and some make them ignore themselves.
_CACHES = re.compile(
    r"node_modules|bower_components|vendor|\.?venv|site-packages|__pycache__|htmlcov|target"
    r"|\.(git|tox|nox|cache|gradle|next|nuxt|turbo|yarn|pnpm-store|terraform|hypothesis|eggs|pixi)"
    r"|\.[\w-]+[_-]cache"
)
_DATABASE = r".*\.(db|sqlite3?|duckdb)"
_PROTECTED = re.compile(
    r"\.env.*|.*\.env|\.(netrc|npmrc|pypirc|pgpass|htpasswd)|id_(rsa|dsa|ecdsa|ed25519).*"
    rf"|{_DATABASE}|.*\.(pem|key|crt|cer|der|p8|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)"
    r"|(.*[/._-])?(credentials?|secrets?|tokens?)([/._-].*)?",
    re.IGNORECASE | re.DOTALL,
)
# What a build makes from a source file that has such a name.
_COMPILED = (".pyc", ".o", ".d", ".class", ".map", ".js", ".ts", ".html")
# What tools write beside sources, wherever those are.
_BY_PRODUCT = re.compile(
    r".*\.(py[cod]|[oad]|so|dylib|dll|obj|class|map|tsbuildinfo|log|sw[op]|orig|gc(da|no))|.*~"
    r"|(.*/)?(\.coverage[^/]*|\.[^/]*cache|coverage\.(xml|json|out)|lcov\.info)"
    r"|.*\.(egg|dist)-info/.*",
    re.DOTALL,
)
# These hold a build's products if they stand beside its manifest. Elsewhere they may hold sources.
_BUILT = re.compile(r"_?build|dist|out|obj|bin|target|vendor|coverage|\.[\w.-]+", re.IGNORECASE)
_MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|setup\.(py|cfg)|Cargo\.toml|go\.mod|pom\.xml|CMakeLists\.txt"
    r"|Makefile|composer\.json|Gemfile|conf\.py|build\.(gradle(\.kts)?|sbt)|.*\.[cf]sproj"
)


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
    return [
        path
        for path in _listed(root, index)
        if not any(map(_CACHES.fullmatch, path.split("/")[:-1]))
    ]


def _listed(root: Path, index: Path) -> list[str]:
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    paths = sorted(names(git(root, "ls-files", *options, index=index)))
    return [
        path
        for path, following in pairwise([*paths, ""])
        if not (path.endswith("/") and following.startswith(path))
    ]


def files_under(root: Path, path: str) -> Iterator[str]:
    for directory, directories, files in os.walk(root / path):
        directories[:] = [name for name in directories if not _CACHES.fullmatch(name)]
        prefix = os.path.relpath(directory, root)
        yield from (f"{prefix}/{name}" for name in files)


def expanded(root: Path, ignored_paths: Iterable[str]) -> Iterator[str]:
    """The files that a result of `ignored` stands for."""
    for entry in ignored_paths:
        yield from files_under(root, entry) if entry.endswith("/") else [entry]


def is_among(ignored_paths: list[str], path: str) -> bool:
    """Whether a result of `ignored` stands for this file."""
    return path in ignored_paths or path.startswith(tuple(p for p in ignored_paths if p[-1] == "/"))


def is_database(path: str) -> bool:
    """Of the protected files, the kind that tests write."""
    return bool(re.fullmatch(_DATABASE, path, re.IGNORECASE | re.DOTALL))


def sources(root: Path, tree: str, asked_for: Set[str]) -> Iterator[str]:
    """The ignored files beside `tree` that are not protected, nor look like a cache's or a build's.

    A directory whose name is in `asked_for` is not taken for a build's.
    """

    def is_made(directory: Path) -> bool:
        name, parent = directory.name, directory.parent
        if not _BUILT.fullmatch(name) or (name.startswith(".") and _CACHES.fullmatch(name)):
            return bool(_CACHES.fullmatch(name))
        is_beside_manifest = parent == root or any(map(_MANIFEST.fullmatch, os.listdir(parent)))
        return is_beside_manifest and name not in asked_for

    def files(top: Path) -> Iterator[Path]:
        for directory, directories, found in os.walk(top):
            directories[:] = [name for name in directories if not is_made(Path(directory, name))]
            yield from (Path(directory, name) for name in found)

    with scratch_index(root, tree) as index:  # In the user's, `git add --force` may have put them.
        entries = _listed(root, index)
    for entry in entries:
        is_directory = entry.endswith("/")
        folders = entry.split("/")[:-1]
        if any(is_made(root.joinpath(*folders[: n + 1])) for n in range(len(folders))):
            continue
        for file in files(root / entry) if is_directory else [root / entry]:
            path = file.relative_to(root).as_posix()
            if not (_BY_PRODUCT.fullmatch(path) or _is_protected(path) or is_clutter(file)):
                yield path


def protected(root: Path, ignored_paths: list[str]) -> dict[str, str]:
    return {
        path: fingerprint(root / path)
        for path in expanded(root, ignored_paths)
        if _is_protected(path) and not is_clutter(root / path)
    }


def _is_protected(path: str) -> bool:
    is_named_so = _PROTECTED.fullmatch(path) or _PROTECTED.fullmatch(os.path.basename(path))
    return bool(is_named_so) and not path.endswith(_COMPILED)
