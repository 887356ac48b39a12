"""`parley integrations mcp`: describes the tools to a client, and runs its calls."""

import json
import math
import os
from contextlib import closing
from typing import Any

import attrs
import trio

from parley_client.bridges import stdio
from parley_client.bridges.mcp import bridge, caller
from parley_client.bridges.mcp.server import Server
from parley_client.bridges.mcp.tools import TOOLS, Context, Tool
from parley_client.errors import Fixable, ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.table import HARNESSES
from parley_client.store.names import check_name
from parley_client.structuring import Mismatch, structure
from parley_client.transport.router import AnyRouter

_TYPES: dict[object, dict[str, Any]] = {
    str: {"type": "string"},
    str | None: {"type": "string"},
    int: {"type": "integer"},
    int | None: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    list[str]: {"type": "array", "items": {"type": "string"}},
}


class _Toolbox:
    def __init__(self, router: AnyRouter, sid: str | None) -> None:
        self._context = Context(router, sid)
        # Not trio's own pool: waits that filled it would keep us from reading their cancellation.
        self._threads = trio.CapacityLimiter(math.inf)

    def listing(self) -> list[dict[str, Any]]:
        return [_describe(name, tool) for name, tool in TOOLS.items()]

    async def call(
        self, name: str, arguments: object, client: str, meta: dict[str, Any]
    ) -> str | None:
        def run() -> str:
            caller.act_for(ToolCall(client, meta, self._context.router.store))
            try:
                result = _parse(name, arguments).run(self._context)
            except Fixable as error:
                raise _in_tool_terms(error, name) from error
            return json.dumps(result, ensure_ascii=False, separators=(",", ":"))

        return await trio.to_thread.run_sync(run, limiter=self._threads) if name in TOOLS else None


def _in_tool_terms(error: Fixable, failed_tool: str) -> ParleyError:
    tool: Any = TOOLS[error.fix.call or failed_tool]
    taken = {k: v for k, v in error.fix.arguments.items() if k in attrs.fields_dict(tool)}
    return ParleyError(error.code, f"{error.cause} {error.fix._replace(arguments=taken).as_json()}")


def _describe(name: str, tool: Any) -> dict[str, Any]:
    fields = attrs.fields(tool)
    schema = {
        "type": "object",
        "properties": {each.name: _TYPES[each.type] | dict(each.metadata) for each in fields},
        "required": [each.name for each in fields if each.default is attrs.NOTHING],
        "additionalProperties": False,
    }
    return {"name": name, "description": tool.__doc__, "inputSchema": schema}


def _parse(name: str, arguments: object) -> Tool:
    if not isinstance(arguments, dict):
        raise ParleyError("usage", "The arguments must be an object.")
    try:  # Models give null for what they mean to leave out.
        return structure({k: v for k, v in arguments.items() if v is not None}, TOOLS[name])
    except Mismatch as error:
        raise ParleyError("usage", f"Wrong arguments: {error}.") from error


def serve(router: AnyRouter, sid: str | None) -> None:
    server = Server(_Toolbox(router, sid))

    async def be_the_bridge() -> None:
        await server.greeted.wait()
        for harness in HARNESSES:
            is_client = harness.bridge == "mcp" and harness.mcp_client == server.client
            if is_client and router.store and (session := identity.session_of(harness, os.environ)):
                await bridge.carry(router.store, harness, check_name("session id", session), server)
        await trio.sleep_forever()

    with closing(router):
        stdio.run(server.converse, be_the_bridge)
