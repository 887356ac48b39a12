"""The bridge for a harness that loads a script of ours. Only `state` is not a .NET frame.

out  {"type":"ready","sid":S,"version":V}
out  {"type":"wake","id":"1","notification":TEXT}
in   {"id":"1","success":BOOL,"error":TEXT}
in   {"type":"state","state":STATE,"since":SECONDS,"detail":TEXT,"directory":PATH,"billing":BOOL}
"""

import itertools
import json
from contextlib import closing

import trio

from parley_client.bridges import stdio
from parley_client.bridges.reporting import ReportingCourier, reported
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.transport.router import Router
from parley_client.version import __version__


def serve(store: Store, session: str) -> None:
    pipes = stdio.Stdio()
    ids = map(str, itertools.count(1))
    pending: dict[str, trio.MemorySendChannel[str | None]] = {}

    async def deliver(text: str) -> str | None:
        key = next(ids)
        pending[key], outcome = trio.open_memory_channel[str | None](1)
        try:
            await pipes.write(json.dumps({"type": "wake", "id": key, "notification": text}))
            return await outcome.receive()
        finally:
            pending.pop(key, None)

    async def handle(frame: object) -> None:
        match frame:
            case {"id": str(key), "success": bool(success), **rest} if key in pending:
                refusal = f"its harness refused the notice: {rest.get('error')!s:.200}"
                pending.pop(key).send_nowait(None if success else refusal)
            case {"type": "state", **fields}:
                courier.report(reported(fields))
            case _:
                trace("bridge: ignored a frame")

    async def carry() -> None:
        courier.claim()  # First, so that a join after "ready" finds the endpoint live.
        await pipes.write(json.dumps({"type": "ready", "sid": session, "version": __version__}))
        await courier.run()

    with closing(Router(store)) as router:
        courier = ReportingCourier(store, session, deliver, router.ask_daemon)
        with closing(courier):
            stdio.run(carry, courier.keep_saved, lambda: pipes.read_each(handle))
