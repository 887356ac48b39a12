"""Numbers a transcript's lines, and finds messages by seq, id or envelope without reading them.

How it works. Each line that decodes has a *position*: 0 for the first, and so on. For every
position the index keeps an *entry* (seq, offset, length, a hash of the id) and an envelope *code*.

- A seq is found by bisecting the entries. On a healthy file it is the position plus one.
- A code is a small number that stands for one distinct envelope, that is, sender, session and
  recipients. "The mail for role b" is thus a set of codes. The codes of all positions are read as
  the characters of one string, which is translated to "1" where the code is in the set and "0"
  elsewhere. `str.find` and `str.count` then do the searching, at about a byte a nanosecond.
- Each code also has a `Usage`: how many messages have it, and where the first and last lie. Most
  counts are sums of those, and most searches can skip all but the end of the string.
- An id is found by its hash. The caller reads the line to be sure.

The index is a cache. Its older part is in `IndexFiles`; the newest lines, or all of them for a
reader that cannot write, are held in memory. `Transcript` decides when it can be trusted.
"""

import sys
from array import array
from binascii import crc32
from collections.abc import Iterator
from typing import Any

from parley_client.store import records
from parley_client.store.envelopes import Envelope, EnvelopeFilter, EnvelopeTable, Usage
from parley_client.store.index_files import CODE_SIZE, WORDS, IndexFiles

__all__ = ["EnvelopeFilter", "Index"]

_DROPPED = 0  # The envelope code of a dropped message. Real envelopes count from 1.
_MAX_STORED_SEQ = 2**53  # Beyond this JSON readers disagree, so it is no seq of ours.
_DAMAGE_KEPT = 100  # Enough to report, and a file of noise cannot swell the summary.
_SEARCH_STEP = 1 << 15  # Codes read at once.

# Makes one character of each code.
_CODEC = "utf-32-le" if sys.byteorder == "little" else "utf-32-be"


def _id_hash(key: str) -> int:
    return crc32(key.encode("utf-8", "replace")) or 1


