"""Adding to and taking from the text of a JSON or TOML file, so that each undoes the other.

A library that parses and prints would move commas and blank lines, or drop comments. Here a change
touches only the characters of its own entry. The text must be valid: `documents` parses it first,
and checks the result.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import tomlkit

Keys = tuple[str, ...]

JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
JSON_COMMENT = r"//[^\r\n]*|/\*[\s\S]*?\*/"
_TOML_STRING = rf'''"""(?:[^\\]|\\[\s\S])*?"{{3,5}}|\'\'\'[\s\S]*?'{{3,5}}|{JSON_STRING}|'[^']*\''''
_LINE_END = re.compile(r"[ \t]*(?=\r?\n|\Z)")


class _Value(NamedTuple):
    start: int
    end: int
    entries: list["_Entry"]
    """Those between its brackets."""


class _Entry(NamedTuple):
    keys: Keys
    """Empty in a list, and several for a dotted key."""
    start: int
    value: _Value
    comma: int | None


class Text:
    """What the two formats share: entries between brackets, with commas."""

    _STRING: str
    _COMMENT: str
    _WORD: str
    """A number, a date or the like."""
    _KEY: str
    """With the sign that follows it."""

    def __init__(self, text: str, blanks: dict[Keys, str]) -> None:
        self.text = text
        self.blanks = blanks
        """How the user wrote each empty list or table that we filled. "" is not at all."""
        indent = re.search(r"^[ \t]+(?=[\"'])", text, re.M)
        self._step = indent[0] if indent else "  "

    def add(self, keys: Keys, value: Any, before: str | None) -> None:
        """Where order counts, it goes `before` that key of its table, or else last."""
        raise NotImplementedError

    def delete(self, keys: Keys) -> None:
        raise NotImplementedError

    def _roots(self) -> list[_Entry]:
        """The outermost values, with their whole keys."""
        raise NotImplementedError

    def _keys_in(self, text: str) -> Keys:
        raise NotImplementedError

    def _written(self, keys: Keys, value: Any, indent: str | None) -> str:
        """An entry. With no `indent`, on one line."""
        raise NotImplementedError

    def append(self, keys: Keys, item: Any) -> None:
        self._insert(keys, self._find(keys)[1], (), item)

    def delete_item(self, keys: Keys, index: int) -> None:
        self._take(keys, self._find(keys)[1], index)

    def replace(self, keys: Keys, value: Any) -> None:
        old = self._find(keys)[1]
        indent = self._indent_at(old.start) if self._starts_line(self._entry(keys).start) else None
        self._cut(old.start, old.end)
        self._put(old.start, self._written((), value, indent))

    def _entry(self, keys: Keys) -> _Entry:
        return next(entry for path, entry in self._walk(self._roots(), ()) if path == keys)

    def _walk(self, entries: list[_Entry], above: Keys) -> Iterator[tuple[Keys, _Entry]]:
        for entry in entries:
            yield above + entry.keys, entry
            if self.text[entry.value.start] == "{":
                yield from self._walk(entry.value.entries, above + entry.keys)

    def _find(self, keys: Keys) -> tuple[Keys, _Value]:
        """The deepest value on the way to `keys`. Raises IndexError if there is none."""
        walk = self._walk(self._roots(), ())
        return [(path, entry.value) for path, entry in walk if _begins(keys, path)][-1]

    def _skip(self, at: int) -> int:
        """Past blanks and comments."""
        return self._past(rf"(?:\s|{self._COMMENT})*", at)

    def _past(self, pattern: str, at: int) -> int:
        if not (match := re.compile(pattern).match(self.text, at)):
            raise ValueError(at)
        return match.end()

    def _value(self, start: int) -> _Value:
        opener = self.text[start]
        if opener not in "[{":
            return _Value(start, self._past(f"{self._STRING}|{self._WORD}", start), [])
        entries = []
        at = self._skip(start + 1)
        while self.text[at] not in "]}":
            entry = self._pair(at) if opener == "{" else _Entry((), at, self._value(at), None)
            at = self._skip(entry.value.end)
            if self.text[at] == ",":
                entry, at = entry._replace(comma=at), self._skip(at + 1)
            entries.append(entry)
        return _Value(start, at + 1, entries)

    def _pair(self, start: int) -> _Entry:
        end = self._past(self._KEY, start)
        return _Entry(
            self._keys_in(self.text[start:end]), start, self._value(self._skip(end)), None
        )

    def _insert(self, path: Keys, into: _Value, keys: Keys, value: Any) -> None:
        """As the last entry, laid out like the one before."""
        last = into.entries[-1] if into.entries else None
        inside = self.text[into.start + 1 : into.end - 1]
        outer = self._indent_at(into.start)
        if not inside.strip():
            self.blanks.setdefault(path, self.text[into.start : into.end])
            if "\n" not in inside and self._spreads():
                self.text = f"{self.text[: into.start + 1]}\n{outer}{self.text[into.end - 1 :]}"
                into = self._value(into.start)
        after = into.start + 1 if last is None else max(last.value.end, (last.comma or 0) + 1)
        line_end = self._past(rf"(?:[ \t]|{self._COMMENT})*", after)
        if line_end == into.end - 1:
            written = self._written(keys, value, None)
            self._put(last.value.end if last else after, f", {written}" if last else written)
            return
        on_own_line = last is not None and self._starts_line(last.start)
        indent = self._indent_at(last.start) if last and on_own_line else outer + self._step
        comma = "," if last and last.comma else ""
        self._put(line_end, f"\n{indent}{self._written(keys, value, indent)}{comma}")
        if last and not last.comma:
            self._put(last.value.end, ",")

    def _spreads(self) -> bool:
        """Whether an empty list or table gets a line for each new entry."""
        return False

    def _take(self, path: Keys, out_of: _Value, index: int) -> None:
        entry = out_of.entries[index]
        before = out_of.entries[index - 1].comma if index else None
        start, end = entry.start, entry.value.end
        if before and not self.text[before + 1 : start].strip(" \t"):
            self._cut(before, end)
        elif entry.comma == end and not _LINE_END.match(self.text, end + 1):
            self._cut(start, self._past(r"[ \t]*", end + 1))
        else:
            if entry.comma:
                self._cut(entry.comma, entry.comma + 1)
            self._cut_with_line(start, end)
            if before and not entry.comma:
                self._cut(before, before + 1)
        left = self._value(out_of.start)
        if not self.text[left.start + 1 : left.end - 1].strip():
            brackets = self.text[left.start] + self.text[left.end - 1]
            self._cut(left.start, left.end)
            self._put(left.start, self.blanks.pop(path, brackets))

    def _delete_inside(self, keys: Keys) -> None:
        while True:
            path, table = self._find(keys[:-1])
            ours = [i for i, each in enumerate(table.entries) if _begins(path + each.keys, keys)]
            if ours:
                self._take(path, table, ours[-1])
            if len(ours) < 2:
                return

    def _cut_with_line(self, start: int, end: int, breaks: int = 1) -> None:
        """If nothing else is on its lines, they go too, with up to so many breaks before them."""
        rest = _LINE_END.match(self.text, end)
        if not (rest and self._starts_line(start)):
            self._cut(start, self._past(r"[ \t]*", end) if self._starts_line(start) else end)
            return
        kept = self.text[:start].rstrip(" \t")
        if not kept:
            self._cut(0, self._past(r"(\r?\n(\r?\n(?=\S))?)?", rest.end()))
            return
        for _ in range(breaks):
            kept = kept.removesuffix("\n").removesuffix("\r")
        self._cut(len(kept), rest.end())

    def _cut(self, start: int, end: int) -> None:
        """A comment in what goes is the user's, and stays."""
        tokens = re.finditer(f"{self._STRING}|({self._COMMENT})", self.text[start:end])
        comments = "".join(f" {each[1]}\n" for each in tokens if each[1])
        self.text = self.text[:start] + comments + self.text[end:]

    def _put(self, at: int, text: str) -> None:
        self.text = self.text[:at] + text + self.text[at:]

    def _before(self, at: int) -> str:
        return self.text[self.text.rfind("\n", 0, at) + 1 : at]

    def _starts_line(self, at: int) -> bool:
        return not self._before(at).strip()

    def _indent_at(self, at: int) -> str:
        return "".join(takewhile(str.isspace, self._before(at)))


