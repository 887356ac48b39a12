"""Set-up's record: what it added to each file, so that it changes and removes nothing else.

This is kept outside the store, where no sandboxed agent can forge it.
"""

import json
import os
from typing import Any, TypedDict

from parley_client.harnesses.configuring import files
from parley_client.store.granting import record_path
from parley_client.structuring import Mismatch, structure


class Addition(TypedDict):
    keys: list[str]
    value: Any
    in_list: bool


class Blank(TypedDict):
    keys: list[str]
    text: str


class FileRecord(TypedDict, total=False):
    digest: str
    """Of a file that is all ours."""
    additions: list[Addition]
    containers: list[list[str]]
    """The tables and lists made to hold the additions. No keys stands for the file itself."""
    blanks: list[Blank]
    """How the user had written the empty tables and lists that the additions went into."""
    widened: list[list[str]]
    """The words that were written out as {"*": word} to make room for the additions."""


def path() -> str:
    return record_path()


def read() -> dict[str, FileRecord]:
    try:
        return structure(json.loads(files.read(path()) or "{}"), dict[str, FileRecord])
    except (ValueError, Mismatch) as error:
        raise files.refusal(path(), "this record of set-up is damaged; delete it") from error


def put(file: str, recorded: FileRecord) -> None:
    entries = {name: each for name, each in (read() | {file: recorded}).items() if each}
    if entries:
        files.write(path(), json.dumps(entries, indent=2).encode() + b"\n")
    elif os.path.lexists(path()):
        os.unlink(path())
