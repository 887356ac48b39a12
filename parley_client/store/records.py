"""One line of a transcript: which lines count as messages, and how ours are written.

The .NET parley-cli numbers messages by counting the lines that it can decode, so `decode` accepts
exactly what that tool accepts.
"""

import json
import time
from typing import Any, NoReturn, NotRequired, TypedDict

from parley_client.errors import ParleyError
from parley_client.store.names import MAX_NAME

BOM = b"\xef\xbb\xbf"
# Its mark, or without one the start of an object, in either byte order.
_UTF16_STARTS = (b"\xff\xfe", b"\xfe\xff", b'{\0"\0', b'\0{\0"')

Record = dict[str, Any]

# The sender of Parley's own messages. It is no valid name, so no role can take it.
PARLEY = "(parley)"
# How many tasks one can come after.
MAX_AFTER = 100
# The task events that ask their readers for a claim or for the work, and not for a reply.
OFFERS = ("new", "ready", "release")

TaskInfo = TypedDict(
    "TaskInfo",
    {
        "event": str,  # What the message did to the task. The task's own message has "new".
        "after": list[int],  # Given in the task's own message only.
        # The rest is of the task, at the time of reading.
        "seq": int,
        "from": str,
        "state": str,
        "holder": str | None,  # None once it is done.
        "waitsFor": list[int],
    },
)

Message = TypedDict(
    "Message",
    {
        "seq": int,
        "ts": str,
        "from": str,
        "sid": str,
        "text": str,
        "to": NotRequired[list[str]],
        "broadcast": NotRequired[bool],
        "closed": NotRequired[bool],
        "quiet": NotRequired[bool],  # It raises no notice of its own.
        "id": NotRequired[str],
        "replyTo": NotRequired[int],  # The seq that a reply or an acknowledgement answers.
        "ack": NotRequired[bool],
        "task": NotRequired[TaskInfo],
        "cut": NotRequired[int],  # How many characters of `text` a bounded read left out.
    },
)

# An acknowledgement is known by its text alone, which is how the .NET tool writes one.
ACK_PREFIX = "[ack #"

_KNOWN_KEYS = frozenset(("ts", "from", "sid", "text", "to", "broadcast", "closed", "seq", "id"))
_TEXT = frozenset((str, type(None)))
_FLAG = frozenset((bool, type(None)))
_MAX_DEPTH = 64  # System.Text.Json's limit.


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_parse = json.JSONDecoder(parse_constant=_refuse).raw_decode
# Python refuses integers of thousands of digits. None of that size means anything to us.
_parse_slowly = json.JSONDecoder(parse_constant=_refuse, parse_int=lambda s: int(s[:99])).raw_decode
_serialize = json.JSONEncoder(separators=(",", ":")).encode


def refuse_utf16(start: bytes, name: str) -> None:
    """None of its lines would decode, and it could not be converted back once appended to."""
    if start.startswith(_UTF16_STARTS):
        raise ParleyError("bad_encoding", f"{name} is in UTF-16. Save it as UTF-8.")


def decode_object(line: bytes) -> Record | None:
    source = line.decode("utf-8", "replace").strip(" \t\r\n")
    try:
        try:
            value, end = _parse(source)
        except ValueError:
            value, end = _parse_slowly(source)
    except (ValueError, RecursionError):
        return None
    return value if end == len(source) and type(value) is dict else None


def decode(line: bytes) -> Record | None:
    """The record on this line, or None. Building an index runs this once per message."""
    record = decode_object(line)
    if record is None:
        return None
    get = record.get
    text, to = get("text"), get("to")
    if not (
        type(text) in _TEXT
        and type(get("ts")) in _TEXT
        and type(get("from")) in _TEXT
        and type(get("sid")) in _TEXT
        and type(get("broadcast")) in _FLAG
        and type(get("closed")) in _FLAG
    ):
        return None
    if to is not None:
        if type(to) is not list:
            return None
        for role in to:
            if type(role) not in _TEXT:
                return None
    if text and not text.isascii() and not is_unicode(text):
        return None
    if not _KNOWN_KEYS.issuperset(record) and _too_deep(line, record):
        return None
    return record


def is_unicode(text: str) -> bool:
    """False if `text` holds half of a surrogate pair."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _too_deep(line: bytes, record: Record) -> bool:
    if line.count(b"{") + line.count(b"[") <= _MAX_DEPTH:  # Far quicker than the walk.
        return False
    level: list[Any] = [record]
    for _ in range(_MAX_DEPTH):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        level = [value for values in members for value in values if isinstance(value, dict | list)]
        if not level:
            return False
    return True


def encode(record: Record) -> bytes:
    return _serialize(record).encode()


def check_id(key: str) -> None:
    if not (0 < len(key) <= MAX_NAME and key.isprintable()):
        raise ParleyError("invalid_id", f"An id is 1 to {MAX_NAME} printable characters.")


def is_dropped(record: Record) -> bool:
    return record.get("broadcast") is False and not record.get("to") and not record.get("text")


def as_message(seq: int, record: Record) -> Message:
    get = record.get
    message: Message = {
        "seq": seq,
        "ts": get("ts") or "",
        "from": get("from") or "",
        "sid": get("sid") or "",
        "text": get("text") or "",
    }
    if get("to") is not None:
        message["to"] = [role for role in record["to"] if role is not None]
    if get("broadcast") is not None:
        message["broadcast"] = record["broadcast"]
    if get("closed"):
        message["closed"] = True
    if get("quiet") is True:
        message["quiet"] = True
    if isinstance(get("id"), str):
        message["id"] = record["id"]
    if type(request := get("replyTo")) is int and 0 < request < seq:
        message["replyTo"] = request
    elif message["text"].startswith(ACK_PREFIX):
        number, bracket, _ = message["text"][len(ACK_PREFIX) : 32].partition("] ")
        if bracket and number.isdecimal():
            message["replyTo"], message["ack"] = int(number), True
    return message


def tombstone(record: Record, length: int) -> bytes | None:
    """What overwrites a dropped record: exactly `length` bytes that reach nobody."""
    kept = {key: record[key] for key in ("ts", "from", "sid") if record.get(key) is not None}
    kept |= {"text": "", "broadcast": False}
    kept |= {key: record[key] for key in ("seq", "id") if key in record}
    # Others have acted on a claim or a task's end, so only its words go.
    if isinstance(task := record.get("task"), dict) and task.get("event") != "new":
        kept["task"] = task
    # `"broadcast":false` can be longer than the body and recipients that it replaces.
    whole_seconds = kept.get("ts", "")[:19] + "Z"
    for shorter in ({}, {"ts": whole_seconds}, {"ts": None}, {"ts": None, "sid": None}):
        line = encode({key: value for key, value in (kept | shorter).items() if value is not None})
        if len(line) <= length:
            return line.ljust(length)
    return None


def timestamp() -> str:
    """Now, in .NET's round-trip format."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{clock}.{nanoseconds // 100:07}+00:00"


def epoch_seconds(ts: str) -> float | None:
    """A stored time as seconds since the epoch. Any string can be stored as one."""
    from datetime import UTC, datetime  # Late: a send never reads a time.

    try:
        moment = datetime.fromisoformat(ts)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
