"""`parley integrations mcp`: describes the tools to a client, and runs its calls."""

import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import attrs
import trio

from parley_client.bridges import hub, stdio
from parley_client.bridges.mcp import arguments, bridge, caller
from parley_client.bridges.mcp.server import Result, Server
from parley_client.bridges.mcp.tool import Context, Tool
from parley_client.bridges.mcp.tools import TOOLS
from parley_client.errors import Fixable, ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.table import HARNESSES
from parley_client.store.names import check_name
from parley_client.team import record
from parley_client.transport.router import AnyRouter
from parley_client.wake import settings

_TYPES: dict[object, dict[str, Any]] = {
    str: {"type": "string"},
    str | None: {"type": "string"},
    int: {"type": "integer"},
    int | None: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    list[str]: {"type": "array", "items": {"type": "string"}},
    list[int]: {"type": "array", "items": {"type": "integer"}},
}
# The grace period ends by the wall clock, and we sleep by another.
_CLOCK_MARGIN = 0.1


class _Toolbox:
    def __init__(self, router: AnyRouter, sid: str | None) -> None:
        self._router = router
        self._sid = sid
        # Not trio's own pool: waits that filled it would keep us from reading their cancellation.
        self._threads = trio.CapacityLimiter(math.inf)
        self._put_off, self._postponed = trio.open_memory_channel[Callable[[], None]](math.inf)

    def listing(self) -> list[dict[str, Any]]:
        """Each description costs every session, so a team's tools come only with a team."""
        store = self._router.store
        has_team = store and any(Path(record.folder(store).path).glob("*.json"))
        tools = TOOLS | _team_tools() if has_team else TOOLS
        return [_describe(name, tool) for name, tool in tools.items()]

    async def call(
        self, name: str, given: object, client: str, meta: dict[str, Any]
    ) -> Result | None:
        context = Context(self._router, self._sid, [], [])
        given, meta = caller.separate(given, meta)
        tools = TOOLS if name in TOOLS else _team_tools()

        def run() -> str:
            caller.act_for(ToolCall(client, meta, self._router.store))
            try:
                result = arguments.read(tools[name], given, self._router).run(context)
            except Fixable as error:
                raise _in_tool_terms(error, name) from error
            return json.dumps(result, ensure_ascii=False, separators=(",", ":"))

        async def once_sent() -> None:
            for action in context.once_sent:
                await self._attempt(action)
            for action in context.after_grace:
                self._put_off.send_nowait(action)

        if name not in tools:
            return None
        return Result(await trio.to_thread.run_sync(run, limiter=self._threads), once_sent)

    async def keep_time(self) -> None:
        """Do what the tools have left for after the grace period."""

        async def after_grace(action: Callable[[], None]) -> None:
            await trio.sleep(settings.current().grace_seconds + _CLOCK_MARGIN)
            await self._attempt(action)

        async with trio.open_nursery() as nursery:
            async for action in self._postponed:
                nursery.start_soon(after_grace, action)

    async def _attempt(self, action: Callable[[], None]) -> None:
        with suppress(ParleyError):  # The mail then stays unread.
            await trio.to_thread.run_sync(action, limiter=self._threads)


def _team_tools() -> dict[str, type[Tool]]:
    if sys.platform == "win32":
        return {}
    from parley_client.bridges.mcp import lane  # Late: it brings the whole lane with it.

    return lane.TOOLS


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
    return {
        "name": name,
        "description": " ".join(tool.__doc__.split()),
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": tool.EFFECT.read_only,
            "destructiveHint": tool.EFFECT.destructive,
            "idempotentHint": tool.EFFECT.idempotent,
            "openWorldHint": False,  # No tool reaches past the store and its members.
        },
    }


def serve(router: AnyRouter, sid: str | None) -> None:
    toolbox = _Toolbox(router, sid)
    server = Server(toolbox)

    async def be_the_bridge() -> None:
        await server.greeted.wait()
        for harness in HARNESSES:
            if harness.mcp_client != server.client:
                continue
            if harness.bridge == "mcp" and (session := identity.session_of(harness, os.environ)):
                await bridge.carry(router.store, harness, check_name("session id", session), server)
            await hub.serve(router, harness)
        await trio.sleep_forever()

    with closing(router):
        stdio.run(server.converse, be_the_bridge, toolbox.keep_time)
