"""A blocking connection to the daemon: one JSON-RPC request at a time, one object per line."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from parley_client.errors import Fix, Fixable, ParleyError

if sys.platform == "win32":
    from parley_client.transport.named_pipe import connect, is_daemon_address
else:
    from parley_client.transport.unix_socket import connect, is_daemon_address

__all__ = [
    "INVALID_PARAMS",
    "METHOD_NOT_FOUND",
    "REFUSED",
    "UNKNOWN_PARAMETER",
    "Link",
    "NotUnderstood",
    "Rejected",
    "connect",
    "is_daemon_address",
]

# The JSON-RPC error code of every ParleyError, whose own code is in the error's data.
REFUSED = -32000
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
# By these words in its error, a client knows that it has asked for more than an older daemon has.
UNKNOWN_PARAMETER = "unknown parameter"


class NotUnderstood(ConnectionError):
    def __init__(self) -> None:
        super().__init__("the daemon's answer was not understood")


class Rejected(ConnectionError):
    """The daemon answered, but did not run the operation to its end. Its text is the daemon's."""

    def __init__(self, number: int, reason: str) -> None:
        super().__init__(reason)
        self.number = number

    def as_error(self, daemon: str) -> ParleyError:
        code = "usage" if self.number == INVALID_PARAMS else "daemon_unavailable"
        return ParleyError(code, f"{daemon} refused the call: {str(self)[:500].rstrip('.')}.")


class Link:
    """Every method raises OSError if the daemon is gone or makes no sense."""

    def __init__(self, address: str, timeout: float) -> None:
        self._received = bytearray()
        self._timeout = 0.0
        self._socket = connect(address, timeout)

    def close(self) -> None:
        self._socket.close()

    def ask(self, method: str, params: Mapping[str, Any], timeout: float) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self._allow(timeout)
        self._socket.sendall(json.dumps(request).encode() + b"\n")

    def answer(self, timeout: float) -> Any:
        """The result. After a TimeoutError, it can be called again."""
        self._allow(timeout)
        while not self._received.endswith(b"\n"):
            data = self._socket.recv(1 << 16)
            if not data:
                raise ConnectionError("the daemon closed the connection")
            self._received += data
        try:
            response = json.loads(self._received)
        except (ValueError, RecursionError):
            response = None
        self._received.clear()
        match response:
            case {"result": result}:
                return result
            case {
                "error": {
                    "data": {
                        "code": str(code),
                        "cause": str(cause),
                        "fix": {"lead": str(lead), "arguments": dict(arguments), "call": str(call)},
                    }
                }
            }:
                raise Fixable(code, cause, Fix(lead, arguments, call))
            case {"error": {"message": str(message), "data": {"code": str(code)}}}:
                raise ParleyError(code, message)
            case {"error": {"code": int(number), "message": str(message)}}:
                raise Rejected(number, message)
        raise NotUnderstood

    def _allow(self, timeout: float) -> None:
        if timeout != self._timeout:  # Each change is a system call.
            self._timeout = timeout
            self._socket.settimeout(timeout)
