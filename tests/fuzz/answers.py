"""What JSON-RPC 2.0 asks of a server, written from its specification and not from ours."""

import math

from tests.fuzz.scratch import strict_json

UNREADABLE = object()


def requests(data):
    """The value of each line that is not blank."""
    for line in filter(bytes.strip, data.split(b"\n")):
        try:
            yield strict_json(line.removeprefix(b"\xef\xbb\xbf"))
        except (ValueError, RecursionError):
            yield UNREADABLE


def members(value):
    """Of a batch, or of one message alone."""
    return value if isinstance(value, list) else [value]


def is_id(value):
    return type(value) in (str, int, type(None)) or (type(value) is float and math.isfinite(value))


def check_response(response):
    assert response["jsonrpc"] == "2.0", response
    assert response.keys() - {"jsonrpc", "id"} in ({"result"}, {"error"}), response
    assert is_id(response["id"]), response
    if "error" in response:
        error = response["error"]
        assert type(error["code"]) is int and type(error["message"]) is str, response
        assert error["code"] != -32603, response  # An exception that nobody declared.
