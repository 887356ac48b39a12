"""Qwen Code as the client of our MCP server, which is also its bridge.

Its inbox takes a message without review only from a process that the session started, which proves
that by a token in its environment. Our server is such a process, and the token never leaves it.
"""

import json
import os
import socket
import sys
import uuid
from contextlib import suppress

from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import Ended, ToolCall
from parley_client.harnesses.qwen import home
from parley_client.harnesses.table import BY_NAME

CAPABILITY = NOTIFICATION = ""

_ROW = BY_NAME["qwen"]
_TIMEOUT = 2.0


def shell_variables(call: ToolCall) -> dict[str, str] | None:
    session = identity.session_of(_ROW, os.environ)
    if call.client != _ROW.mcp_client or not session:
        return None
    if address := os.environ.get(_ROW.address_variable):
        # We are not restarted when `/clear` changes the id.
        if not (record := home.record_of(identity.owner_of(address) or 0)):
            return None  # It serves an editor, and any of its sessions may be calling.
        session = record.session
    return {_ROW.sid_variables[0]: session}


def own_inbox() -> str:
    address = os.environ.get(_ROW.address_variable, "")
    return address if sys.platform != "win32" and home.pid_at(address) else ""


def post(inbox: str, text: str) -> None:
    if sys.platform == "win32":
        raise NotImplementedError
    message = {"role": "user", "content": text}
    frames: list[dict[str, object]] = [
        {"type": "auth", "token": os.environ.get("QWEN_CODE_MESSAGING_TOKEN", "")},
        {"type": "user", "msgId": str(uuid.uuid4()), "fromName": "Parley", "message": message},
    ]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_TIMEOUT)
        try:
            connection.connect(inbox)
        except (FileNotFoundError, ConnectionRefusedError) as error:
            raise Ended(f"its {_ROW.title} session has ended") from error
        connection.sendall("".join(json.dumps({"msgV": 1} | f) + "\n" for f in frames).encode())
        connection.shutdown(socket.SHUT_WR)
        with suppress(TimeoutError):  # A session that is suspended reads it later.
            connection.recv(1)
