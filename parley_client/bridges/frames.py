"""The bridge for a harness that loads a script of ours. Only `state` is not a .NET frame.

out  {"type":"ready","sid":S,"version":V}
out  {"type":"wake","id":"1","notification":TEXT}
in   {"id":"1","success":BOOL,"error":TEXT}
in   {"type":"state","state":STATE,"since":SECONDS,"detail":TEXT,"directory":PATH,"billing":BOOL}
"""

import itertools
import json
from contextlib import closing
from functools import partial

import trio

from parley_client.bridges import stdio
from parley_client.bridges.reporting import ReportingCourier, reported
from parley_client.harnesses.identity import Whereabouts
from parley_client.harnesses.table import Harness
from parley_client.trace import trace
from parley_client.transport.router import AnyRouter
from parley_client.version import __version__
from parley_client.wake.far import names
from parley_client.wake.far.bridge import FarBridge


def serve(router: AnyRouter, harness: Harness, session: str) -> None:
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

    ready = json.dumps({"type": "ready", "sid": session, "version": __version__})

    async def carry(courier: ReportingCourier) -> None:
        courier.claim()  # First, so that a join after "ready" finds the endpoint live.
        await pipes.write(ready)
        await courier.run()

    async def greet(courier: FarBridge) -> None:
        await courier.first_attempt()
        await pipes.write(ready)
        await trio.sleep_forever()

    courier: ReportingCourier | FarBridge
    if router.store is None:
        key = names.bridge_key(harness, Whereabouts(session, "", 0))
        courier = FarBridge(router.ask_daemon, key, deliver, harness.name, session)
        tasks = courier.run, partial(greet, courier)
    else:
        courier = ReportingCourier(router.store, session, deliver, router.ask_daemon)
        tasks = courier.keep_saved, partial(carry, courier)
    with closing(router), closing(courier):
        stdio.run(*tasks, lambda: pipes.read_each(handle))
