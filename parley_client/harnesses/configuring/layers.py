"""The settings in effect, from the several files that a harness lays over each other."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.configuring import MESSAGING_COMMANDS, Obstacle, documents, files
from parley_client.harnesses.locations import real_path


class Setting(NamedTuple):
    value: Any
    path: str
    """Of the file that has it."""


class Layer(NamedTuple):
    path: str
    data: dict[str, Any]


class Reader:
    """Reads files as they will be once set-up has run, so that what it mends is no obstacle."""

    def __init__(self, planned: Mapping[str, bytes | None] | None = None) -> None:
        self._planned = planned or {}
        self.unreadable: list[Obstacle] = []

    def text(self, path: str) -> str:
        try:
            content = self._planned[path] if path in self._planned else files.read(path)
            return documents.decode(path, content).removeprefix("\ufeff")
        except ParleyError as error:
            self._note(error)
            return ""

    def layer(self, path: str, *, comments: bool = False, text: str | None = None) -> Layer:
        try:
            text = self.text(path) if text is None else text
            return Layer(path, documents.parse(path, text, comments))
        except ParleyError as error:
            self._note(error)
            return Layer(path, {})

    def _note(self, error: ParleyError) -> None:
        self.unreadable.append(Obstacle(f"{error.message} It was not checked.", "Correct it."))


class Layers:
    """The later file wins. A value of the wrong type counts as absent."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self.layers = list(layers)

    def each(self, kind: type, *keys: str) -> list[Setting]:
        found = (Setting(at(layer.data, *keys), layer.path) for layer in self.layers)
        return [each for each in found if isinstance(each.value, kind)]

    def get(self, kind: type, *keys: str) -> Setting:
        return [Setting(None, ""), *self.each(kind, *keys)][-1]

    def table(self, *keys: str) -> dict[str, Any]:
        return merged(each.value for each in self.each(dict, *keys))

    def strings(self, *keys: str) -> Iterator[Setting]:
        """Of a list to which every file adds."""
        for items, path in self.each(list, *keys):
            yield from (Setting(item, path) for item in strings(items))


def at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := at(data, *keys), dict) else {}


def strings(items: Any) -> list[str]:
    return [item for item in items if isinstance(item, str)] if isinstance(items, list) else []


def merged(tables: Iterable[dict[str, Any]], depth: int = 10) -> dict[str, Any]:
    """Tables merge, down to a depth that no setting needs. A key keeps its first place."""
    result: dict[str, Any] = {}
    for key, value in (pair for each in tables for pair in each.items()):
        both = depth and isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged([result[key], value], depth - 1) if both else value
    return result


def project_directories() -> list[str]:
    """From the repository's root down to the current directory. Only the last outside one."""
    try:
        here = Path.cwd()
    except OSError:
        return []
    way = [here, *here.parents]
    depth = next((i for i, each in enumerate(way) if os.path.exists(each / ".git")), 0)
    return [str(each) for each in reversed(way[: depth + 1])]


def main_checkout(root: str) -> str:
    """The repository of a linked worktree, or else `root`."""
    marker = os.path.join(root, ".git")
    text = Reader().text(marker) if os.path.isfile(marker) else ""
    linked = re.match(r"gitdir: (.*)/\.git/worktrees/", text)
    return os.path.normpath(os.path.join(root, linked[1])) if linked else root


def covers(directory: str, path: str) -> bool:
    """Whether `directory`, as a person wrote it, is the real path `path` or lies above it."""
    if not (directory.startswith("~") or os.path.isabs(directory)):
        return False
    real = real_path(directory.removesuffix("/**"))
    return bool(real) and Path(path).is_relative_to(real)


def fits(pattern: str, text: str, plain: str = "[") -> bool:
    """`*` and `?` are wildcards, unless they are among the `plain` signs."""
    return fnmatchcase(text, "".join(f"[{sign}]" if sign in plain else sign for sign in pattern))


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def sample(command: str) -> str:
    """A messaging command as an agent would run it."""
    return f"parley {command} CHANNEL --as ROLE"


def some_commands(commands: Iterable[str]) -> str:
    names = list(commands)
    if len(names) == len(MESSAGING_COMMANDS):
        return "every `parley` command"
    return ", ".join(f"`parley {name}`" for name in names)


def grouped(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    """The names that share each cause."""
    groups: dict[Any, list[str]] = {}
    for cause, name in pairs:
        groups.setdefault(cause, []).append(name)
    return groups
