"""From what a harness wants and what set-up added before, to one file's new content.

Whatever is not in set-up's record is the user's: it is never replaced, removed or printed.
"""

import json
import os
from hashlib import sha256
from typing import Any, NamedTuple

from parley_client.harnesses.configuring import Item, Obstacle, OwnFile, SharedFile, Value, files
from parley_client.harnesses.configuring.documents import Document
from parley_client.harnesses.configuring.record import Addition, FileRecord


class Edit(NamedTuple):
    path: str
    changes: list[str]
    """In words. With none, the file stays as it is."""
    content: bytes | None
    """None deletes the file."""
    recorded: FileRecord
    obstacles: list[Obstacle]


def edit(file: SharedFile | OwnFile, recorded: FileRecord, *, remove: bool) -> Edit:
    if remove and not recorded:
        return Edit(file.path, [], None, {}, [])
    if isinstance(file, OwnFile):
        return _own(file, recorded, remove)
    return _shared(file, recorded, remove)


def _own(file: OwnFile, recorded: FileRecord, remove: bool) -> Edit:
    old = files.read(file.path)
    new = None if remove else file.content.encode("utf-8", "surrogateescape")
    fresh: FileRecord = {} if new is None else {"digest": sha256(new).hexdigest()}
    if old == new:
        return Edit(file.path, [], old, fresh, [])
    if old is not None and sha256(old).hexdigest() != recorded.get("digest"):
        fix = "Delete it yourself." if remove else "Move it away, then run: parley setup"
        obstacle = Obstacle(f"{file.path} is not as `parley setup` wrote it, so it stays.", fix)
        return Edit(file.path, [], old, recorded, [obstacle])
    verb = "delete" if remove else "install" if old is None else "update"
    return Edit(file.path, [f"{verb} {file.purpose}"], new, fresh, [])


def _shared(file: SharedFile, recorded: FileRecord, remove: bool) -> Edit:
    old = files.read(file.path)
    document = Document(file.path, old)
    wanted = [] if remove else list(file.wanted(document.data))
    obstacles = [] if remove else list(file.obstacles(document.data))

    def change(data: Any) -> _Editor:
        editor = _Editor(file.path, data, recorded)
        editor.converge(wanted)
        return editor

    done = change(document.data)
    ours = old is None or [] in recorded.get("containers", [])
    fresh: FileRecord = {}
    if done.additions:
        containers = [[], *done.containers] if ours else done.containers
        fresh = {"additions": done.additions, "containers": containers}
    content = document.after(change) if done.changes else old
    if ours and not os.path.islink(file.path) and (content or b"").strip() in (b"", b"{}"):
        content = None
    return Edit(file.path, done.changes, content, fresh, obstacles + done.obstacles)


class _Editor:
    """Works alike on plain data and on tomlkit's."""

    def __init__(self, path: str, data: Any, recorded: FileRecord) -> None:
        self._path = path
        self._data = data
        self.additions = [each for each in recorded.get("additions", []) if self._has(each)]
        self.containers = [keys for keys in recorded.get("containers", []) if keys]
        self.changes: list[str] = []
        self.obstacles: list[Obstacle] = []

    def converge(self, wanted: list[Item | Value]) -> None:
        additions = [
            Addition(keys=list(each.keys), value=each.value, in_list=isinstance(each, Item))
            for each in wanted
        ]
        for stale in [each for each in self.additions if each not in additions]:
            self._remove(stale)
        for want, addition in zip(wanted, additions, strict=True):
            present = self._at(addition["keys"])
            if self._has(addition):
                continue
            if isinstance(want, Item) or present is None:
                self._add(addition)
            elif not want.suffices(present):
                detail = f"{self._path} has its own {_name(addition['keys'])}, which stays."
                self.obstacles.append(Obstacle(detail, "Take it out, then run: parley setup"))
        for keys in sorted(self.containers, key=len, reverse=True):
            if self._at(keys) in ([], {}):
                del self._at(keys[:-1])[keys[-1]]
        self.containers = [keys for keys in self.containers if self._at(keys) is not None]

    def _at(self, keys: list[str]) -> Any:
        node = self._data
        for key in keys:
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def _has(self, addition: Addition) -> bool:
        present = self._at(addition["keys"])
        if addition["in_list"]:
            return isinstance(present, list) and addition["value"] in present
        return bool(present == addition["value"])

    def _add(self, addition: Addition) -> None:
        keys, value = addition["keys"], addition["value"]
        kinds: list[type] = [dict] * (len(keys) - 1)
        if addition["in_list"]:
            kinds.append(list)
        for depth, kind in enumerate(kinds, 1):
            if self._at(keys[:depth]) is None:
                self._at(keys[: depth - 1])[keys[depth - 1]] = kind()
                if keys[:depth] not in self.containers:
                    self.containers.append(keys[:depth])
            elif not isinstance(self._at(keys[:depth]), kind):
                expected = "a list" if kind is list else "a table of settings"
                raise files.refusal(self._path, f"{_name(keys[:depth])} is not {expected}")
        if addition["in_list"]:
            self._at(keys).append(value)
        else:
            self._at(keys[:-1])[keys[-1]] = value
        self.additions.append(addition)
        self.changes.append(f"+ {_describe(addition)}")

    def _remove(self, addition: Addition) -> None:
        keys = addition["keys"]
        if addition["in_list"]:
            del self._at(keys)[self._at(keys).index(addition["value"])]
        else:
            del self._at(keys[:-1])[keys[-1]]
        self.additions.remove(addition)
        self.changes.append(f"- {_describe(addition)}")


def _name(keys: list[str]) -> str:
    return ".".join(key if key.isidentifier() else _quote(key) for key in keys)


def _describe(addition: Addition) -> str:
    sign = "[]:" if addition["in_list"] else ":"
    return f"{_name(addition['keys'])}{sign} {_quote(addition['value'])}"


def _quote(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
