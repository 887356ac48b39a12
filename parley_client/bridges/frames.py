"""The bridge for a harness that loads a script of ours. Its frames are the .NET tool's.

out  {"type":"ready","sid":S,"version":V}
out  {"type":"wake","id":"1","notification":TEXT}
in   {"id":"1","success":BOOL,"error":TEXT}
"""

import itertools
import json
from contextlib import closing

import trio

from parley_client.bridges import stdio
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.transport.router import Router
from parley_client.version import __version__
from parley_client.wake.bridge import BridgeCourier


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
            case _:
                trace("bridge: ignored a frame")

    async def carry() -> None:
        courier = BridgeCourier(store, session, deliver, router.ask_daemon)
        courier.claim()  # First, so that a join after "ready" finds the endpoint live.
        await pipes.write(json.dumps({"type": "ready", "sid": session, "version": __version__}))
        await courier.run()

    with closing(Router(store)) as router:
        stdio.run(carry, lambda: pipes.read_each(handle))
