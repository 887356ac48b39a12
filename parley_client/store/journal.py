"""The record of an overwrite in progress, so that a crash in the middle of one can be mended."""

import os
from typing import NamedTuple

from parley_client.store.folder import Folder, read_at
from parley_client.store.records import decode_object, encode

SUFFIX = ".drop"

# A line's first bytes hold its time, which tells it from a line of a later file on the same inode.
_HEAD = 32


class Overwrite(NamedTuple):
    offset: int
    line: bytes

    def applied_to(self, data: bytes, data_offset: int) -> bytes:
        """`data`, read at `data_offset`, as it will be when the overwrite is done."""
        start = max(self.offset - data_offset, 0)
        stop = min(self.offset + len(self.line) - data_offset, len(data))
        if start >= stop:
            return data
        shift = data_offset - self.offset
        return data[:start] + self.line[start + shift : stop + shift] + data[stop:]


def begin(folder: Folder, channel: str, transcript_fd: int, overwrite: Overwrite) -> None:
    entry = {
        "inode": os.fstat(transcript_fd).st_ino,
        "offset": overwrite.offset,
        "length": len(overwrite.line),
        "was": read_at(transcript_fd, overwrite.offset, _HEAD).hex(),
        "line": overwrite.line.decode().rstrip(),
    }
    folder.replace(channel + SUFFIX, encode(entry), durably=True)


def pending(folder: Folder, channel: str, transcript_fd: int) -> Overwrite | None:
    entry = folder.read_json(channel + SUFFIX)
    match entry:
        case {"inode": inode, "offset": int(offset), "length": int(length), "line": str(text)}:
            file = os.fstat(transcript_fd)
            line = text.encode("ascii", "replace")
            fits = offset >= 0 and len(line) <= length <= file.st_size - offset
            if inode == file.st_ino and fits and decode_object(line):
                # The .NET tool's rewriting keeps a line's time but not its length.
                if read_at(transcript_fd, offset + length, 1) not in b"\r\n":
                    return None
                head = read_at(transcript_fd, offset, _HEAD)
                was = str(entry.get("was"))
                # Each byte is the old one or the new one, wherever the overwrite stopped.
                if all(
                    f"{byte:02x}" == was[2 * n : 2 * n + 2] or line[n : n + 1] == bytes([byte])
                    for n, byte in enumerate(head)
                ):
                    return Overwrite(offset, line.ljust(length))
    return None


def finish(folder: Folder, channel: str) -> None:
    folder.remove(channel + SUFFIX)
