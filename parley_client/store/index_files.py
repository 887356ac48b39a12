"""The index on disk: three files that only a holder of the channel's lock writes.

    C.entries   token, the head of each id chain, then four words per message
    C.routes    token, then one envelope code per message
    C.summary   a checksum and JSON: the token, how many messages are covered, the caller's totals

Both binary files only grow and the summary is replaced last, so a reader needs no lock. A rebuild
makes new files under a new token.
"""

import json
import os
from array import array
from binascii import crc32
from typing import Any

from parley_client.errors import ParleyError
from parley_client.store.folder import Folder, read_at, write_at
from parley_client.store.syncing import sync

WORDS = 4  # seq, offset, length, and the id's hash above the link to its chain's previous entry
_ENTRY_SIZE = WORDS * 8
CODE_SIZE = 4
_TOKEN_SIZE = 8
_CHAINS = 1 << 15  # About 30 entries in each at a million messages.
_ENTRIES_START = _TOKEN_SIZE + _CHAINS * 4
_LAYOUT = 1
_LOW_HALF = 0xFFFFFFFF

SUFFIXES = (".summary", ".entries", ".routes")


def _changed_at(file: os.stat_result) -> int:
    """A restored copy can have its old mtime, but not its old ctime. It may predate a drop."""
    return max(file.st_mtime_ns, file.st_ctime_ns)


class IndexFiles:
    def __init__(self, folder: Folder, channel: str) -> None:
        self.count = 0
        self.outgrown = False
        """The files hold more than the summary says: a commit is under way, or it is an old one."""
        self._folder = folder
        self._summary, *self._names = (channel + suffix for suffix in SUFFIXES)
        self._fds: list[int] = []
        self._token = b""
        self._source = b""
        self._totals: dict[str, Any] | None = None
        self._heads: array[int] | None = None

    @property
    def token(self) -> str:
        """Stays the same for as long as the index is only extended."""
        return self._token.hex()

    def load(self, *, writing: bool) -> dict[str, Any] | None:
        """Open the files and return the totals last committed, if everything is in order.

        While the summary is unchanged, they are the same object each time.
        """
        try:
            source = self._folder.read_side_file(self._summary)
            if source != self._source:
                checksum, _, body = source.partition(b" ")
                self._totals = json.loads(body) if checksum == b"%08x" % crc32(body) else None
                self._source = source
            totals = self._totals
            if totals and totals["layout"] == _LAYOUT and self._open(totals, writing):
                return totals
        except (OSError, ParleyError, ValueError, LookupError, TypeError, RecursionError):
            pass
        self.close()
        return None

    def _open(self, summary: dict[str, Any], writing: bool) -> bool:
        self.count, self._token = summary["count"], bytes.fromhex(summary["token"])
        for name, size, written in zip(self._names, self._sizes(), summary["written"], strict=True):
            fd, file = self._folder.open_and_stat(name, os.O_RDWR if writing else os.O_RDONLY)
            self._fds.append(fd)
            surplus = file.st_size - size
            # A checksum would cost time in proportion to history. This catches any other writer.
            if not surplus and _changed_at(file) != written:
                return False
            # Under the lock, a surplus is an interrupted commit, whose chains cannot be extended.
            if surplus < 0 or (surplus and writing) or read_at(fd, 0, _TOKEN_SIZE) != self._token:
                return False
            self.outgrown |= surplus > 0
        return True

    def _sizes(self) -> tuple[int, int]:
        return _ENTRIES_START + self.count * _ENTRY_SIZE, _TOKEN_SIZE + self.count * CODE_SIZE

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())
        self.count, self._heads, self.outgrown = 0, None, False

    def entry(self, position: int) -> "array[int]":
        offset = _ENTRIES_START + position * _ENTRY_SIZE
        return array("Q", read_at(self._fds[0], offset, _ENTRY_SIZE))

    def codes(self, start: int, stop: int) -> bytes:
        return read_at(self._fds[1], _TOKEN_SIZE + start * CODE_SIZE, (stop - start) * CODE_SIZE)

    def set_code(self, position: int, code: int) -> None:
        write_at(self._fds[1], _TOKEN_SIZE + position * CODE_SIZE, array("I", [code]).tobytes())

    def with_hash(self, id_hash: int) -> list[int]:
        if not self.count:
            return []
        chain = id_hash % _CHAINS
        if self._heads is None:
            link = array("I", read_at(self._fds[0], _TOKEN_SIZE + chain * 4, 4))[0]
        else:
            link = self._heads[chain]
        found = []
        bound = self.count
        while 0 < link <= bound:  # Links only point back, so even a corrupt chain ends.
            bound = link - 1
            word = self.entry(bound)[-1]
            if word >> 32 == id_hash:
                found.append(bound)
            link = word & _LOW_HALF
        return found

    def append(self, entries: "array[int]", codes: bytes) -> None:
        """Add entries whose last word is their id's hash. They count once committed."""
        if not self._fds:
            self._start()
        heads = array("I", self._heads or read_at(self._fds[0], _TOKEN_SIZE, _CHAINS * 4))
        words = entries[WORDS - 1 :: WORDS].tolist()
        for n, id_hash in enumerate(words):
            if id_hash:
                chain = id_hash % _CHAINS
                words[n] = id_hash << 32 | heads[chain]
                heads[chain] = self.count + n + 1
        linked = entries[:]
        linked[WORDS - 1 :: WORDS] = array("Q", words)
        for fd, size, data in zip(self._fds, self._sizes(), (linked.tobytes(), codes), strict=True):
            write_at(fd, size, data)
        self.count += len(words)
        self._heads = heads

    def _start(self) -> None:
        self.withdraw()
        self._token = os.urandom(_TOKEN_SIZE)
        try:
            for name, size in zip(self._names, self._sizes(), strict=True):
                self._folder.remove(name)
                self._fds.append(self._folder.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL))
                write_at(self._fds[-1], 0, self._token.ljust(size, b"\0"))
        except BaseException:
            self.close()
            raise

    def commit(self, totals: dict[str, Any]) -> None:
        # Synced in this order because a chain that a power cut had shortened would let a
        # repeated send be stored twice.
        for fd in self._fds:
            sync(fd)
        if self._heads is not None:
            write_at(self._fds[0], _TOKEN_SIZE, self._heads.tobytes())
            sync(self._fds[0])
        written = [_changed_at(os.fstat(fd)) for fd in self._fds]
        own = {"layout": _LAYOUT, "token": self.token, "count": self.count, "written": written}
        body = json.dumps(totals | own).encode()
        self._folder.replace(self._summary, b"%08x %b" % (crc32(body), body))

    def withdraw(self) -> None:
        """Leave no usable index until the next commit."""
        self._folder.remove(self._summary)