class JsonText(Text):
    _STRING = JSON_STRING
    _COMMENT = JSON_COMMENT
    _WORD = r"[\w.+-]+"
    _KEY = rf"{JSON_STRING}(?:\s|{JSON_COMMENT})*:"

    def add(self, keys: Keys, value: Any, before: str | None) -> None:
        if self._skip(0) == len(self.text):
            self.blanks[()] = ""
            self._put(0, "{}")
        if before is None:
            self._insert(*self._find(keys[:-1]), keys[-1:], value)
            return
        at = self._entry((*keys[:-1], before)).start
        line = self._before(at)
        indent = line if self._starts_line(at) else None
        gap = line[len(line.rstrip()) :] if indent is None else f"\n{indent}"
        self._put(at, f"{self._written(keys[-1:], value, indent)},{gap}")

    def delete(self, keys: Keys) -> None:
        self._delete_inside(keys)

    def _roots(self) -> list[_Entry]:
        start = self._skip(0)
        return [_Entry((), start, self._value(start), None)]

    def _keys_in(self, text: str) -> Keys:
        return (json.JSONDecoder().raw_decode(text)[0],)

    def _written(self, keys: Keys, value: Any, indent: str | None) -> str:
        text = json.dumps(value, ensure_ascii=False, indent=None if indent is None else self._step)
        name = "".join(f"{json.dumps(key, ensure_ascii=False)}: " for key in keys)
        return name + text.replace("\n", f"\n{indent}")

    def _spreads(self) -> bool:
        return True


