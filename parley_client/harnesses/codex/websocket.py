"""The client's side of a WebSocket (RFC 6455), with no I/O: as much as the app-server needs.

Importing `websockets` takes longer than all the rest of `parley status`.
"""

import binascii
import os
import struct

_CONTINUATION, _TEXT, _CLOSE, _PING, _PONG = 0x0, 0x1, 0x8, 0x9, 0xA
_FINAL = _MASKED = 0x80
# These values of a frame's length say that the real one follows, in this format.
_LONG_LENGTHS = {126: "!H", 127: "!Q"}
# One turn comes back whole, with the output of all its commands.
_LARGEST_MESSAGE = 64 * 2**20
_LARGEST_GREETING = 2**16


class Broken(ConnectionError):
    """The server has closed the connection, or does not keep to the protocol."""


class WebSocket:
    """Send it `outgoing()` and `feed` it what arrives. No text may be sent until it `is_open`."""

    def __init__(self) -> None:
        key = binascii.b2a_base64(os.urandom(16), newline=False)
        self.is_open = False
        self._outgoing = (
            b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: %b\r\nSec-WebSocket-Version: 13\r\n\r\n" % key
        )
        self._incoming = bytearray()
        self._message = b""

    def send(self, text: str) -> None:
        self._queue(_TEXT, text.encode())

    def close(self) -> None:
        self._queue(_CLOSE, b"")

    def outgoing(self) -> bytes:
        data, self._outgoing = self._outgoing, b""
        return data

    def feed(self, data: bytes) -> list[bytes]:
        """Returns the messages that `data` completes. Empty data is the end of the stream."""
        if not data:
            raise Broken
        self._incoming += data
        self.is_open = self.is_open or self._take_greeting()
        messages = []
        while self.is_open and (frame := self._take_frame()):
            is_final, kind, payload = frame
            if kind in (_TEXT, _CONTINUATION):
                self._message += payload
                if is_final:
                    messages.append(self._message)
                    self._message = b""
            elif kind == _PING:
                self._queue(_PONG, payload)
            elif kind != _PONG:
                if not messages:  # Else they are heard first, and the stream's end follows.
                    raise Broken
                break
        return messages

    def _take_greeting(self) -> bool:
        greeting, ended, rest = self._incoming.partition(b"\r\n\r\n")
        if len(greeting) > _LARGEST_GREETING or (ended and greeting[:12] != b"HTTP/1.1 101"):
            raise Broken
        if ended:
            self._incoming = rest
        return bool(ended)

    def _take_frame(self) -> tuple[bool, int, bytes] | None:
        data, start = self._incoming, 2
        if len(data) < start:
            return None
        first, length = data[:start]
        if length & _MASKED:  # Only a client may mask.
            raise Broken
        if layout := _LONG_LENGTHS.get(length):
            start += struct.calcsize(layout)
            if len(data) < start:
                return None
            [length] = struct.unpack(layout, data[2:start])
        if len(self._message) + length > _LARGEST_MESSAGE:
            raise Broken
        if len(data) < start + length:
            return None
        payload = bytes(data[start : start + length])
        del data[: start + length]
        return bool(first & _FINAL), first & ~_FINAL, payload

    def _queue(self, kind: int, payload: bytes) -> None:
        length, mask = len(payload), os.urandom(4)
        short = length if length < 126 else 126 if length < 2**16 else 127
        header = bytes([_FINAL | kind, _MASKED | short])
        if layout := _LONG_LENGTHS.get(short):
            header += struct.pack(layout, length)
        masked = bytes(byte ^ mask[place % 4] for place, byte in enumerate(payload))
        self._outgoing += header + mask + masked
