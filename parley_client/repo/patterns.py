"""Path patterns: which paths one matches, and whether two can match the same one.

A pattern is a path from the top of the repository. `*` and `?` match within one name, a leading
dot included; a whole `**` is any number of directories; `dir/` is short for `dir/**`. All else is
literal, so `app/[id]/page.tsx` means what it says.
"""

import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

# Longer than any sensible pattern; comparing two costs the product of their lengths.
MAX_LENGTH = 300

_REFUSED = (
    (r"^\s*$", "is empty"),
    (r"[\x00-\x1f\x7f-\x9f]", "holds a control character"),
    (r"^\s|\s$", "starts or ends with a space"),
    (r"\\", "holds a backslash: separate directories with /"),
    (r"^(/|~[^/]*/|~$|[A-Za-z]:/)", "is not relative to the repository"),
    (r"(^|/)\.\.(/|$)", "holds '..'"),
    (r"(?i)(^|/)\.git(/|$)", "is inside .git"),
    (r"^[!:]", "starts with '!' or ':', but there are no exclusions or pathspec magic"),
    (r"\{[^{}]*,[^{}]*\}", "holds {a,b}: list each pattern separately"),
    (r"[^/]\*\*|\*\*[^/]", "has ** inside a name: write dir/**/*.py"),
    (r"^[./]*$", "names no file: the whole repository is **"),
)


def problem(pattern: str) -> str | None:
    """Why `pattern` is not well formed, as the rest of a sentence about it."""
    if len(pattern) > MAX_LENGTH:
        return f"is over {MAX_LENGTH} characters"
    return next((why for shape, why in _REFUSED if re.search(shape, pattern)), None)


def problem_in(project: Path, pattern: str) -> str | None:
    """Why a well-formed pattern cannot mean, in this tree, what its author meant."""
    names = _names(pattern)
    fixed = list(itertools.takewhile(lambda name: not {"*", "?"} & set(name), names))
    top = os.path.realpath(project)
    parents = fixed[: len(names) - 1]
    if not Path(os.path.realpath(Path(top, *parents))).is_relative_to(top):
        return "goes through a link that leaves the repository"
    whole = Path(top, *fixed)
    if fixed == names and os.path.isdir(whole) and not os.path.islink(whole):
        return f"is a directory: write {'/'.join(names)}/**"
    return None


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether `path`, as git names it (through `os.fsdecode`), matches one of them."""
    names = _composed(path).split("/")
    return any(_meet(_names(pattern), names, "**", None, _name_matches) for pattern in patterns)


def overlap(first: Iterable[str], second: Sequence[str]) -> tuple[str, str] | None:
    """Two patterns that some one path would match. Case is ignored, as some file systems do."""
    others = [(pattern, _names(pattern.lower())) for pattern in second]
    for one in first:
        names = _names(one.lower())
        for other, other_names in others:
            if _meet(names, other_names, "**", "**", _names_meet):
                return one, other
    return None


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _names(pattern: str) -> list[str]:
    names = [name for name in _composed(pattern).split("/") if name not in ("", ".")]
    if pattern.endswith("/"):
        names.append("**")
    # `dir/**` is what is in the directory, not a file or link that takes its place.
    return [*names, "*"] if names[-1:] == ["**"] else names


def _name_matches(pattern: str, name: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return pattern == name
    return _meet(pattern, name, "*", None, lambda a, b: a in ("?", b))


def _names_meet(one: str, other: str) -> bool:
    return one == other or _meet(one, other, "*", "*", lambda a, b: a == b or "?" in (a, b))


def _meet(
    left: Sequence[str],
    right: Sequence[str],
    left_star: str,
    right_star: str | None,
    agree: Callable[[str, str], bool],
) -> bool:
    """Whether both sides can spell the same thing, where a star is any run of items.

    It visits each pair of positions once, so no pattern can make it backtrack without end.
    """
    seen = {(0, 0)}
    pending = [(0, 0)]
    while pending:
        i, j = pending.pop()
        more_left, more_right = i < len(left), j < len(right)
        if not more_left and not more_right:
            return True
        if (more_left and left[i] == left_star) or (more_right and right[j] == right_star):
            following = {(min(i + 1, len(left)), j), (i, min(j + 1, len(right)))}
        elif more_left and more_right and agree(left[i], right[j]):
            following = {(i + 1, j + 1)}
        else:
            continue
        pending += following - seen
        seen |= following
    return False
