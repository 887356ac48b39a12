"""TOML that a person wrote, and the line on which a key or a mistake in it stands.

`tomllib` keeps no positions. So a key's line is found by parsing starts of the document: it is
the last line of the shortest start that has the key.
"""

import bisect
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Keys = tuple[str | int, ...]
"""The way from the top of a document to one value. A number is a place in a list."""

# What makes a document of a start that ends inside a list, a string or both.
_ENDINGS = [
    quotes + brackets for quotes in ("", '"""', "'''") for brackets in ("", "]", "}]", "}", "]}")
]
_HINTS = {
    "\r.": "end each line with LF or CRLF",
    "^```": "remove the Markdown fence",
    "[“”„‘’]": "use straight quotes",
    "[\u00a0\u200b\ufeff]": "it has an invisible character",
    r"^\s*(//|;)": "a comment starts with #",
    r"^\s*[\w-]+:": "write KEY = VALUE",
    r'"[^"]*\\[^"\\]': "write a path with /, and other backslashes in 'single quotes'",
    r"""^[^"']*=[\s\[]*[A-Za-z./]""": "put text in quotes",
}


class Unreadable(Exception):
    """Its text is the line and the cause."""


def load(document: bytes) -> dict[str, Any]:
    try:
        text = document.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"line {line}: it is not UTF-8, so save the file as that") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Unreadable(_explain(str(error), text.rstrip("\r\n").split("\n"))) from None
    except (RecursionError, ValueError):
        line = _first_line(text, _is_too_much)
        cause = "a value is nested too deeply, or a number is too long"
        raise Unreadable(f"line {line}: {cause}") from None


def line_of(document: bytes, keys: Keys) -> int:
    """`document` is one that `load` accepts."""
    return _first_line(document.decode("utf-8-sig"), lambda start: _has(_parsed(start), keys))


def _first_line(text: str, shows: Callable[[str], bool]) -> int:
    """How many lines the shortest start has for which `shows` is true."""
    lines = [f"{line}\n" for line in text.split("\n")]
    return bisect.bisect_left(range(len(lines)), True, key=lambda n: shows("".join(lines[:n])))


def _is_too_much(start: str) -> bool:
    try:
        _parsed(start)
    except (RecursionError, ValueError):
        return True
    return False


def _explain(said: str, lines: list[str]) -> str:
    cause, _, place = said.rpartition(" (at ")
    cause = cause[:1].lower() + cause[1:200]
    if not (numbered := re.match(r"line (\d+)", place)):
        return f"line {len(lines)}: {cause} at the end of the file"
    line = lines[min(int(numbered[1]), len(lines)) - 1][:1000]
    hint = next((f" ({hint})" for shape, hint in _HINTS.items() if re.search(shape, line)), "")
    if cause.startswith(("cannot overwrite", "cannot declare")):
        cause, hint = "this key or table is there twice", ""
    return f"line {numbered[1]}: {cause}{hint}"


def _parsed(start: str) -> dict[str, Any]:
    """Empty if no ending fits, which takes lists in lists. The line named is then a later one."""
    for ending in _ENDINGS:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(start + ending)
    return {}


def _has(data: Any, keys: Keys) -> bool:
    try:
        for key in keys:
            data = data[key]
    except LookupError:
        return False
    return True
