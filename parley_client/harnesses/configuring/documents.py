"""A user's JSON or TOML file as data, and changed in the style in which it was saved.

No error quotes a value from the file, which may hold secrets.
"""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

from parley_client.errors import ParleyError
from parley_client.harnesses.configuring.files import refusal
from parley_client.harnesses.configuring.splicing import (
    JSON_COMMENT,
    JSON_STRING,
    JsonText,
    Keys,
    Text,
    TomlText,
)

_BOM = "\ufeff"
# Taken whole, or the search for its end would start again at each opener within it.
_UNCLOSED = r'(?:"|/\*)[\s\S]*'


def decode(path: str, content: bytes | None) -> str:
    try:
        return (content or b"").decode()
    except UnicodeDecodeError as error:
        raise refusal(path, "it is not UTF-8") from error


def parse(
    path: str,
    text: str,
    comments: bool,
    as_object: Callable[[list[tuple[str, Any]]], dict[str, Any]] = dict,
) -> dict[str, Any]:
    """With `comments`, JSON may have those, and trailing commas."""
    text = text.removeprefix(_BOM)
    try:
        if path.endswith(".toml"):
            return tomllib.loads(text)
        for extra in (JSON_COMMENT, r",(?=\s*[\]}])") if comments else ():
            text = re.sub(f"({JSON_STRING})|{extra}|({_UNCLOSED})", _kept_or_blank, text)
        data = json.loads(text if text.strip() else "{}", object_pairs_hook=as_object)
    except (ValueError, RecursionError) as error:
        place = "".join(f" at {each}" for each in re.findall(r"line \d+", str(error))[-1:])
        kind = "TOML" if path.endswith(".toml") else "JSON"
        raise refusal(path, f"it is not valid {kind}{place}") from error
    if not isinstance(data, dict):
        raise refusal(path, "it does not hold a JSON object")
    return data


def _kept_or_blank(match: re.Match[str]) -> str:
    return match[1] or match[2] or " " + "\n" * match[0].count("\n")  # Lines keep their numbers.


class Document:
    def __init__(self, path: str, content: bytes | None, comments: bool) -> None:
        self._path, self._comments = path, comments
        self._toml = path.endswith(".toml")
        text = "{}\n" if content is None and not self._toml else decode(path, content)
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        self._text = text.removeprefix(_BOM).replace(self._newline, "\n")
        self.data = self._parse(self._text)

    def holding(self, data: dict[str, Any], blanks: dict[Keys, str]) -> bytes:
        """The content with `data` in place of its own. This keeps `blanks` up: see `Text`."""
        text = (TomlText if self._toml else JsonText)(self._text, blanks)
        try:
            _change(text, (), self.data, data)
            if repr(_plain(self._parse(text.text))) != repr(_plain(data)):
                raise ValueError
        except (ValueError, LookupError, RecursionError, ParleyError) as error:
            raise refusal(self._path, "it cannot be rewritten without harm") from error
        # Half a surrogate pair becomes the JSON escape that it came from.
        whole = self._bom + text.text.replace("\n", self._newline)
        return whole.encode("utf-8", "backslashreplace")

    def _parse(self, text: str) -> dict[str, Any]:
        return parse(self._path, text, self._comments, self._object)

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in pairs:
            if key in data:  # We might add to the one that does not count.
                raise refusal(self._path, f"the key {json.dumps(key):.40} appears twice")
            data[key] = value
        return data


def _change(text: Text, keys: Keys, old: Any, new: Any) -> None:
    if repr(old) == repr(new):  # Unlike ==, this holds for NaN.
        return
    if isinstance(old, dict) and isinstance(new, dict):
        # Order can matter, so a key that has moved back is taken out and added again.
        kept = _in_order(list(old), [key for key in new if key in old])
        staying = [key for index, key in enumerate(old) if index in kept]
        for index, key in reversed(list(enumerate(old))):
            if index not in kept:
                text.delete((*keys, key))
        for key in new:
            if staying[:1] == [key]:
                _change(text, (*keys, staying.pop(0)), old[key], new[key])
            else:
                text.add((*keys, key), new[key], before=staying[0] if staying else None)
    elif isinstance(old, list) and isinstance(new, list):
        kept = _in_order(old, new)
        for index in reversed(range(len(old))):
            if index not in kept:
                text.delete_item(keys, index)
        for item in new[len(kept) :]:
            text.append(keys, item)
    else:
        text.replace(keys, new)


def _in_order(old: list[Any], new: list[Any]) -> set[int]:
    """The positions of those in `old` with which `new` begins."""
    kept: set[int] = set()
    for index, each in enumerate(old):
        if new[len(kept) : len(kept) + 1] == [each]:
            kept.add(index)
    return kept


def _plain(data: Any) -> Any:
    """Sorted, and without empty tables: one of dotted keys goes with its last key."""
    if isinstance(data, dict):
        return {key: value for key in sorted(data) if (value := _plain(data[key])) != {}}
    return list(map(_plain, data)) if isinstance(data, list) else data
