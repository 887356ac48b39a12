"""Messages over the I/O-free client of `websockets`, for the blocking side and for trio's."""

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import State
from websockets.uri import parse_uri

# One turn comes back whole, with the output of all its commands.
_LARGEST_MESSAGE = 64 * 2**20


class WebSocket:
    """Send it `outgoing()` and `feed` it what arrives. No text may be sent until it `is_open`."""

    def __init__(self) -> None:
        self._protocol = ClientProtocol(parse_uri("ws://localhost/"), max_size=_LARGEST_MESSAGE)
        self._protocol.send_request(self._protocol.connect())
        self._message = b""

    @property
    def is_open(self) -> bool:
        return self._protocol.state is State.OPEN

    def send(self, text: str) -> None:
        if not self.is_open:
            raise ConnectionError
        self._protocol.send_text(text.encode())

    def close(self) -> None:
        if self.is_open:
            self._protocol.send_close()

    def outgoing(self) -> bytes:
        return b"".join(self._protocol.data_to_send())

    def feed(self, data: bytes) -> list[bytes]:
        """The messages that `data` completes. Raises ConnectionError once no more can come."""
        protocol, messages = self._protocol, []
        if data:
            protocol.receive_data(data)
        for event in protocol.events_received():
            if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._message += event.data
                if event.fin:
                    messages.append(self._message)
                    self._message = b""
        has_ended = not data or protocol.handshake_exc or protocol.close_expected()
        if has_ended and not messages:
            raise ConnectionError
        return messages
