"""What the .NET parley-cli does to a channel's files. It takes no lock and syncs nothing."""

import json
from datetime import UTC, datetime

_KEYS = ("ts", "from", "sid", "text", "to", "broadcast", "closed")


def _encode(record):
    known = {key: record[key] for key in _KEYS if key in record}
    return json.dumps(known, separators=(",", ":")).replace("+", "\\u002B").encode() + b"\n"


def message(role, sid, text, to):
    """`to` is one role, or None for all."""
    ts = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0+00:00"
    address = {"to": [to]} if to else {"broadcast": True}
    return _encode({"ts": ts, "from": role, "sid": sid, "text": text, **address})


def _records(path):
    for line in path.read_bytes().splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def drop(path):
    """Writes all but the last message to a new file, without our keys, and renames it."""
    kept = list(_records(path))[:-1]
    scratch = path.with_suffix(".jsonl.tmp")
    scratch.write_bytes(b"".join(map(_encode, kept)))
    scratch.replace(path)
    for cursor in path.parent.glob(f"{path.stem}.*.cursor"):
        if int(cursor.read_bytes()) > len(kept):
            cursor.write_bytes(b"%d" % len(kept))


def prune(path):
    for each in path.parent.glob(f"{path.stem}.*"):
        each.unlink()
