"""What a delivery must carry, besides a green gate."""

from pathlib import Path

from parley_client.repo.differences import changes
from parley_client.repo.git import ABSENT, GITLINK, git
from parley_client.text.lists import named

# git takes a file for binary if it has a NUL this early.
_SNIFFED = 8000


def problems(
    root: Path, base: str, tip: str, merged: str, *, trailer: str | None, require_lf: bool
) -> list[str]:
    """Why `tip` goes back, if it does. `merged` is its merge with `base`."""
    found = []
    if trailer and (bare := without_trailer(root, trailer, tip, f"^{base}")):
        found.append(
            f"These commits lack the {trailer} trailer: {named([each[:12] for each in bare])}. "
            f"Add it with `git commit --amend --no-edit --trailer '{trailer}: WHO'`."
        )
    if require_lf and (paths := adding_crlf(root, base, merged)):
        found.append(f"It adds CRLF line endings to {named(paths)}. Save them with LF.")
    return found


def without_trailer(root: Path, trailer: str, *revisions: str) -> list[str]:
    """The commits among `revisions` that lack the trailer or leave it empty, newest first."""
    shape = f"--format=%H %(trailers:key={trailer},valueonly,unfold,separator=%x20)"
    asked = ("rev-list", "--no-commit-header", "--encoding=UTF-8", shape, *revisions, "--")
    rows = map(bytes.split, git(root, "-c", "trailer.separators=:", *asked).split(b"\n"))
    return [words[0].decode() for words in rows if len(words) == 1]


def adding_crlf(root: Path, old: str, new: str) -> list[str]:
    """Text files with more CRLF than before. No attribute exempts one, and a move adds none."""
    changed = changes(root, old, new)
    moved = {change.old_id for change in changed}
    files = [each for each in changed if each.new_mode[:3] == "100" and each.new_id not in moved]
    return [
        file.path
        for file in files
        if (count := _crlf(root, file.new_id))
        and (file.old_mode in (ABSENT, GITLINK) or count > _crlf(root, file.old_id))
    ]


def _crlf(root: Path, blob: str) -> int:
    content = git(root, "cat-file", "blob", blob)
    return 0 if b"\0" in content[:_SNIFFED] else content.count(b"\r\n")