class _Section(NamedTuple):
    keys: Keys
    start: int
    end: int
    """Of its header. The first section has none."""
    pairs: list[_Entry]


class TomlText(Text):
    _STRING = _TOML_STRING
    _COMMENT = r"#[^\r\n]*"
    _WORD = r"[\w.:+-]+(?: \d[\w.:+-]*)?"
    _NAME = rf"""(?:[\w. \t-]|{JSON_STRING}|'[^']*')+"""
    _KEY = f"{_NAME}="

    def add(self, keys: Keys, value: Any, before: str | None) -> None:
        table = keys[:-1]
        if any(_begins(table, each.keys) for each in self._roots()):
            path, inline = self._find(table)
            self._insert(path, inline, keys[len(path) :], value)
        elif isinstance(value, dict):
            self._add_section(keys, value)
        elif not table and not self._sections()[0].pairs:
            # Above the first header and its comments, but below a directive such as `#:schema`.
            top = self._past(r"(?:(?:#:.*|[ \t]*)\r?\n)*", 0)
            self._put(top, f"{self._written(keys, value, None)}\n")
        elif place := self._place_for(table):
            section, end = place
            line = self._written(keys[len(section) :], value, None)
            self._put(self._past(r"[^\r\n]*", end), f"\n{line}")
        else:  # So far only the headers of its subtables imply this table.
            self.blanks[table] = ""
            self._add_section(table, {keys[-1]: value})

    def delete(self, keys: Keys) -> None:
        if any(_begins(keys[:-1], each.keys) for each in self._roots()):
            self._delete_inside(keys)
            return
        for section in reversed(self._sections()):
            ours = [each for each in section.pairs if _begins(section.keys + each.keys, keys)]
            for pair in reversed(ours):
                self._cut_with_line(pair.start, pair.value.end)
            emptied = bool(ours) and ours == section.pairs and self.blanks.get(section.keys) == ""
            if emptied or _begins(section.keys, keys):
                self.blanks.pop(section.keys, None)
                self._cut_with_line(section.start, section.end, breaks=2)

    def _place_for(self, table: Keys) -> tuple[Keys, int] | None:
        """The section that gives this table its keys, and where the last of them ends."""
        for section in self._sections():
            ends = [section.end] if section.keys == table else []
            if _begins(table, section.keys):
                ends += [
                    p.value.end for p in section.pairs if _begins(section.keys + p.keys, table)
                ]
            if ends:
                return section.keys, ends[-1]
        return None

    def _add_section(self, keys: Keys, table: dict[str, Any]) -> None:
        plain = {key: each for key, each in table.items() if not isinstance(each, dict)}
        if plain or not table:
            pairs = (self._written((key,), each, None) for key, each in plain.items())
            text = "\n".join([f"[{tomlkit.key(keys).as_string()}]", *pairs])
            if used := len(self.text.rstrip()):
                self._put(self._past(r"[ \t]*", used), f"\n\n{text}")
            else:
                self._put(0, f"{text}\n")
        for key in (key for key in table if key not in plain):
            self._add_section((*keys, key), table[key])

    def _sections(self) -> list[_Section]:
        sections = [_Section((), 0, 0, [])]
        at = self._skip(0)
        while at < len(self.text):
            if self.text[at] == "[":
                end = self._past(rf"\[\[?{self._NAME}\]\]?", at)
                sections.append(_Section(self._keys_in(self.text[at:end]), at, end, []))
            else:
                sections[-1].pairs.append(pair := self._pair(at))
                end = pair.value.end
            at = self._skip(end)
        return sections

    def _roots(self) -> list[_Entry]:
        return [
            pair._replace(keys=section.keys + pair.keys)
            for section in self._sections()
            for pair in section.pairs
        ]

    def _keys_in(self, text: str) -> Keys:
        node: Any = tomllib.loads(f"{text}0" if text.endswith("=") else text)
        keys = []
        while isinstance(node, dict) and node:
            [(key, node)] = node.items()
            keys.append(key)
        return tuple(keys)

    def _written(self, keys: Keys, value: Any, indent: str | None) -> str:
        if isinstance(value, dict):
            pairs = (self._written((key,), each, None) for key, each in value.items())
            text = f"{{ {', '.join(pairs)} }}"
        else:
            text = tomlkit.item(value).as_string()
        return f"{tomlkit.key(keys).as_string()} = {text}" if keys else text


def _begins(keys: Keys, start: Keys) -> bool:
    return keys[: len(start)] == start
