"""What the targets share: a fresh store, a way to split input, and walls around the process."""

import json
import random
import sys
import tempfile
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from zlib import crc32

from parley_client.store.home import Store

_OUTWARD = {"socket.connect", "subprocess.Popen", "os.exec", "os.posix_spawn", "os.kill"}


def confine():
    """Input can name a socket or a program. From here on it is denied them, as in a sandbox."""

    def refuse(event, arguments):
        if event in _OUTWARD:
            raise PermissionError(1, f"{event} is not for fuzzed input")

    sys.addaudithook(refuse)


def lines(*values):
    return b"".join(json.dumps(value, separators=(",", ":")).encode() + b"\n" for value in values)


def message(text, sender="a", **more):
    ts = "2020-01-01T00:00:00.0000000+00:00"
    return {"ts": ts, "from": sender, "sid": sender, "text": text, **more}


ROSTER = lines(*({"ts": "2020-01-01", "role": role, "sid": role, "wake": "never"} for role in "ab"))
TRANSCRIPT = lines(message("one", to=["b"], seq=1, id="k1"), message("two", "b", broadcast=True))


@contextmanager
def store(transcript=TRANSCRIPT, roster=ROSTER):
    """A new one for each input, so that a finding depends on that input alone. Its channel is c."""
    with tempfile.TemporaryDirectory() as directory:
        channels = Path(directory, "channels")
        channels.mkdir()
        (channels / "c.jsonl").write_bytes(transcript)
        (channels / "c.roster.jsonl").write_bytes(roster)
        yield Store(directory)


def pieces(data):
    """`data`, cut at up to eight points that follow from it."""
    chance = random.Random(crc32(data))
    cuts = sorted({0, len(data), *(chance.randint(0, len(data)) for _ in range(8))})
    return [data[start:end] for start, end in pairwise(cuts)]


def strict_json(line):
    """As a client in another language reads it: UTF-8, and no NaN or Infinity."""

    def refuse(constant):
        raise ValueError(constant)

    return json.loads(line.decode(), parse_constant=refuse)
