"""From what a harness wants and what set-up added before, to one file's new content.

Whatever is not in set-up's record is the user's: it is never replaced, removed or printed.
"""

import os
from collections.abc import Sequence
from copy import deepcopy
from hashlib import sha256
from typing import Any, NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.configuring import Item, Obstacle, OwnFile, SharedFile, Value, files
from parley_client.harnesses.configuring.documents import Document
from parley_client.harnesses.configuring.layers import at, quoted
from parley_client.harnesses.configuring.record import Addition, Blank, FileRecord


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
    if file.optional and not remove:
        return _if_possible(file, recorded)
    return _shared(file, recorded, remove)


def _if_possible(file: SharedFile, recorded: FileRecord) -> Edit:
    fix = "Correct that, then run: parley setup"
    try:
        done = _shared(file, recorded, remove=False)
        if done.changes:
            fix = f"Make these changes where the file comes from: {'; '.join(done.changes)}"
            files.check_writable(file.path)
    except ParleyError as error:
        return Edit(file.path, [], None, recorded, [Obstacle(f"{error.message} It stays.", fix)])
    return done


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
    document = Document(file.path, old, file.comments)

    def converged(wanted: Sequence[Item | Value]) -> _Editor:
        editor = _Editor(file.path, deepcopy(document.data), recorded)
        editor.converge(wanted)
        return editor

    bare = converged([])
    done = bare if remove else converged(file.wanted(bare.data))
    blanks = {tuple(each["keys"]): each["text"] for each in recorded.get("blanks", [])}
    content = document.holding(done.data, blanks) if done.changes else old
    ours = old is None or [] in recorded.get("containers", [])
    fresh: FileRecord = {}
    if done.additions:
        containers = [[], *done.containers] if ours else done.containers
        fresh = {"additions": done.additions, "containers": containers}
        if blanks:
            fresh["blanks"] = [Blank(keys=list(keys), text=text) for keys, text in blanks.items()]
        if done.widened:
            fresh["widened"] = done.widened
    if ours and not os.path.islink(file.path) and (content or b"").strip() in (b"", b"{}"):
        content = None
    return Edit(file.path, done.changes, content, fresh, done.obstacles)


class _Editor:
    def __init__(self, path: str, data: Any, recorded: FileRecord) -> None:
        self._path = path
        self.data = data
        self.additions = [each for each in recorded.get("additions", []) if self._has(each)]
        self.containers = [keys for keys in recorded.get("containers", []) if keys]
        self.widened = list(recorded.get("widened", []))
        self.changes: list[str] = []
        self.obstacles: list[Obstacle] = []

    def converge(self, wanted: Sequence[Item | Value]) -> None:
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
                if isinstance(want, Value) and want.widens:
                    self._widen(addition["keys"])
                self._add(addition)
                if isinstance(want, Value) and want.before is not None:
                    self._move_before(addition["keys"], want.before)
            elif not want.suffices(present):
                detail = f"{self._path} has its own {_name(addition['keys'])}, which stays."
                self.obstacles.append(Obstacle(detail, "Take it out, then run: parley setup"))
        for keys in sorted(self.containers + self.widened, key=len, reverse=True):
            present = self._at(keys)
            if keys in self.containers and present in ([], {}):
                del self._at(keys[:-1])[keys[-1]]
            elif keys in self.widened and isinstance(present, dict) and list(present) == ["*"]:
                self._at(keys[:-1])[keys[-1]] = present["*"]
        self.containers = [keys for keys in self.containers if self._at(keys) is not None]
        self.widened = [keys for keys in self.widened if isinstance(self._at(keys), dict)]

    def _widen(self, keys: list[str]) -> None:
        for above in (keys[:depth] for depth in range(1, len(keys))):
            if isinstance(word := self._at(above), str):
                self._at(above[:-1])[above[-1]] = {"*": word}
                self.widened.append(above)
                self.changes.append(f"~ {_name(above)}: written as a table, with the same meaning")

    def _move_before(self, keys: list[str], before: str) -> None:
        table = self._at(keys[:-1])
        names = list(table)
        for name in names[names.index(before) : -1]:
            table[name] = table.pop(name)

    def _at(self, keys: list[str]) -> Any:
        return at(self.data, *keys)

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
    return ".".join(key if key.isidentifier() else quoted(key) for key in keys)


def _describe(addition: Addition) -> str:
    sign = "[]:" if addition["in_list"] else ":"
    return f"{_name(addition['keys'])}{sign} {quoted(addition['value'])}"