class Index:
    def __init__(self, files: IndexFiles, totals: dict[str, Any] | None = None) -> None:
        totals = totals or {"end": 0, "lines": 0, "last_seq": 0, "damage": [], "routes": []}
        self.files = files
        self.end: int = totals["end"]
        self.last_seq: int = totals["last_seq"]
        self.damage: list[list[int]] = list(totals["damage"])
        """The newest damaged lines, each as its line number and the seq before it."""
        self._lines: int = totals["lines"]
        self._table = EnvelopeTable(totals["routes"])
        self._new_entries = array("Q")
        self._new_codes = bytearray()

    def __len__(self) -> int:
        return self.files.count + self.unsaved

    @property
    def unsaved(self) -> int:
        return len(self._new_entries) // WORDS

    @property
    def dropped(self) -> int:
        return len(self) - sum(self._table.messages[1:])

    def add(self, chunk: bytes) -> None:
        """Take in the transcript's next lines."""
        if not chunk:
            return
        if not self.end and chunk.startswith(records.BOM):
            chunk, self.end = chunk.removeprefix(records.BOM), len(records.BOM)
        # This loop is the whole cost of a first build, hence the local names.
        decode, known, seq, offset = records.decode, self._table.codes, self.last_seq, self.end
        words: list[int] = []
        codes: list[int] = []
        lines = chunk.splitlines(keepends=True)
        for number, line in enumerate(lines, self._lines + 1):
            record = decode(line)
            if record is not None:
                get = record.get
                stored, key, broadcast = get("seq"), get("id"), get("broadcast")
                seq = stored if type(stored) is int and seq < stored < _MAX_STORED_SEQ else seq + 1
                words += seq, offset, len(line), _id_hash(key) if type(key) is str else 0
                if broadcast is False and records.is_dropped(record):
                    codes.append(_DROPPED)
                else:
                    envelope = get("from"), get("sid"), tuple(get("to") or ()), broadcast
                    codes.append(known.get(envelope) or self._table.add(envelope))
            elif line.strip():
                self.damage.append([number, seq])
            offset += len(line)
        del self.damage[:-_DAMAGE_KEPT]
        self.last_seq, self.end, self._lines = seq, offset, self._lines + len(lines)
        start = len(self)
        self._new_entries.fromlist(words)
        packed = array("I", codes).tobytes()
        self._new_codes += packed
        text = str(packed, _CODEC, "surrogatepass")
        for code in set(codes) - {_DROPPED}:
            mark = chr(code)
            first, last = start + text.find(mark), start + text.rfind(mark)
            self._table.use(code, Usage(text.count(mark), first, last))

    def spill(self) -> None:
        """Move the entries held in memory to the files."""
        self.files.append(self._new_entries, bytes(self._new_codes))
        self._new_entries, self._new_codes = array("Q"), bytearray()

    def totals(self) -> dict[str, Any]:
        return {
            "end": self.end,
            "lines": self._lines,
            "last_seq": self.last_seq,
            "damage": self.damage,
            "routes": self._table.rows(),
        }

    def entry(self, position: int) -> tuple[int, int, int]:
        """The seq, offset and length of the line at `position`."""
        start = (position - self.files.count) * WORDS
        words = self.files.entry(position) if start < 0 else self._new_entries[start : start + 3]
        return words[0], words[1], words[2]

    def position_after(self, seq: int) -> int:
        """The first position whose seq is greater. Seqs skip numbers only after damage."""
        low, high = max(0, len(self) - max(0, self.last_seq - seq)), min(max(seq, 0), len(self))
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.entry(middle)[0] <= seq else (low, middle)
        return high

    def position_at(self, offset: int, start: int) -> int:
        """The last position that begins at or before `offset`. Quick if it is close to `start`."""
        step = 1
        while step:
            if start + step < len(self) and self.entry(start + step)[1] <= offset:
                start, step = start + step, step * 2
            else:
                step //= 2
        return start

    def with_id(self, key: str) -> list[int]:
        """The positions whose id has the same hash as `key`, oldest first."""
        wanted = _id_hash(key)
        found, hashes = self.files.with_hash(wanted)[::-1], self._new_entries[WORDS - 1 :: WORDS]
        if wanted in hashes:
            found += (n for n, each in enumerate(hashes, self.files.count) if each == wanted)
        return found

    def envelope_at(self, position: int) -> Envelope | None:
        return self._table.envelope(ord(self._code_text(position, position + 1)))

    def envelopes(self) -> dict[Envelope, Usage]:
        return self._table.usage()

    def count(self, wanted: EnvelopeFilter, start: int = 0) -> int:
        table = self._table
        codes = table.matching(wanted, start)
        whole = sum(table.messages[code] for code in codes if table.first[code] >= start)
        cut = [code for code in codes if table.first[code] < start]
        return whole + sum(marks.count("1") for _, marks in self._marks(cut, start, False))

    def find(
        self,
        wanted: EnvelopeFilter,
        start: int = 0,
        *,
        stop: int = sys.maxsize,
        reverse: bool = False,
    ) -> Iterator[int]:
        """The positions from `start` and before `stop` whose envelope is wanted."""
        for base, marks in self._marks(self._table.matching(wanted, start), start, reverse, stop):
            at = marks.rfind("1") if reverse else marks.find("1")
            while at >= 0:
                yield base + at
                at = marks.rfind("1", 0, at) if reverse else marks.find("1", at + 1)

    def mark_dropped(self, position: int) -> None:
        code = ord(self._code_text(position, position + 1))
        self._table.messages[code] -= 1  # Its first and last need not be tight.
        if position < self.files.count:
            self.files.set_code(position, _DROPPED)
        else:
            start = (position - self.files.count) * CODE_SIZE
            self._new_codes[start : start + CODE_SIZE] = array("I", [_DROPPED]).tobytes()

    def _marks(
        self, codes: list[int], start: int, reverse: bool, stop: int = sys.maxsize
    ) -> Iterator[tuple[int, str]]:
        """Stretches of positions: each one's start, and a "1" for each message with these codes."""
        if not codes:
            return
        marks = ["0"] * (len(self._table) + 1)
        for code in codes:
            marks[code] = "1"
        start = max(start, min(self._table.first[code] for code in codes))
        stop = min(stop, max(self._table.last[code] for code in codes) + 1)
        bases = range(start, stop, _SEARCH_STEP)
        for base in reversed(bases) if reverse else bases:
            yield base, self._code_text(base, min(base + _SEARCH_STEP, stop)).translate(marks)

    def _code_text(self, start: int, stop: int) -> str:
        saved = self.files.count
        data = self.files.codes(start, min(stop, saved)) if start < saved else b""
        if stop > saved:
            data += self._new_codes[max(start - saved, 0) * CODE_SIZE : (stop - saved) * CODE_SIZE]
        return str(data, _CODEC, "surrogatepass")
