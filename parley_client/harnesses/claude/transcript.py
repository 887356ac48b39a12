"""Whether a Claude Code session's last turn ended on a limit or for want of a login.

Only its transcript shows that.
"""

import json
import os
import re
from contextlib import suppress
from typing import NamedTuple

from parley_client.harnesses.claude import home
from parley_client.store.session_states import BLOCKED, LIMITED

# A failed turn's entry is short, and so are those that may follow it.
_TAILS = (16 << 10, 512 << 10)


class Stop(NamedTuple):
    state: str
    text: str
    billing: bool = False


def path_of(session: str, directory: str) -> str | None:
    """None until its first prompt."""
    projects, name = os.path.join(home.directory(), "projects"), session + ".jsonl"
    usual = os.path.join(projects, re.sub("[^a-zA-Z0-9]", "-", directory), name)
    if os.path.isfile(usual):
        return usual
    # A long directory's name is shortened, and a session can move to another directory.
    with suppress(OSError):
        paths = (os.path.join(projects, each, name) for each in os.listdir(projects))
        return next(filter(os.path.isfile, paths), None)
    return None


def stop_in(path: str) -> Stop | None:
    match _last_answer(path):
        case {
            "isApiErrorMessage": True,
            "error": "rate_limit" | "billing_error" as error,
            "message": message,
        }:
            return Stop(LIMITED, _text_of(message), billing=error == "billing_error")
        case {"isApiErrorMessage": True, "error": "authentication_failed"}:
            return Stop(BLOCKED, "it needs you to log in, and then to prompt it")
    return None


def _text_of(message: object) -> str:
    match message:
        case {"content": [{"text": str(text)}, *_]}:
            return text
    return ""


def _last_answer(path: str) -> object:
    """None also if a later turn was interrupted before it had one."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        for length in _TAILS:
            file.seek(max(0, size - length))
            tail = file.read(length)
            for line in reversed(tail.split(b"\n")):
                if b'"assistant"' in line or b"[Request interrupted" in line:
                    match entry := _decode(line):
                        case {"isSidechain": True}:
                            pass
                        case {"type": "assistant"}:
                            return entry
                        case {"type": "user"} if b"[Request interrupted" in line:
                            return None
            if length >= size:
                break
    return None


def _decode(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None
