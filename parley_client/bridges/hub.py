"""The MCP server as its harness's hub, under PARLEY_SOCKET.

A harness ends that server before it closes the session, and may start none for the next session,
whose tools it already knows. So the server leaves a hub behind for as long as the harness's process
runs, which is this module run as a program.
"""

import os
import subprocess
import sys
from contextlib import suppress

import trio

from parley_client.harnesses.table import BY_NAME, Harness
from parley_client.transport.router import AnyRouter, open_router
from parley_client.wake.far.hub import Hub
from parley_client.wake.far.names import hub_key

# Seconds to see the last session end. The daemon may take five to miss the hub before.
_LAST_WATCH = 10.0
_CHECK_INTERVAL = 1.0


async def serve(router: AnyRouter, harness: Harness) -> None:
    """Returns at once if no hub is needed."""
    if router.store is not None or not hub_key(harness):
        return
    command = [sys.executable, "-P", "-m", __name__, harness.name, str(os.getppid())]
    try:
        await Hub(router.ask_daemon, harness).run()
    finally:
        with suppress(OSError):
            null = subprocess.DEVNULL
            subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)


async def _stay_behind(harness: Harness, pid: int) -> None:
    from parley_client import process_table  # Late: it needs psutil.

    hub, parent = Hub(open_router().ask_daemon, harness), process_table.find(pid)
    with trio.move_on_after(_LAST_WATCH) as life:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(hub.run)
            while parent and process_table.is_alive(parent):
                if not hub.stands_by:
                    life.relative_deadline = _LAST_WATCH
                await trio.sleep(_CHECK_INTERVAL)


if __name__ == "__main__":
    trio.run(_stay_behind, BY_NAME[sys.argv[1]], int(sys.argv[2]))
