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

__all__ = ["REFUSED", "Link", "NotUnderstood", "connect", "is_daemon_address"]

# The JSON-RPC error code of every ParleyError, whose own code is in the error's data.
REFUSED = -32000


class NotUnderstood(ConnectionError):
    def __init__(self) -> None:
        super().__init__("the daemon's answer was not understood")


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
            response = json.loads(self._received.decode())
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
        raise NotUnderstood

    def _allow(self, timeout: float) -> None:
        if timeout != self._timeout:  # Each change is a system call.
            self._timeout = timeout
            self._socket.settimeout(timeout)
