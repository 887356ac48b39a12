"""JSON-RPC 2.0: one line in, at most one line out."""

import errno
import json
import logging
import math
from collections.abc import Callable
from typing import Any, NoReturn

from jsonrpc_base import Request, Response

from parley_client.errors import Fixable, ParleyError
from parley_client.operations.sending import MAX_BODY
from parley_client.structuring import Mismatch
from parley_client.trace import trace
from parley_client.transport.link import INVALID_PARAMS, METHOD_NOT_FOUND, REFUSED
from parleyd.methods import Caller, Methods, UnknownMethod, waits

log = logging.getLogger(__name__)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INTERNAL_ERROR = -32603

MAX_LINE = 6 * MAX_BODY + (1 << 20)  # JSON spends up to six bytes on one.
# These are ours and not the store's, so the client does better to go direct.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_MAX_BATCH = 100
# Bytes of a line outside its strings. Parsing them takes twenty times the memory, and stalls all.
_MAX_STRUCTURE = 1 << 20


def failure(code: int, message: str, request_id: object = None, /, **data: object) -> str:
    error: dict[str, object] = {"code": code, "message": message}
    if data:
        error["data"] = data
    return str(Response(Request(msg_id=request_id), error=error).serialize())


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _is_too_intricate(data: bytes) -> bool:
    if len(data) <= _MAX_STRUCTURE:
        return False
    parts = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', _MAX_STRUCTURE)
    return len(parts) + sum(map(len, parts[::2])) > _MAX_STRUCTURE


class Line:
    """A request or a batch."""

    def __init__(self, data: bytes) -> None:
        self._calls: list[Any] = []
        self._refusal: str | None = None
        if _is_too_intricate(data):
            reason = f"A line's limit is {_MAX_STRUCTURE >> 20} MiB outside its strings"
            self._refusal = failure(INVALID_REQUEST, reason)
            return
        try:
            value = json.loads(data, parse_constant=_refuse)
        except RecursionError:
            self._refusal = failure(PARSE_ERROR, "Parse error: nested too deeply")
            return
        except ValueError:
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

    def refuse(self, reason: str) -> str | None:
        """An error for each request. A notification gets none."""
        asked = [call for call in self._calls if not _is_notification(call)]
        joined = ",".join(failure(INVALID_REQUEST, reason, _id_of(call)) for call in asked)
        return f"[{joined}]" if joined and self._is_batch else joined or None

    async def answer(
        self, methods: Methods, has_gone: Callable[[], bool], send_early: Callable[[str], None]
    ) -> str | None:
        """The answer, unless there is none or a worker thread has passed it to `send_early`."""
        if self._refusal:
            return self._refusal
        if not self._is_batch:
            return await _answer(self._calls[0], methods, has_gone, send_early)
        answers: list[str | None] = []
        for call in self._calls:
            if sum(map(len, filter(None, answers))) > MAX_LINE and not _is_notification(call):
                reason = f"Not run: a batch's answers have passed {MAX_LINE >> 20} MiB"
                answers.append(failure(INVALID_REQUEST, reason, _id_of(call)))
            else:
                answers.append(await _answer(call, methods, has_gone))
        joined = ",".join(filter(None, answers))
        return f"[{joined}]" if joined else None


async def _answer(
    call: Any,
    methods: Methods,
    has_gone: Callable[[], bool],
    send_early: Callable[[str], None] | None = None,
) -> str | None:
    if not _is_request(call):
        return failure(INVALID_REQUEST, "Invalid Request", _id_of(call))
    request, is_notification = Request.parse(call), _is_notification(call)
    trace(f"Call of {request.method!r:.40}")
    is_answered = is_notification

    def on_result(result: Any) -> None:
        nonlocal is_answered
        if send_early and not is_answered:
            send_early(Response(request, result).serialize())
            is_answered = True

    try:
        caller = Caller(lambda: is_notification or not has_gone(), on_result)
        result = await methods.call(request.method, request.params or {}, caller)
        answer = None if is_answered else str(Response(request, result).serialize())
    except UnknownMethod:
        answer = failure(METHOD_NOT_FOUND, "Method not found", request.msg_id)
    except Mismatch as error:
        answer = failure(INVALID_PARAMS, f"Invalid params: {error}", request.msg_id)
    except Fixable as error:
        message = f"{error.cause} {error.fix.as_json()}"
        parts = {"code": error.code, "cause": error.cause, "fix": error.fix._asdict()}
        answer = failure(REFUSED, message, request.msg_id, **parts)
    except ParleyError as error:
        answer = failure(REFUSED, error.message, request.msg_id, code=error.code)
        if isinstance(cause := error.__cause__, OSError) and cause.errno in _SHORTAGES:
            answer = failure(INTERNAL_ERROR, str(cause.strerror), request.msg_id)
    except MemoryError:
        log.warning("%s failed: out of memory", request.method)
        answer = failure(INTERNAL_ERROR, "Out of memory", request.msg_id)
    except Exception:
        log.exception("%s failed", request.method)
        answer = failure(INTERNAL_ERROR, "Internal error; see the daemon's log", request.msg_id)
    return None if is_answered else answer


def _is_request(call: Any) -> bool:
    match call:
        case {"jsonrpc": "2.0", "method": str()}:
            return _is_id(call.get("id")) and isinstance(call.get("params", {}), dict | list)
    return False


def _is_notification(call: Any) -> bool:
    """A null id is still an id, and what is no request at all is told so."""
    return _is_request(call) and "id" not in call


def _id_of(call: object) -> object:
    return call.get("id") if isinstance(call, dict) and _is_id(call.get("id")) else None


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (str, int)
