"""JSON-RPC 2.0: one line in, at most one line out."""

import json
import logging
import math
from collections.abc import Callable
from typing import Any, NoReturn

from jsonrpc_base import ProtocolError, Request, Response

from parley_client.errors import ParleyError
from parley_client.store.records import BOM
from parley_client.structuring import Mismatch
from parley_client.trace import trace
from parley_client.transport.link import REFUSED
from parleyd.methods import Caller, Methods, UnknownMethod, waits

log = logging.getLogger(__name__)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

_MAX_BATCH = 100


def failure(code: int, message: str, request_id: object = None, parley_code: str = "") -> str:
    error: dict[str, object] = {"code": code, "message": message}
    if parley_code:
        error["data"] = {"code": parley_code}
    return str(Response(Request(msg_id=request_id), error=error).serialize())


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_decode = json.JSONDecoder(parse_constant=_refuse).decode


class Line:
    """A request or a batch."""

    def __init__(self, data: bytes) -> None:
        self._calls: list[Any] = []
        self._refusal: str | None = None
        try:
            value = _decode(data.removeprefix(BOM).decode())
        except (ValueError, RecursionError):
            self._refusal = failure(PARSE_ERROR, "Parse error: send one JSON value per line")
            return
        self._is_batch = isinstance(value, list)
        if self._is_batch and not 0 < len(value) <= _MAX_BATCH:
            self._refusal = failure(INVALID_REQUEST, f"A batch holds 1 to {_MAX_BATCH} requests")
        else:
            self._calls = value if self._is_batch else [value]

    @property
    def waits(self) -> bool:
        return any(isinstance(call, dict) and waits(call.get("method")) for call in self._calls)

    def refuse(self, reason: str) -> str:
        request_id = None if self._is_batch else self._calls[0].get("id")
        return failure(INVALID_REQUEST, reason, request_id if _is_id(request_id) else None)

    async def answer(
        self, methods: Methods, has_gone: Callable[[], bool], send_early: Callable[[str], None]
    ) -> str | None:
        """The answer, unless there is none or a worker thread has passed it to `send_early`."""
        if self._refusal:
            return self._refusal
        if not self._is_batch:
            return await _answer(self._calls[0], methods, has_gone, send_early)
        answers = [await _answer(call, methods, has_gone) for call in self._calls]
        joined = ",".join(filter(None, answers))
        return f"[{joined}]" if joined else None


async def _answer(
    call: Any,
    methods: Methods,
    has_gone: Callable[[], bool],
    send_early: Callable[[str], None] | None = None,
) -> str | None:
    match call:
        case {"jsonrpc": "2.0", "method": str()} if _is_id(call.get("id")):
            try:
                request = Request.parse(call)
            except ProtocolError as error:
                return failure(INVALID_REQUEST, f"Invalid Request: {error}", call.get("id"))
        case _:
            known = call.get("id") if isinstance(call, dict) and _is_id(call.get("id")) else None
            return failure(INVALID_REQUEST, "Invalid Request", known)
    is_notification = "id" not in call
    trace(f"Call of {request.method!r:.40}")
    is_answered = is_notification

    def on_result(result: Any) -> None:
        nonlocal is_answered
        if send_early and not is_answered:
            send_early(Response(request, result).serialize())
            is_answered = True

    try:
        caller = Caller(lambda: is_notification or not has_gone(), on_result)
        result = await methods.call(request.method, request.params, caller)
        answer = None if is_answered else str(Response(request, result).serialize())
    except UnknownMethod:
        answer = failure(METHOD_NOT_FOUND, "Method not found", request.msg_id)
    except Mismatch as error:
        answer = failure(INVALID_PARAMS, f"Invalid params: {error}", request.msg_id)
    except ParleyError as error:
        answer = failure(REFUSED, error.message, request.msg_id, error.code)
    except Exception:
        log.exception("%s failed", request.method)
        answer = failure(INTERNAL_ERROR, "Internal error; see the daemon's log", request.msg_id)
    return None if is_answered else answer


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (str, int)
