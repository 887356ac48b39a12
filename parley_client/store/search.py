"""Finds text in a transcript's bodies while decoding few of its lines.

One piece of the text is the *anchor*. A line that matches holds the anchor as plain bytes, give or
take ASCII case, or else a *disguise* of one of its characters: a JSON escape, or a character beyond
ASCII that folds to it. Only such lines are decoded, and the decoded body alone decides.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator

from parley_client.store import records
from parley_client.store.records import Message
from parley_client.store.transcript import Transcript

# Every character beyond ASCII whose folded case has an ASCII letter. Finding them takes 20 ms.
FOLDS_TO_ASCII = (
    "\xdf\u0130\u0149\u017f\u01f0\u1e96\u1e97\u1e98\u1e99\u1e9a\u1e9e\u212a"
    "\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06"
)
CASED_BELOW = 0x20000  # No later plane of Unicode has letter case.

# What JSON writers leave as it is. The .NET tool escapes the rest of ASCII's punctuation.
_PLAIN_RUN = r"[a-z0-9 !#$%()*,\-.:;=?@\[\]^_{|}~]+"
_TELLING_RUN = 4  # A shorter one is in more lines than a single unusual character is.


class Search:
    def __init__(self, text: str) -> None:
        self._text = text.casefold()
        anchor = _anchor(self._text)
        self._anchor = anchor.encode()
        self._capitals = {bytes([each]).upper() for each in self._anchor if 0x61 <= each <= 0x7A}
        pool = FOLDS_TO_ASCII if anchor.isascii() else map(chr, range(CASED_BELOW))
        letters = set(anchor)
        alike = letters | {each for each in pool if not letters.isdisjoint(each.casefold())}
        alike |= {each.upper() for each in alike if each.isascii()}
        self._escaped = _any_of({escape for each in alike for escape in _escapes(each)})
        self._unescaped = _any_of({each for each in alike if not each.isascii()})

    def newest_first(self, transcript: Transcript, before: int | None) -> Iterator[Message]:
        index = transcript.index
        stop = len(index) if before is None else index.position_after(before - 1)
        for base, chunk, start in transcript.chunks_backwards(stop):
            for at, line in self._candidates(chunk, start):
                record = records.decode(line)
                if record and self._text in (record.get("text") or "").casefold():
                    stop = bisect_left(range(stop), base + at, key=lambda n: index.entry(n)[1])
                    yield transcript.as_message(transcript.seq_of(stop, base + at), record)

    def _candidates(self, chunk: bytes, start: int) -> Iterator[tuple[int, bytes]]:
        """The lines from `start` on that may match, each after its offset, last first."""
        spans = set()
        lowered = chunk
        for capital in self._capitals:  # Most are rare, so this is far quicker than `lower`.
            lowered = lowered.replace(capital, capital.lower())
        begin = len(chunk)
        while begin > start and (at := lowered.rfind(self._anchor, start, begin)) >= 0:
            at = min(at, begin - 1)  # An empty anchor is found at the very end.
            begin, end = _line_around(chunk, at)
            spans.add((begin, end))
        for pattern in (b"\\" in chunk and self._escaped, not chunk.isascii() and self._unescaped):
            end = start
            while pattern and (match := pattern.search(chunk, end)):
                begin, end = _line_around(chunk, match.start())
                spans.add((begin, end))
        for begin, end in sorted(spans, reverse=True):
            for line in reversed(chunk[begin:end].splitlines(keepends=True)):  # CR ends one too.
                end -= len(line)
                yield end, line


def _line_around(chunk: bytes, at: int) -> tuple[int, int]:
    return chunk.rfind(b"\n", 0, at) + 1, chunk.find(b"\n", at) + 1 or len(chunk)


def _anchor(text: str) -> str:
    run: str = max(re.findall(_PLAIN_RUN, text), key=len, default="")
    # Invalid bytes decode as U+FFFD, so it has no spelling to look for.
    unusual = max(re.sub(_PLAIN_RUN + "|\ufffd", "", text), default="")
    return run if len(run) >= _TELLING_RUN else unusual or run


def _escapes(character: str) -> set[str]:
    long = f"\\u{ord(character):04x}" if character.isascii() else ""
    usual = "\\/" if character == "/" else json.dumps(character)[1:-1]
    return {each for each in (long, usual) if each.startswith("\\")}


def _any_of(spellings: set[str]) -> re.Pattern[bytes] | None:
    source = b"|".join(re.escape(each.encode()) for each in sorted(spellings))
    return re.compile(source, re.IGNORECASE) if source else None
