"""A side file with one row per role, valid only for the transcript that it names."""

from binascii import crc32
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, Protocol, Self, TypeVar

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.folder import Folder
from parley_client.store.transcript import Transcript

# The length seldom changes, so the file can be updated in place.
_PADDING = 512
# A reader without the lock may then see it half overwritten, which can still be valid JSON.
_HEAD = b'{"checksum":"%08x",'
_HEAD_SIZE = len(_HEAD % 0)


class Row(Protocol):
    """A NamedTuple whose fields all have defaults."""

    def _asdict(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=Row)


def valid_fields(stored: dict[str, Any], blank: Row) -> dict[str, Any]:
    """Those of `stored` that have the type of their default in `blank`."""
    types = {field: type(value) for field, value in blank._asdict().items()}
    return {field: value for field, value in stored.items() if type(value) is types.get(field)}


class RoleTable(Generic[R]):
    def __init__(
        self,
        folder: Folder,
        name: str,
        transcript: Transcript,
        blank: R,
        keys: Mapping[str, str] = {},
    ) -> None:
        """`keys` are for the fields that are stored under another name than their own."""
        self._keys = {field: keys.get(field, field) for field in blank._asdict()}
        self._folder = folder
        self._name = name
        self._transcript = transcript
        self._blank = blank
        self._source: tuple[str, bytes] | None = None
        self.rows: dict[str, R] = {}

    def load(self) -> Self:
        source = self._transcript.identity, self._read()
        if source != self._source:
            self._source, self.rows = source, {}
            stored = records.decode_object(source[1]) or {}
            roles = stored.get("roles")
            # Rows written before the first message describe whichever transcript follows.
            if stored.get("transcript") in ("", source[0]) and isinstance(roles, dict):
                for role, row in roles.items():
                    if isinstance(row, dict):
                        fields = {field: row.get(key) for field, key in self._keys.items()}
                        self.rows[role] = type(self._blank)(**valid_fields(fields, self._blank))
        return self

    def put(self, role: str, row: R) -> None:
        """Needs the channel's lock."""
        if self.rows.get(role) != row:
            self.rows[role] = row
            self.save()

    def save(self) -> None:
        roles = {
            role: {self._keys[field]: value for field, value in row._asdict().items()}
            for role, row in self.rows.items()
        }
        identity = self._transcript.identity
        rest = records.encode({"transcript": identity, "roles": roles}).removeprefix(b"{")
        rest += b" " * (-(_HEAD_SIZE + len(rest)) % _PADDING)
        data = _HEAD % crc32(rest) + rest
        self._source = None
        # Something planted in its place must not turn a send that was stored into a failure.
        with suppress(ParleyError):
            self._folder.update(self._name, data)
            self._source = identity, data

    def _read(self) -> bytes:
        data = self._folder.read_side_file(self._name)
        if not data or data.startswith(_HEAD % crc32(data[_HEAD_SIZE:])):
            return data
        with self._transcript.between_writes():
            return self._folder.read_side_file(self._name)
