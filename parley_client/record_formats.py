"""The format version of the board's and the lane's records.

A record is a JSON object whose key `version` names its format. One without that key is version 1.
The version is read before anything else, since a newer format may differ in every other way.

A reader ignores keys that it does not know, and may drop them when it saves the record. So a new
key needs no new version only if an older Parley does no harm by that.
"""

import json
from pathlib import Path
from typing import Any, TypeVar

from parley_client.errors import ParleyError
from parley_client.structuring import Mismatch, structure

T = TypeVar("T")

VERSION = 1
# A board run has its own. In 2 it has a step that an older Parley would take for a broken ledger,
# and changed settings that it would ignore.
BOARD_VERSION = 2


def encode(record: dict[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, **record}).encode()


def decode(data: bytes, file: Path, newest: int = VERSION) -> Any:
    """The JSON in `data`, read from `file`. Raises `newer_format`, or for damage ValueError."""
    try:
        record = json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    version = record.get("version", 1) if isinstance(record, dict) else 1
    if type(version) is not int or version < 1:
        raise ValueError("its version is not a number from 1 up")
    if version > newest:
        raise ParleyError(
            "newer_format",
            f"This was written by a newer Parley, in format {version}: {file}. "
            "Upgrade Parley to use it.",
        )
    return record


def load(file: Path, shape: type[T], *, repair: str, list_key: str = "") -> T | None:
    """None if there is no such file. Damage raises ParleyError `bad_records`, advising `repair`.

    `list_key` is for a record that used to be a bare list, which then stands for that key's value.
    """
    try:
        record = decode(file.read_bytes(), file)
        if list_key and isinstance(record, list):
            record = {list_key: record}
        if not isinstance(record, dict):
            raise ValueError("it is not a JSON object")
        return structure(record, shape, forbid_extra_keys=False)
    except FileNotFoundError:
        return None
    except (ValueError, Mismatch) as error:
        raise ParleyError("bad_records", f"{file} is damaged ({error}). {repair}") from None
